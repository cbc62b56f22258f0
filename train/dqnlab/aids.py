"""What training may know of a task beyond its rewards: its inputs' scales, and its symmetry."""

import gymnasium as gym
import numpy as np

from dqnlab.common.errors import InputError
from dqnlab.presets import LANDER_ID
from dqnlab.task import Task, maze_of
from dqnlab_envs.dynamics import FIRST_RAY, KEPT_MOVES, STRIDE

_WIDEST_BOUNDS = 1e4  # wider ones stand for "unbounded"
_LANDER_SCALES = (3.0, 2.0, 2.0, 2.0, 4.0, 3.0, 1.0, 1.0)  # its bounds are far wider than its flights
_RAY_GAIN = 12.0  # what matters is whether a wall is within a stride or two


class Scaling:
    """observation × `gain` + `offset`, and the same change made to a first layer instead."""

    def __init__(self, task: Task, space: gym.spaces.Box, enabled: bool) -> None:
        low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
        bounded = enabled & (low > -_WIDEST_BOUNDS) & (high < _WIDEST_BOUNDS) & (low < high)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        gain, offset = 2 / (high - low), (low + high) / (low - high)
        if enabled and task.id == LANDER_ID:
            gain, offset = np.array(_LANDER_SCALES), np.zeros(len(low))
        if enabled and task.is_maze and task.kwargs.get("observation") == "sensors":
            gain[FIRST_RAY:], offset[FIRST_RAY:] = _RAY_GAIN, -3 * STRIDE * _RAY_GAIN
        self.gain, self.offset = gain.astype(np.float32), offset.astype(np.float32)
        self._stretches, self._shifts = bool((self.gain != 1).any()), bool(self.offset.any())

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        observation = np.asarray(observation, np.float32).ravel()
        if self._stretches:
            observation = observation * self.gain
        return observation + self.offset if self._shifts else observation

    def fold(self, weight: np.ndarray, bias: np.ndarray) -> None:
        """Change a layer that takes scaled observations into one that takes raw ones."""
        bias += weight @ self.offset
        weight *= self.gain

    def unfold(self, weight: np.ndarray, bias: np.ndarray) -> None:
        weight /= self.gain
        bias -= weight @ self.offset


def mirror_of(task: Task, env: gym.Env) -> dict[str, list[int]]:
    if task.id == LANDER_ID:  # left for right: x, its speed, the angle and its speed; the legs; the side engines
        return {"features": [0, 1, 2, 3, 4, 5, 7, 6], "signs": [-1, 1, -1, 1, -1, -1, 1, 1], "actions": [0, 3, 2, 1]}
    maze = maze_of(env)
    if not maze or maze.observation != "sensors":
        raise InputError("mirror is for the lander, and for the maze with sensors")
    rays = len(maze.vectors)  # up for down
    return {
        "features": [*range(FIRST_RAY), *(FIRST_RAY + -ray % rays for ray in range(rays))],
        "signs": [1, -1, *[1, -1, 1] * KEPT_MOVES, *[1] * rays],
        "actions": [0, 3, 2, 1, 7, 6, 5, 4][: env.action_space.n],  # type: ignore[attr-defined]
    }
