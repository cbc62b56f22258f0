"""What each kind of observation is made of: its bounds, and its mirror image."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from dqnlab_envs.dynamics import FIRST_RAY, FIRST_TRAIL, KEPT_MOVES, RAY_RANGE
from dqnlab_envs.trail import PER_AXIS, PER_RAY

# Saved agents depend on these frequencies: a different set needs a new observation name.
FREQUENCIES = 31
LOWEST, HIGHEST = 4.0, 90.0  # radians across the square
_FIRST_AXIS = FIRST_TRAIL + 1
_FIRST_TRAIL_RAY = _FIRST_AXIS + 4 * PER_AXIS


def layout(observation: str, rays: int, tiles_per_side: int) -> tuple[np.ndarray | None, Box | Discrete]:
    """The vectors that `dynamics.observe` needs, and the observation space."""
    directions = _unit_vectors(2 * np.pi * np.arange(rays) / rays)
    if observation == "sensors":
        low = np.array([-1.0, -1.0] + [-1.0, -1.0, 0.0] * KEPT_MOVES + [0.0] * rays, np.float32)
        high = np.array([1.0] * FIRST_RAY + [RAY_RANGE] * rays, np.float32)
        return directions, Box(low, high)
    if observation == "trail":
        return directions, Box(-1, 1, (_FIRST_TRAIL_RAY + rays * PER_RAY,))
    if observation == "fourier":
        golden_angle = np.pi * (3 - np.sqrt(5))
        lengths = np.geomspace(LOWEST, HIGHEST, FREQUENCIES)[:, None]
        return lengths * _unit_vectors(golden_angle * np.arange(FREQUENCIES)), Box(-1, 1, (2 + 2 * FREQUENCIES,))
    return None, Discrete(tiles_per_side**2) if observation == "tiles" else Box(0, 1, (2,))


def mirror(observation: str, rays: int, actions: int) -> dict[str, list[int]] | None:
    signs = [1, -1, *[1, -1, 1] * KEPT_MOVES]
    if observation == "sensors":
        features = [*range(FIRST_RAY), *_clockwise(FIRST_RAY, rays, 1)]
    elif observation == "trail":
        axes, rays_features = _clockwise(_FIRST_AXIS, 4, PER_AXIS), _clockwise(_FIRST_TRAIL_RAY, rays, PER_RAY)
        features, signs = [*range(_FIRST_AXIS), *axes, *rays_features], [*signs, 1, -1]
    else:
        return None
    signs += [1] * (len(features) - len(signs))
    return {"features": features, "signs": signs, "actions": [0, 3, 2, 1, 7, 6, 5, 4][:actions]}


def _clockwise(first: int, directions: int, width: int) -> list[int]:
    """The features of evenly spread directions, `width` to each, taken the other way round."""
    return [first + -direction % directions * width + i for direction in range(directions) for i in range(width)]


def _unit_vectors(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).round(12)
