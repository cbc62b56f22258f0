"""Matrix products and transposes in vector registers.

BLAS spends more time on packing and dispatch than on arithmetic at these sizes, and numba's
own loops do not keep a tile of sums in registers, so the innermost step is emitted as LLVM IR.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from dqnlab_envs.jit import inner

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
PANEL = 2 * LANES  # the columns of one tile
SQUARE = 8  # the side of one transposed block

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _as_vector(builder: Any, address: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(address, [offset]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_LANE, len(order)), order))


def _tile(rows: int, vectors: int) -> Any:
    """A `rows` × `vectors`·LANES block of `multiply`, with its corner at (`row`, `column`)."""

    @intrinsic
    def tile(_: Any, a: Any, b: Any, c: Any, bias: Any, floor: Any, geometry: Any, row: Any, column: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = ir.VectorType(ir.FloatType(), LANES)
            height, depth, a_row, a_step, b_step, c_row = cgutils.unpack_tuple(builder, values[5])
            top, left = values[6:]

            def at(argument: int, offset: Any) -> Any:
                return _address(context, builder, signature.args[argument], values[argument], offset)

            def spread(number: Any) -> Any:
                first = builder.insert_element(ir.Constant(vector, ir.Undefined), number, _LANE(0))
                return _shuffle(builder, first, first, [0] * LANES)

            # Rows past the last repeat it, which is cheaper than a tile for each remainder.
            last = builder.sub(height, _INDEX(1))
            wanted = [builder.add(top, _INDEX(r)) for r in range(rows)]
            lines = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in wanted]
            factors = [at(0, builder.mul(line, a_row)) for line in lines]
            sums = [
                [cgutils.alloca_once_value(builder, spread(builder.load(at(3, line)))) for _ in range(vectors)]
                for line in lines
            ]
            with cgutils.for_range(builder, depth) as loop:
                across = at(1, builder.add(builder.mul(loop.index, b_step), left))
                loaded = [
                    builder.load(_as_vector(builder, across, _INDEX(v * LANES), LANES), align=4) for v in range(vectors)
                ]
                for factor, line_sums in zip(factors, sums, strict=True):
                    scale = spread(builder.load(builder.gep(factor, [builder.mul(loop.index, a_step)])))
                    for total, term in zip(line_sums, loaded, strict=True):
                        product = builder.fmul(scale, term, flags=["contract"])
                        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            lowest = spread(values[4])
            for line, line_sums in zip(lines, sums, strict=True):
                out = at(2, builder.add(builder.mul(line, c_row), left))
                for v, total in enumerate(line_sums):
                    value = builder.load(total)
                    value = builder.select(builder.fcmp_ordered("<", value, lowest), lowest, value)
                    builder.store(value, _as_vector(builder, out, _INDEX(v * LANES), LANES), align=4)

        sizes = types.UniTuple(types.int64, 6)
        return types.void(a, b, c, bias, types.float32, sizes, types.int64, types.int64), emit

    return tile


_full_tile, _short_tile, _narrow_tile = _tile(6, 2), _tile(4, 2), _tile(8, 1)


@inner
def multiply(
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    bias: np.ndarray,
    floor: np.float32,
    geometry: tuple[int, int, int, int, int, int],
    columns: int,
) -> None:
    """c[i, j] = max(floor, bias[i] + Σ a[i, k]·b[k, j]), with `columns` rounded up to whole vectors.

    `geometry` is the counts of i and k, a's strides along i and k, and b's and c's row strides.
    """
    rows = geometry[0]
    for column in range(0, columns, PANEL):
        row = 0
        while row < rows:
            if columns - column <= LANES:
                _narrow_tile(a, b, c, bias, floor, geometry, row, column)
                row += 8
            elif rows - row <= 4 or rows - row == 8:
                _short_tile(a, b, c, bias, floor, geometry, row, column)
                row += 4
            else:
                _full_tile(a, b, c, bias, floor, geometry, row, column)
                row += 6


_TRANSPOSE_ROUNDS = (
    (1, [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


@intrinsic
def _transpose_square(_: Any, source: Any, at: Any, stride: Any, target: Any, to: Any, to_stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def line(argument: int, number: int) -> Any:
            corner = _address(context, builder, signature.args[argument], *values[argument : argument + 2])
            return _as_vector(builder, corner, builder.mul(values[argument + 2], _INDEX(number)), SQUARE)

        lines = [builder.load(line(0, number), align=4) for number in range(SQUARE)]
        for apart, low, high in _TRANSPOSE_ROUNDS:
            for i in range(SQUARE):
                if not i & apart:
                    pair = lines[i], lines[i + apart]
                    lines[i], lines[i + apart] = _shuffle(builder, *pair, low), _shuffle(builder, *pair, high)
        for number in range(SQUARE):
            builder.store(lines[number], line(3, number), align=4)

    return types.void(source, types.int64, types.int64, target, types.int64, types.int64), emit


@inner
def transpose(source: np.ndarray, stride: int, rows: int, columns: int, target: np.ndarray, target_stride: int) -> None:
    """target[j, i] = source[i, j], with both sides rounded up to whole squares."""
    for i in range(0, rows, SQUARE):
        for j in range(0, columns, SQUARE):
            _transpose_square(source, i * stride + j, stride, target, j * target_stride + i, target_stride)
