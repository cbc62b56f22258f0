"""Which environments act at random on this step. Each tosses its own coin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dqnlab.backends.kernels import chance
from dqnlab_envs.jit import entry


class Explorer:
    def __init__(self, stream: np.ndarray, envs: int, actions: int, weights: Sequence[float] | None) -> None:
        shares = np.array(weights or [1] * actions, np.float64)
        if shares.shape != (actions,) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
            raise ValueError(f"random_weights must be {actions} numbers, none negative and not all 0")
        self.stream, self.holds = stream, np.zeros((chance.HOLD_ROWS, envs), np.int64)
        self._cumulative, self._envs = shares.cumsum() / shares.sum(), envs
        self._explore = entry(chance.explore, stream, self.holds, self._cumulative, 0.0, 0, self.holds[0])

    def choose(self, epsilon: float, longest_hold: int) -> np.ndarray:
        """Random actions, with -1 where the action is to be greedy."""
        actions = np.empty(self._envs, np.int64)
        self._explore(self.stream, self.holds, self._cumulative, epsilon, longest_hold, actions)
        return actions

    def release(self, envs: Any) -> None:
        """A held action ends with its episode."""
        self.holds[chance.HELD_FOR, envs] = 0
