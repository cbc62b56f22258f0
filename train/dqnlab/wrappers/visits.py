"""Where an agent has been, for a picture. Learning never sees it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np


class CountVisits(gym.Wrapper):
    def __init__(self, env: gym.Env, position: Callable[[], tuple[float, float]]) -> None:
        super().__init__(env)
        self._position, self._visits = position, Counter[tuple[float, float]]()

    def step(self, action: int) -> Any:
        result = self.env.step(action)
        self._visits[self._position()] += 1
        return result

    def state_dict(self) -> np.ndarray:
        """Rows of x, y and a count."""
        return np.array([(*place, count) for place, count in self._visits.items()]).reshape(-1, 3)

    def load_state_dict(self, state: np.ndarray) -> None:
        self._visits = Counter({(x, y): int(count) for x, y, count in state.tolist()})
