"""What each kind of observation is made of, and its bounds."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from dqnlab_envs.dynamics import FIRST_RAY, KEPT_MOVES, RAY_RANGE

# Saved agents depend on these frequencies: a different set needs a new observation name.
FREQUENCIES = 31
LOWEST, HIGHEST = 4.0, 90.0  # radians across the square


def layout(observation: str, rays: int, tiles_per_side: int) -> tuple[np.ndarray, Box | Discrete]:
    """The vectors that `dynamics.observe` needs, and the observation space."""
    if observation == "sensors":
        low = np.array([-1.0, -1.0] + [-1.0, -1.0, 0.0] * KEPT_MOVES + [0.0] * rays, np.float32)
        high = np.array([1.0] * FIRST_RAY + [RAY_RANGE] * rays, np.float32)
        return _unit_vectors(2 * np.pi * np.arange(rays) / rays), Box(low, high)
    if observation == "fourier":
        golden_angle = np.pi * (3 - np.sqrt(5))
        lengths = np.geomspace(LOWEST, HIGHEST, FREQUENCIES)[:, None]
        return lengths * _unit_vectors(golden_angle * np.arange(FREQUENCIES)), Box(-1, 1, (2 + 2 * FREQUENCIES,))
    return np.zeros((0, 2)), Discrete(tiles_per_side**2) if observation == "tiles" else Box(0, 1, (2,))


def mirror(observation: str, rays: int, actions: int) -> dict[str, list[int]] | None:
    if observation != "sensors":
        return None
    return {
        "features": [*range(FIRST_RAY), *(FIRST_RAY + -ray % rays for ray in range(rays))],
        "signs": [1, -1, *[1, -1, 1] * KEPT_MOVES, *[1] * rays],
        "actions": [0, 3, 2, 1, 7, 6, 5, 4][:actions],
    }


def _unit_vectors(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).round(12)
