"""Environments in the style of users' projects that took no part in choosing the generic preset. Keep it so.

Importing this module registers them. Each knows its optimum, by dynamic programming.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Courier(gym.Env):
    """A robot fetches a parcel from one of three shelves, and takes it to the door. Each move costs a little."""

    FLOOR = ("A...#..B", ".##.#.#.", "....#...", ".#......", ".#.##.#.", "...#C.#D")
    MOVES, COST, FEE = ((0, 1), (1, 0), (0, -1), (-1, 0)), 0.02, 5.0

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 10, (4,), np.int64)  # row, column, shelf, whether it is loaded
        self.action_space = spaces.Discrete(5)

    @classmethod
    def _starts(cls) -> list[tuple[int, ...]]:
        cells = [(row, column) for row, line in enumerate(cls.FLOOR) for column, at in enumerate(line) if at != "#"]
        return [(*cell, shelf, 0) for cell in cells for shelf in range(3)]

    @classmethod
    def _after(cls, state: tuple[int, ...], action: int) -> tuple[tuple[int, ...], bool]:
        row, column, shelf, loaded = state
        if action == len(cls.MOVES):
            at = cls.FLOOR[row][column]
            return (row, column, shelf, int(loaded or at == "ABC"[shelf])), bool(loaded and at == "D")
        down, across = row + cls.MOVES[action][0], column + cls.MOVES[action][1]
        is_free = 0 <= down < len(cls.FLOOR) and 0 <= across < len(cls.FLOOR[0]) and cls.FLOOR[down][across] != "#"
        return ((down, across, shelf, loaded) if is_free else state), False

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.state = tuple(self.np_random.choice(self._starts()).tolist())
        return np.array(self.state), {}

    def step(self, action: int) -> Any:
        self.state, is_delivered = self._after(self.state, int(action))
        return np.array(self.state), self.FEE * is_delivered - self.COST, is_delivered, False, {}

    @classmethod
    def best_return(cls) -> float:
        values = {(*start[:3], loaded): 0.0 for start in cls._starts() for loaded in (0, 1)}
        for _ in range(60):
            for state in values:
                outcomes = (cls._after(state, action) for action in range(5))
                values[state] = max(cls.FEE if done else values[after] for after, done in outcomes) - cls.COST
        return float(np.mean([values[start] for start in cls._starts()]))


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


gym.register("Courier-v0", Courier, max_episode_steps=100)  # type: ignore[arg-type]
gym.register("Seller-v0", Seller, max_episode_steps=1000)  # type: ignore[arg-type]
