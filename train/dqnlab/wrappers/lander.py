"""LunarLander's steps with less of Python's overhead, and the same results to the bit."""

from typing import Any

import gymnasium as gym
import numpy as np


class _ScalarDraws(np.random.Generator):
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        if size is None and low == -1.0 and high == 1.0:  # the engines' dispersion
            return 2.0 * self.random() - 1.0
        return super().uniform(low, high, size)


class _PlainActions(gym.spaces.Discrete):
    def contains(self, x: Any) -> bool:
        return (type(x) is int and 0 <= x < 4) or super().contains(x)


class QuickLander(gym.Wrapper):
    """A sixth of a step goes on numpy's handling of single numbers: checking the action, and two random draws."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.action_space = env.action_space
        env.unwrapped.action_space = _PlainActions(4)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        result, lander = self.env.reset(**kwargs), self.unwrapped
        lander._np_random = _ScalarDraws(lander.np_random.bit_generator)
        return result

    def step(self, action: Any) -> Any:
        return self.env.step(int(action))
