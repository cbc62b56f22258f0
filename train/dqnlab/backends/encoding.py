"""Observations as the rows of numbers that SB3's flattening feature extractors would give."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space


def is_flattenable(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(is_flattenable, space.values()))
    if isinstance(space, spaces.Box):
        return not is_image_space(space)
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def is_vector(space: spaces.Space) -> bool:
    """Whether observations are such rows already."""
    return isinstance(space, spaces.Box) and space.dtype == np.float32 and len(space.shape) == 1


def encode(space: spaces.Space, observations: Any) -> np.ndarray:
    """One float32 row for each of a batch of observations."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([encode(part, observations[key]) for key, part in space.items()], axis=1)
    rows = np.asarray(observations).reshape(len(observations), -1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if (rows < 0).any() or (rows >= sizes).any():
            raise ValueError(f"an observation is outside {space}")
        hot = np.zeros((len(rows), sizes.sum()), np.float32)
        hot[np.arange(len(rows))[:, None], rows.astype(np.int64) + (sizes.cumsum() - sizes)] = 1
        return hot
    return np.ascontiguousarray(rows, np.float32)


def for_each(observations: Any, change: Any) -> Any:
    """Apply `change` to an array, or to each array of a Dict observation."""
    if isinstance(observations, dict):
        return {key: change(part) for key, part in observations.items()}
    return change(observations)
