"""Training episodes: their seeds and returns, their length, and playing the open one again."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np


class RecordEpisodes(gym.Wrapper):
    """Each episode has its own seed, so its seed and its actions are enough to play it again."""

    def __init__(self, env: gym.Env, seed_of: Callable[[int], int], returns: list[float]) -> None:
        super().__init__(env)
        self._seed_of, self._returns = seed_of, returns
        self.episode, self._actions, self._return = -1, array("i"), 0.0

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        self.episode += 1
        self._actions, self._return = array("i"), 0.0
        return self.env.reset(seed=self._seed_of(self.episode))

    def step(self, action: int) -> Any:
        result = self.env.step(action)
        self._actions.append(action)
        self._return += float(result[1])
        if result[2] or result[3]:
            self._returns.append(self._return)
            summary = {"r": self._return, "l": len(self._actions)}  # as SB3's Monitor gives it, for callbacks
            return *result[:4], {"episode": summary} | result[4]
        return result

    def state_dict(self) -> dict[str, Any]:
        return {"episode": self.episode, "actions": np.array(self._actions), "return": self._return}

    def replay(self, state: Mapping[str, Any], outermost: gym.Env, on_step: Callable[[], None]) -> Any:
        """Play the open episode through `outermost`. Returns its last observation, or None if it went another way."""
        self.episode = state["episode"] - 1
        observation = outermost.reset()[0]
        for action in state["actions"].tolist():
            on_step()
            observation, _, terminated, truncated, _ = outermost.step(action)
            if terminated or truncated:
                self._returns.pop()
                return None
        return observation if self._return == state["return"] else None


class CutEpisodes(gym.Wrapper):
    """Truncates each episode at the length that `next_length` gives as it begins."""

    def __init__(self, env: gym.Env, next_length: Callable[[], int]) -> None:
        super().__init__(env)
        self._next_length, self._left = next_length, 0

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(**kwargs)
        self._left = self._next_length()
        return result

    def step(self, action: int) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._left -= 1
        return observation, reward, terminated, truncated or self._left == 0, info
