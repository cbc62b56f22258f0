"""An environment as the learner sees it: with the training aids, and able to return to where it was."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from dqnlab import schedules
from dqnlab.aids import Scaling
from dqnlab.common.errors import InputError
from dqnlab.seeds import training_seed
from dqnlab.settings import Settings
from dqnlab.task import maze_of
from dqnlab.wandering import Wanderer


def check_finite(observation: Any, reward: float = 0.0) -> None:
    if not math.isfinite(reward):
        raise InputError(f"the environment gave a reward of {reward}")
    for part in observation.values() if isinstance(observation, dict) else (observation,):
        if not math.isfinite(sum(part.ravel().tolist()) if isinstance(part, np.ndarray) else np.sum(part)):
            raise InputError("the environment gave an observation that holds NaN or infinity")


class TrainingEnv(gym.Wrapper):
    """Each episode has its own seed, so its seed and its actions are enough to play it again."""

    def __init__(
        self, env: gym.Env, settings: Settings, number: int, scaling: Scaling | None, returns: list[float]
    ) -> None:
        super().__init__(env)
        self._settings, self._number, self._scaling, self._returns = settings, number, scaling, returns
        if scaling:
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, scaling.gain.shape)
        maze = maze_of(env)
        self._maze = maze if maze and not maze.new_mazes else None
        self.visits: Counter[tuple[float, float]] = Counter()
        actions = int(env.action_space.n)  # type: ignore[attr-defined]
        for name in ("action_costs", "random_weights"):
            if len(getattr(settings, name)) not in (0, actions):
                raise InputError(f"{name} needs a number for each of the {actions} actions")
        self._shifts = [settings.reward_shift - cost for cost in settings.action_costs or [0.0] * actions]
        self.wanderer = Wanderer(actions, settings.wander) if settings.wander else None
        self._episode, self._actions = -1, array("i")

    def _seen(self, observation: Any, reward: float = 0.0) -> Any:
        if not self._maze:
            check_finite(observation, reward)
        return self._scaling(observation) if self._scaling else observation

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._episode += 1
        self._actions, self._return = array("i"), 0.0
        self._cut = schedules.episode_cut(self._settings, self._episode)
        observation, info = self.env.reset(seed=training_seed(self._settings.seed, self._number, self._episode))
        if self._maze and self._cut:
            self._maze.step_limit = self._cut
        if self.wanderer:
            self.wanderer.begin(observation)
        return self._seen(observation), info

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, raw_reward, terminated, truncated, _ = self.env.step(action)
        reward = float(raw_reward)
        if self.wanderer:
            self.wanderer.note(action, observation)
        observation = self._seen(observation, reward)
        self._actions.append(action)
        self._return += reward
        if self._maze:
            self.visits[self._maze.position] += 1
        truncated = truncated or len(self._actions) == self._cut
        if terminated or truncated:
            self._returns.append(self._return)
        return (observation, (reward + self._shifts[action]) * self._settings.reward_scale, terminated, truncated, {})

    def state(self) -> dict[str, Any]:
        visits = np.array([(*place, count) for place, count in self.visits.items()]).reshape(-1, 3)
        episode = {"episode": self._episode, "actions": np.array(self._actions), "return": self._return}
        return episode | {"visits": visits, "wanderer": self.wanderer and self.wanderer.state()}

    def restore(self, state: Mapping[str, Any]) -> Any:
        """Play the open episode again. Returns its last observation, or None if it went another way."""
        self._episode = state["episode"] - 1
        observation, ended = self.reset()[0], False
        for action in state["actions"].tolist():
            observation, _, terminated, truncated, _ = self.step(action)
            if ended := terminated or truncated:
                self._returns.pop()
                break
        self.visits = Counter({(x, y): int(count) for x, y, count in state["visits"].tolist()})
        if self.wanderer:
            self.wanderer.restore(state["wanderer"])
        return None if ended or self._return != state["return"] else observation
