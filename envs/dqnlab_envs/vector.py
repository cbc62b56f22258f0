"""Many copies of one maze, stepped in a single compiled call."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from dqnlab_envs.dynamics import observe, step
from dqnlab_envs.env import ContinuousMaze
from dqnlab_envs.jit import kernel
from dqnlab_envs.maze import MazeError
from dqnlab_envs.rules import Rules
from dqnlab_envs.wrappers import PUSHES, direction_space

_NO_LIMIT = 2**62


@kernel
def _step_all(
    rules: Rules,
    options: tuple[int, int, int, int, bool],
    vectors: np.ndarray | None,
    initial: np.ndarray,
    chosen: np.ndarray,
    states: np.ndarray,
    steps: np.ndarray,
    pushes: np.ndarray,
    features: np.ndarray,
    tiles: np.ndarray,
    rewards: np.ndarray,
    flags: np.ndarray,
) -> None:
    reward_kind, observation_kind, step_limit, time_limit, ends_at_goal = options
    for i in chosen:
        if steps[i] < 0:  # its episode ended on the last call
            for column in range(len(initial)):
                states[i, column] = initial[column]
            steps[i] = 0
            tiles[i] = observe(rules, states[i], None, observation_kind, vectors, features[i])
        else:
            rewards[i], arrived, tiles[i] = step(
                rules, states[i], None, pushes[i, 0], pushes[i, 1], reward_kind, observation_kind, vectors, features[i]
            )
            terminated = arrived and ends_at_goal
            # Gymnasium's TimeLimit truncates even an episode that terminates on its last step.
            truncated = (steps[i] + 1 >= step_limit and not terminated) or steps[i] + 1 >= time_limit
            steps[i] = -1 if terminated or truncated else steps[i] + 1
            flags[0, i], flags[1, i], flags[2, i], flags[3, i] = terminated, truncated, arrived, True


class VectorMaze(VectorEnv):
    """Gives what SyncVectorEnv gives for `num_envs` copies of `single`."""

    def __init__(self, single: ContinuousMaze, num_envs: int, directions: int | None, time_limit: int) -> None:
        self.metadata = single.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self._time_limit = num_envs, time_limit
        self._pushes = None if directions is None else np.array(PUSHES[:directions])
        self.single_action_space = single.action_space if directions is None else direction_space(directions)
        self.single_observation_space = single.observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._feature_count = sum(single.observation_space.shape or ())
        # Each maze in use, at its start, and its copies. There are several only after a masked reset with a `maze`.
        self._groups = [(single, np.arange(num_envs))]
        self._states, self._steps = np.tile(single.state, (num_envs, 1)), np.zeros(num_envs, np.int64)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed if isinstance(seed, int) else None)
        options = dict(options or {})
        mask = options.pop("reset_mask", np.ones(self.num_envs, bool))
        if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (self.num_envs,) and mask.any()):
            raise MazeError(f"reset_mask must be an array of {self.num_envs} booleans, and not all false")
        groups = self._groups
        if "maze" in options:
            changed = copy.copy(groups[0][0])
            changed.reset(options={"maze": options.pop("maze")})
            groups = [(single, copies[~mask[copies]]) for single, copies in groups] + [(changed, np.flatnonzero(mask))]
        observations = np.empty(self.observation_space.shape or (), self.observation_space.dtype)
        for single, copies in groups:
            if len(chosen := copies[mask[copies]]):
                episode = copy.copy(single)  # a start or goal in `options` holds for one episode
                observations[chosen] = episode.reset(options=options)[0]
                self._states[chosen], self._steps[chosen] = episode.state, 0
            for kept in copies[~mask[copies]]:
                observations[kept] = single.observation_at(self._states[kept])
        self._groups = [(single, copies) for single, copies in groups if len(copies)]
        return observations, {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        count, pushes = self.num_envs, self._checked_pushes(np.asarray(actions))
        features, tiles = np.empty((count, self._feature_count), np.float32), np.empty(count, np.int64)
        rewards, flags = np.zeros(count), np.zeros((4, count), bool)
        arrays = self._states, self._steps, pushes, features, tiles, rewards, flags
        for env, copies in self._groups:
            options = env.reward_kind, env.observation_kind, env.step_limit, self._time_limit, env.ends_at_goal
            _step_all(env.maze.rules, options, env.vectors, env.state, copies, *arrays)
        info = {"is_success": flags[2], "_is_success": flags[3]} if flags[3].any() else {}
        return features if self._feature_count else tiles, rewards, flags[0], flags[1], info

    def _checked_pushes(self, actions: np.ndarray) -> np.ndarray:
        if actions.shape != self.action_space.shape:
            raise MazeError(f"actions must have shape {self.action_space.shape}, not {actions.shape}")
        if self._pushes is None:
            if not np.isfinite(actions).all():
                raise MazeError("actions must be finite numbers")
            return np.ascontiguousarray(actions, np.float64)
        if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= len(self._pushes):
            raise MazeError(f"actions must be whole numbers below {len(self._pushes)}")
        return self._pushes.take(actions, axis=0)


def _mazes(num_envs: int, directions: int | None, options: dict[str, Any]) -> VectorEnv:
    making = {name: options.pop(name, None) for name in ("max_episode_steps", "disable_env_checker")}
    limit = making["max_episode_steps"]
    if not options.get("render_mode") and (limit is None or (isinstance(limit, int) and limit > 0)):
        single = ContinuousMaze(**options)
        if not (single.varies or single.keeps_trail):
            return VectorMaze(single, num_envs, directions, limit or _NO_LIMIT)
    # gym.make adds the wrappers for a time limit and for list render modes.
    if directions is None:
        spec = EnvSpec("ContinuousMaze-v0", "dqnlab_envs.env:ContinuousMaze")
    else:
        spec = EnvSpec("DiscreteMaze-v0", "dqnlab_envs.wrappers:discrete_maze", kwargs={"directions": directions})
    return SyncVectorEnv([lambda: gym.make(spec, **making, **options)] * num_envs)


def continuous_mazes(num_envs: int = 1, **options: Any) -> VectorEnv:
    return _mazes(num_envs, None, options)


def discrete_mazes(num_envs: int = 1, directions: int = 4, **options: Any) -> VectorEnv:
    return _mazes(num_envs, directions, options)
