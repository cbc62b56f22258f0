"""An environment as plain data, so that a run or a zip can make it again."""

import os
import sys
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqnlab.common.errors import InputError
from dqnlab.presets import LANDER_ID, MAZE_ID, env_id, short_name
from dqnlab_envs import ContinuousMaze, MazeError, load_maze, shortest_path_length

_STEP_LIMIT = 10_000  # for environments that register none, whose greedy episodes might never end
_MAZES_SOLVED = 0.99
_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


@dataclass(frozen=True)
class Task:
    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str, **kwargs: Any) -> "Task":
        if name == "LunarLander-v2":
            print(f"Gymnasium has retired {name}; using {LANDER_ID}, which has the same rewards.", file=sys.stderr)
        return cls(env_id(name)).overridden(**kwargs)

    def overridden(self, **kwargs: Any) -> "Task":
        """With these keyword arguments changed. A maze is kept as data, not as the name of a file."""
        if kwargs.get("maze") not in (None, "") and self.is_maze:
            kept = {key: value for key, value in self.kwargs.items() if key != "new_mazes"}
            return replace(self, kwargs=kept | kwargs | {"maze": load_maze(kwargs["maze"]).to_dict()})
        if kwargs.get("maze") in (None, ""):
            kwargs.pop("maze", None)
        kept = {key: value for key, value in self.kwargs.items() if key != "maze" or not kwargs.get("new_mazes")}
        return replace(self, kwargs=kept | kwargs)

    def on_mazes(self, seeds: str) -> "Task":
        """Where each episode has a new maze, draw those from the "validation" or the "test" seeds."""
        return self.overridden(new_mazes=seeds) if self.is_maze and self.kwargs.get("new_mazes") else self

    @property
    def is_maze(self) -> bool:
        return self.id == MAZE_ID

    @property
    def name(self) -> str:
        return short_name(self.id)

    def make(self, **kwargs: Any) -> gym.Env:
        if ":" in self.id and not self.is_maze and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "builtin type .* has no __module__")  # from Box2D's import
                env = gym.make(self.id, **{"disable_env_checker": True} | self.kwargs | kwargs)
        except MazeError:
            raise
        except (gym.error.Error, ImportError, TypeError, ValueError, KeyError, AssertionError) as error:
            cause = str(error).split(" was raised from the environment creator")[0]
            raise InputError(f"cannot make {self.id}: {cause}") from None
        if not self.is_maze and env.spec and not env.spec.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, _STEP_LIMIT)
        return _fitted(env, self.id)


def _fitted(env: gym.Env, name: str) -> gym.Env:
    """The environment in the spaces that SB3's DQN can take."""
    actions, observations = env.action_space, env.observation_space
    if not isinstance(actions, spaces.Discrete):
        wrapper = "gymnasium.wrappers.DiscretizeAction(env, bins=5)"
        advice = f"register it wrapped in {wrapper}" if isinstance(actions, spaces.Box) else "wrap it to number them"
        raise InputError(f"DQN needs discrete actions, and {name} has {actions}; {advice}")
    if actions.start:
        env = gym.wrappers.TransformAction(env, lambda action: action + actions.start, spaces.Discrete(actions.n))
    if not all(map(_is_plain, observations.values() if isinstance(observations, spaces.Dict) else [observations])):
        if not observations.is_np_flattenable:
            raise InputError(f"{name}'s observations, {observations}, have no fixed size")
        env = gym.wrappers.FlattenObservation(env)
    return env


def _is_plain(space: spaces.Space) -> bool:
    if not isinstance(space, _LEAVES) or np.any(getattr(space, "start", 0)):
        return False
    if isinstance(space, spaces.Box):
        return len(space.shape) > 0 and not (space.dtype == np.uint8 and len(space.shape) == 3)
    return len(space.shape or ()) <= 1


def maze_of(env: gym.Env) -> ContinuousMaze | None:
    return env.unwrapped if isinstance(env.unwrapped, ContinuousMaze) else None


def threshold(env: gym.Env) -> float | None:
    """The mean score that solves an environment. A maze's score is 1 for arriving, and else 0."""
    if maze_of(env):
        return _MAZES_SOLVED
    return env.spec.reward_threshold if env.spec else None


def check_passable(env: gym.Env) -> None:
    """Refuse a maze that is joined up, but only by gaps that whole steps cannot get through."""
    maze = maze_of(env)
    if maze and not maze.varies and env.action_space == spaces.Discrete(4) and not shortest_path_length(maze.maze):
        raise InputError("there is no way through this maze in steps of 0.02: its passages are too narrow")
