"""A first layer that is a convolution. Each input that is not zero is added to the few outputs that see it.

`uses` has a row for each input: a count, and then so many pairs of an output position and a tap of the filters.
Like those of the other optional layers, these functions compile to nothing when their first argument is None.
"""

import numpy as np

from dqnlab.backends.kernels import simd
from dqnlab.backends.kernels.products import Place, transpose
from dqnlab.backends.kernels.simd import DEPTH, GROUP, SQUARE
from dqnlab_envs.jit import inner

Sizes = tuple[int, int, int]  # filters, taps and output positions

_u64 = np.uint64


def uses_of(patches: np.ndarray, inputs: int) -> np.ndarray:
    """From the input under each [tap, position], which is -1 on padding."""
    taps, positions = np.nonzero(patches >= 0)
    order = np.argsort(patches[taps, positions], kind="stable")
    taps, positions = taps[order], positions[order]
    owners = patches[taps, positions]
    counts = np.bincount(owners, minlength=inputs)
    ranks = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    uses = np.zeros((inputs, 1 + 2 * counts.max()), np.int32)
    uses[:, 0], uses[owners, 1 + 2 * ranks], uses[owners, 2 + 2 * ranks] = counts, positions, taps
    return uses


def room_for(taps: int, positions: int) -> int:
    return GROUP * (taps + 2 * positions + 3 * SQUARE)


@inner
def _places(room: np.ndarray, sizes: Sizes) -> tuple[Place, Place, Place]:
    """For one group of filters: [tap, filter], [position, filter] and [filter, position]."""
    taps, positions, group = sizes[1] + SQUARE, sizes[2] + SQUARE, np.int64(GROUP)
    return (room, np.int64(0), group), (room, group * taps, group), (room, group * (taps + positions), positions)


@inner
def _scatter(uses: np.ndarray, row: np.ndarray, scale: np.float32, source: Place, target: Place, to_taps: bool) -> None:
    """Add each input times its taps' rows to its positions' rows, or the other way round."""
    inputs, to, of = len(uses), _u64(1 + to_taps), _u64(2 - to_taps)
    for first in range(0, inputs, DEPTH):
        mask = np.int64(0)
        if first + DEPTH <= inputs:
            mask = simd.nonzero_mask((row, first, np.int64(0)), np.int64(0))
        else:
            for i in range(_u64(inputs - first)):
                mask |= np.int64(row[_u64(first) + i] != 0) << np.int64(i)
        while mask:
            index = _u64(first + simd.lowest_bit(mask))
            mask &= mask - 1
            own, value = uses[index], scale * row[index]
            for use in range(_u64(own[0])):
                simd.add_scaled(target, own[use + use + to], source, own[use + use + of], value)


@inner
def forward(
    uses: np.ndarray | None,
    sizes: Sizes,
    scale: np.float32,
    observations: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    out: Place,
    floor: np.float32,
    room: np.ndarray,
) -> None:
    """Each sample's outputs are [filter, position], as torch flattens them."""
    if uses is None:
        return
    (filters, taps, positions), (by_tap, by_position, by_filter) = sizes, _places(room, sizes)
    for first in range(0, filters, GROUP):
        count = min(GROUP, filters - first)
        transpose((weights, first * taps, taps), by_tap, count, taps)
        is_whole = count % SQUARE == 0 and positions % SQUARE == 0  # then no square spills over
        for sample in range(len(observations)):
            for position in range(positions):
                simd.start_group(by_position, position, (biases, first, np.int64(0)))
            _scatter(uses, observations[sample], scale, by_tap, by_position, np.bool_(False))
            at = out[1] + sample * out[2] + first * positions
            transpose(by_position, (out[0], at, positions) if is_whole else by_filter, positions, count)
            row = out[0][at:]
            for unit in range(0 if is_whole else count):
                for i in range(_u64(positions)):
                    row[_u64(unit * positions) + i] = room[_u64(by_filter[1] + unit * by_filter[2]) + i]
            for i in range(_u64(count * positions)):
                row[i] = floor if row[i] < floor else row[i]


@inner
def backward(
    uses: np.ndarray | None,
    sizes: Sizes,
    scale: np.float32,
    observations: np.ndarray,
    deltas: Place,
    weights: np.ndarray,
    biases: np.ndarray,
    room: np.ndarray,
) -> None:
    """Write the gradients of the `weights` and `biases`."""
    if uses is None:
        return
    (filters, taps, positions), (by_tap, by_position, _) = sizes, _places(room, sizes)
    for first in range(0, filters, GROUP):
        count = min(GROUP, filters - first)
        room[: (taps + 1) * GROUP] = 0  # a bias is one more tap, whose input is always 1
        for sample in range(len(observations)):
            own = deltas[0], deltas[1] + sample * deltas[2] + first * positions, positions
            transpose(own, by_position, count, positions)
            _scatter(uses, observations[sample], scale, by_position, by_tap, np.bool_(True))
            for position in range(positions):
                simd.add_scaled(by_tap, taps, by_position, position, np.float32(1))
        for unit in range(count):
            biases[first + unit] = room[taps * GROUP + unit]
            for tap in range(taps):
                weights[(first + unit) * taps + tap] = room[tap * GROUP + unit]
