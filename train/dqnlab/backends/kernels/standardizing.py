"""Shifting and scaling a batch's observations, in place."""

import numpy as np

from dqnlab_envs.jit import kernel


@kernel
def standardize(rows: np.ndarray, size: int, centre: np.ndarray, gain: np.ndarray) -> None:
    for sample in range(size):
        row = rows[sample]
        for i in range(len(gain)):
            row[i] = (row[i] - centre[i]) * gain[i]
