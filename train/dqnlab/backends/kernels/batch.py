"""A minibatch as the kernels read and write it."""

from typing import NamedTuple

import numpy as np

from dqnlab.backends.kernels.simd import DEPTH
from dqnlab_envs.jit import inner


class Batch(NamedTuple):
    observations: np.ndarray  # [sample, feature], both padded with zeros to whole cache lines
    next_observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray  # 0 where the episode terminated
    weights: np.ndarray
    errors: np.ndarray  # written by the update
    slots: np.ndarray  # where in the buffer each return begins
    last_slots: np.ndarray  # and where it ends
    illegal: np.ndarray | None = None  # [sample, action]
    next_illegal: np.ndarray | None = None


@inner
def is_illegal(illegal: np.ndarray | None, sample: int, action: int) -> bool:
    if illegal is None:
        return False
    return illegal[sample, action]


def padded(length: int) -> int:
    """Rounded up to whole cache lines of float32."""
    return -(-length // 16) * 16


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """Float32 rows that each begin on a cache line. Products may read a little past the last."""
    width = padded(width)
    memory = np.zeros(rows * width + 16 + DEPTH, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + rows * width].reshape(rows, width)


def empty_batch(size: int, features: int, indices: bool = False) -> Batch:
    """Rows of `indices` enter no product, and so are not padded."""
    observations, next_observations = (
        np.zeros((padded(size), features), np.float32) if indices else aligned_zeros(padded(size), features)
        for _ in range(2)
    )
    rewards, discounts, weights, errors = np.ones((4, size), np.float32)
    actions, slots, last_slots = np.zeros((3, size), np.int64)
    return Batch(observations, next_observations, actions, rewards, discounts, weights, errors, slots, last_slots)
