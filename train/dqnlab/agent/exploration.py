"""Which environments act at random on this step. Each tosses its own coin."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from dqnlab.backends.kernels.exploration import HELD_FOR, HOLD_ROWS, explore, redraw_illegal
from dqnlab_envs.jit import Kernel, entry


class Explorer:
    def __init__(self, rng: np.ndarray, envs: int, actions: int, weights: Sequence[float] | None) -> None:
        odds = np.array(weights or [1] * actions, np.float64)
        if odds.shape != (actions,) or not ((odds >= 0).all() and 0 < odds.sum() < np.inf):
            raise ValueError(f"random_weights must be {actions} numbers, none negative and not all 0")
        self._rng, self._holds = rng, np.zeros((HOLD_ROWS, envs), np.int64)
        self._odds, self._envs = odds, envs
        state = rng, self._holds, odds.cumsum() / odds.sum()
        self.explore = partial(entry(explore, *state, 0.0, 0, self._holds[0]), *state)

    def choose(self, epsilon: float, longest_hold: int) -> np.ndarray:
        """Random actions, with -1 where the action is to be greedy."""
        actions = np.empty(self._envs, np.int64)
        self.explore(epsilon, longest_hold, actions)
        return actions

    @cached_property
    def _redraw(self) -> Kernel:
        return entry(redraw_illegal, self._rng, self._holds, self._odds, np.zeros((1, 1), bool), self._holds[0])

    def make_legal(self, actions: np.ndarray, illegal: np.ndarray) -> None:
        self._redraw(self._rng, self._holds, self._odds, illegal, actions)

    def release(self, envs: Any) -> None:
        """A held action ends with its episode."""
        self._holds[HELD_FOR, envs] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self._rng, "holds": self._holds}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rng[:], self._holds[:] = state["rng"], state["holds"]
