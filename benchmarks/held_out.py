"""Environments in the style of users' projects that took no part in choosing the generic preset.

Move one to `projects.py` once a choice goes by its scores. Importing this module registers them.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Seller(gym.Env):
    """Wait for a better offer, or take this one. On most days there is none, and any day the market may close."""

    OFFERS, ARRIVES, CLOSES = np.arange(1, 11) * 1000, 0.15, 0.02

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.offer = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: int) -> Any:
        paid, (closing, arriving) = float(action * self.offer), self.np_random.random(2)
        self.offer = self.np_random.choice(self.OFFERS) if arriving < self.ARRIVES else 0
        return np.array([self.offer], np.float32), paid, bool(paid or closing < self.CLOSES), False, {}

    @classmethod
    def best_return(cls) -> float:
        waiting = 0.0
        for _ in range(1000):
            waiting = (1 - cls.CLOSES) * (waiting + cls.ARRIVES * np.maximum(cls.OFFERS - waiting, 0).mean())
        return float(waiting)


gym.register("Seller-v0", Seller, max_episode_steps=1000)  # type: ignore[arg-type]
