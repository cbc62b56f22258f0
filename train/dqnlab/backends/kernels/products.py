"""Matrix products that skip zeros, which about half of a ReLU network's activations and slopes are.

BLAS cannot, and at these sizes it spends more time on dispatch than on arithmetic. A sum takes its terms
in the same order whether or not zeros are skipped. Reads run up to a block past a matrix's edges.
"""

from typing import Any, NamedTuple

import numpy as np

from dqnlab.backends.kernels import simd
from dqnlab.backends.kernels.simd import DEPTH, HALF, LANES, NARROW, PANEL, SQUARE, WIDTH
from dqnlab_envs.jit import inner

Place = tuple[np.ndarray, Any, Any]  # a flat array, an offset into it, and the stride of its rows

_DENSE = 0.75  # past this share of nonzero terms, skipping the rest costs more than it saves


class Scratch(NamedTuple):
    block: np.ndarray  # DEPTH × WIDTH of b, small enough to stay in the first cache
    masks: np.ndarray  # one for each row of a


@inner
def transpose(source: Place, target: Place, rows: int, columns: int) -> None:
    """target[j, i] = source[i, j], with both sides rounded up to whole squares."""
    for i in range(0, rows, SQUARE):
        for j in range(0, columns, SQUARE):
            simd.transpose_square(
                (source[0], source[1] + i * source[2] + j, source[2]),
                (target[0], target[1] + j * target[2] + i, target[2]),
            )


@inner
def multiply(
    a: Place,
    b: Place,
    start: Place,
    c: Place,
    floor: np.float32,
    sizes: tuple[int, int, int],
    transposed: bool,
    scratch: Scratch,
) -> None:
    """c[i, j] = max(floor, start[i, j] + Σ a[i, k]·b[k, j]), or with b[j, k] if it is `transposed`.

    `sizes` counts i, k and j. Rows of c are written in whole vectors.
    """
    (rows, depth, columns), masks = sizes, scratch.masks
    block = scratch.block, np.int64(0), np.int64(WIDTH)
    for k in range(0, depth, DEPTH):
        terms, nonzero = min(DEPTH, depth - k), 0
        factors = a[0], a[1] + k, a[2]
        sums = c if k else start
        lowest = floor if k + DEPTH >= depth else np.float32(-np.inf)
        for row in range(rows if columns >= HALF else 0):
            masks[row] = simd.nonzero_mask(factors, row) & ~(-2 << terms - 1)
            nonzero += simd.count_bits(masks[row])
        for j in range(0, columns, WIDTH):
            width = min(WIDTH, columns - j)
            if transposed:
                transpose((b[0], b[1] + j * b[2] + k, b[2]), block, width, terms)
            for half in range(0, 0 if transposed else width, HALF):
                for row in range(terms):
                    simd.copy_row((b[0], b[1] + k * b[2] + j + half, b[2]), (block[0], half, block[2]), row)
            sparse = nonzero < _DENSE * rows * terms
            left = np.int64(0)
            while left < width:
                panel = block[0], left, block[2]
                before, after = (sums[0], sums[1] + j + left, sums[2]), (c[0], c[1] + j + left, c[2])
                if sparse and width == WIDTH:
                    for row in range(rows):
                        simd.sparse_tile(factors, panel, before, after, lowest, masks[row], row, rows)
                    left += WIDTH
                elif sparse and width - left >= HALF:
                    for row in range(rows):
                        simd.half_sparse_tile(factors, panel, before, after, lowest, masks[row], row, rows)
                    left += HALF
                elif width - left <= LANES:
                    for row in range(0, rows, 8):
                        simd.narrow_tile(factors, panel, before, after, lowest, terms, row, rows)
                    left += NARROW
                else:
                    for row in range(0, rows, 6):
                        simd.full_tile(factors, panel, before, after, lowest, terms, row, rows)
                    left += PANEL
