"""Observations as the rows of float32 that the kernels take.

A Discrete or MultiDiscrete observation keeps its indices. Any other is flattened as SB3 would flatten it.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space

_MOST_CATEGORIES = 2**24  # float32 holds each index below this exactly
MOST_CONVOLVED = 16_384  # numbers in an observation, and in a compiled convolution's output


def is_flattenable(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(is_flattenable, space.values()))
    if isinstance(space, spaces.Box):
        return not is_image_space(space)
    if is_categorical(space):
        return bool(_sizes(space).max() <= _MOST_CATEGORIES)
    return isinstance(space, spaces.MultiBinary)


def is_encodable(space: spaces.Space) -> bool:
    """A small image is too, for a convolution. A large one stays in bytes."""
    return is_flattenable(space) or (is_image_space(space) and row_width(space) <= MOST_CONVOLVED)


def is_categorical(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def _sizes(space: Any) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)


def one_hot_offsets(space: spaces.Space) -> np.ndarray:
    """Where the inputs of each part of a categorical observation begin, and where the last ones end."""
    return np.append(0, _sizes(space).cumsum())


def row_width(space: spaces.Space) -> int:
    if isinstance(space, spaces.Dict):
        return int(sum(map(get_flattened_obs_dim, space.values())))
    return math.prod(space.shape or ())


def encode(space: spaces.Space, observations: Any) -> np.ndarray:
    """One row for each of a batch of observations."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flatten(part, observations[key]) for key, part in space.items()], axis=1)
    return np.ascontiguousarray(observations, np.float32).reshape(len(observations), -1)


def _flatten(space: spaces.Space, observations: Any) -> np.ndarray:
    rows = encode(space, observations)
    if not is_categorical(space):
        return rows
    if not ((rows >= 0) & (rows < _sizes(space))).all():
        raise ValueError(f"an observation is outside {space}")
    offsets = one_hot_offsets(space)
    hot = np.zeros((len(rows), offsets[-1]), np.float32)
    hot[np.arange(len(rows))[:, None], rows.astype(np.int64) + offsets[:-1]] = 1
    return hot


def for_each(observations: Any, change: Any) -> Any:
    """Apply `change` to an array, or to each array of a Dict observation."""
    if isinstance(observations, dict):
        return {key: change(part) for key, part in observations.items()}
    return change(observations)
