"""A first layer over one-hot inputs, which is a look-up of columns.

An observation's row holds one index for each of its parts, and `offsets` says where each part's inputs begin.
Like those of the other optional layers, these functions compile to nothing when their first argument is None.
"""

from typing import NamedTuple

import numpy as np

from dqnlab.backends.kernels.batch import aligned_zeros, padded
from dqnlab.backends.kernels.products import Place
from dqnlab_envs.jit import inner

_u64 = np.uint64  # an index of this type needs no test for being negative


class Columns(NamedTuple):
    """Per shard, the weights' columns that a batch uses. A column is strided, so each is copied once."""

    offsets: np.ndarray
    values: np.ndarray  # [position, unit]
    inputs: np.ndarray  # the input at each position
    positions: np.ndarray  # of each input, plus 1; all 0 between uses
    stride: int


def columns(offsets: np.ndarray, units: int, samples: int, shards: int) -> Columns:
    most, stride = min(int(offsets[-1]), samples * (len(offsets) - 1)), padded(units)
    inputs, positions = np.zeros((shards, most), np.int32), np.zeros((shards, offsets[-1]), np.int32)
    return Columns(offsets, aligned_zeros(shards, most * stride), inputs, positions, stride)


@inner
def check_indices(offsets: np.ndarray | None, observations: np.ndarray, count: int) -> None:
    if offsets is None:
        return
    for part in range(len(offsets) - 1):
        size, inside = np.float32(offsets[part + 1] - offsets[part]), True
        for sample in range(count):
            inside &= (observations[sample, part] >= 0) & (observations[sample, part] < size)
        if not inside:
            raise ValueError("an observation is outside its space")


@inner
def weighted_sum(offsets: np.ndarray | None, observation: np.ndarray, weights: np.ndarray) -> np.float32:
    total = np.float32(0)
    if offsets is None:
        return total
    for part in range(len(offsets) - 1):
        total += weights[_u64(offsets[part] + int(observation[part]))]
    return total


@inner
def _add(total: np.ndarray, term: np.ndarray, count: int) -> None:
    for i in range(_u64(count)):
        total[i] += term[i]


@inner
def forward(
    used: Columns | None,
    shard: int,
    observations: np.ndarray,
    weights: Place,
    biases: np.ndarray,
    out: Place,
    floor: np.float32,
) -> None:
    if used is None:
        return
    offsets, values, inputs, positions = used.offsets, used.values[shard], used.inputs[shard], used.positions[shard]
    units, count = _u64(len(biases)), 0
    for sample in range(len(observations)):
        row = out[0][out[1] + sample * out[2] :]
        for unit in range(units):
            row[unit] = biases[unit]
        for part in range(len(offsets) - 1):
            index = offsets[part] + int(observations[sample, part])
            if not positions[index]:
                column, source = values[count * used.stride :], weights[0][weights[1] + index :]
                for unit in range(units):
                    column[unit] = source[unit * _u64(weights[2])]
                inputs[count], positions[index], count = index, count + 1, count + 1
            _add(row, values[(positions[index] - 1) * used.stride :], len(biases))
        for unit in range(units):
            row[unit] = floor if row[unit] < floor else row[unit]
    for position in range(count):
        positions[inputs[position]] = 0


@inner
def backward(used: Columns | None, shard: int, observations: np.ndarray, deltas: Place, units: int, out: Place) -> None:
    """The gradient of the weights of so many units."""
    if used is None:
        return
    offsets, values, inputs, positions = used.offsets, used.values[shard], used.inputs[shard], used.positions[shard]
    gradient, count = out[0][out[1] :], 0
    for i in range(_u64(units * out[2])):
        gradient[i] = 0
    for sample in range(len(observations)):
        for part in range(len(offsets) - 1):
            index = offsets[part] + int(observations[sample, part])
            if not positions[index]:
                column = values[count * used.stride :]
                for unit in range(_u64(units)):
                    column[unit] = 0
                inputs[count], positions[index], count = index, count + 1, count + 1
            _add(values[(positions[index] - 1) * used.stride :], deltas[0][deltas[1] + sample * deltas[2] :], units)
    for position in range(count):
        column, target = values[position * used.stride :], gradient[inputs[position] :]
        for unit in range(_u64(units)):
            target[unit * _u64(out[2])] = column[unit]
        positions[inputs[position]] = 0
