"""The innermost steps of matrix products, in vector registers.

numba's own loops do not keep a tile of sums in registers, so these are emitted as LLVM IR.
A place is a flat array, an offset into it and the stride of its rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
PANEL = 2 * LANES  # the columns of a dense tile
NARROW = min(8, LANES)  # of one for a few actions or features
WIDTH = 8 * LANES  # the columns of a sparse one: eight sums in flight keep the multipliers busy
HALF = WIDTH // 2
DEPTH = 64  # the terms of a sum that one mask covers
SQUARE = 8  # the side of one transposed block
GROUP = 16  # the filters of a convolution that are computed together

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


class _Place:
    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array, offset, self._stride = cgutils.unpack_tuple(builder, value)
        self._builder = builder
        self._corner = builder.gep(context.make_array(kind[0])(context, builder, array).data, [offset])

    def number(self, row: Any, column: Any) -> Any:
        return self._builder.gep(self._builder.gep(self._corner, [self._builder.mul(row, self._stride)]), [column])

    def _vector(self, row: Any, column: int, lanes: int) -> Any:
        kind = ir.VectorType(ir.FloatType(), lanes).as_pointer()
        return self._builder.bitcast(self.number(row, _INDEX(column)), kind)

    def load(self, row: Any, column: int = 0, lanes: int = LANES) -> Any:
        return self._builder.load(self._vector(row, column, lanes), align=4)

    def store(self, value: Any, row: Any, column: int = 0) -> None:
        self._builder.store(value, self._vector(row, column, value.type.count), align=4)


def _places(context: Any, builder: Any, signature: Any, values: Any) -> list[_Place]:
    pairs = zip(signature.args, values, strict=True)
    return [_Place(context, builder, kind, value) for kind, value in pairs if isinstance(kind, types.BaseTuple)]


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_LANE, len(order)), order))


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(ir.FloatType(), lanes), ir.Undefined), number, _LANE(0))
    return _shuffle(builder, first, first, [0] * lanes)


@contextmanager
def _each_below(builder: Any, count: Any) -> Iterator[Any]:
    with cgutils.for_range(builder, count) as loop:
        yield loop.index


@contextmanager
def _each_set_bit(builder: Any, mask: Any) -> Iterator[Any]:
    left = cgutils.alloca_once_value(builder, mask)
    body, end = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(cgutils.is_not_null(builder, mask), body, end)
    builder.position_at_end(body)
    bits = builder.load(left)
    yield builder.cttz(bits, cgutils.true_bit)
    builder.store(bits := builder.and_(bits, builder.sub(bits, _INDEX(1))), left)
    builder.cbranch(cgutils.is_not_null(builder, bits), body, end)
    builder.position_at_end(end)


def _tile(rows: int, columns: int, each: Any) -> Any:
    """c[i] = max(floor, start[i] + Σ a[i, k]·b[k]), for `rows` rows from `top`, and for `each` k of `terms`."""

    @intrinsic
    def tile(_: Any, a: Any, b: Any, start: Any, c: Any, floor: Any, terms: Any, top: Any, height: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            a, b, start, c = _places(context, builder, signature, values)
            floor, terms, top, height = values[4:]
            lanes = min(columns, LANES)
            across = range(0, columns, lanes)
            # Rows past the last repeat it, which is cheaper than a tile for each remainder.
            last = builder.sub(height, _INDEX(1))
            below = [builder.add(top, _INDEX(r)) for r in range(1, rows)]
            lines = [top, *(builder.select(builder.icmp_signed("<", r, last), r, last) for r in below)]
            sums = [[cgutils.alloca_once_value(builder, start.load(line, j, lanes)) for j in across] for line in lines]
            with each(builder, terms) as k:
                loaded = [b.load(k, j, lanes) for j in across]
                for line, line_sums in zip(lines, sums, strict=True):
                    scale = _spread(builder, builder.load(a.number(line, k)), lanes)
                    for total, term in zip(line_sums, loaded, strict=True):
                        product = builder.fmul(scale, term, flags=["contract"])
                        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            lowest = _spread(builder, floor, lanes)
            for line, line_sums in zip(lines, sums, strict=True):
                for j, total in zip(across, line_sums, strict=True):
                    value = builder.load(total)
                    c.store(builder.select(builder.fcmp_ordered("<", value, lowest), lowest, value), line, j)

        return types.void(a, b, start, c, types.float32, types.int64, types.int64, types.int64), emit

    return tile


full_tile, narrow_tile = _tile(6, PANEL, _each_below), _tile(8, NARROW, _each_below)
sparse_tile, half_sparse_tile = _tile(1, WIDTH, _each_set_bit), _tile(1, HALF, _each_set_bit)


@intrinsic
def nonzero_mask(_: Any, place: Any, row: Any) -> Any:
    """A bit for each of the row's first DEPTH numbers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = _places(context, builder, signature, values)[0].load(values[1], lanes=DEPTH)
        return builder.bitcast(builder.fcmp_unordered("!=", numbers, ir.Constant(numbers.type, None)), _INDEX)

    return types.int64(place, types.int64), emit


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def start_group(_: Any, target: Any, row: Any, source: Any) -> Any:
    """target[row] = source[0], for GROUP numbers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = _places(context, builder, signature, values)
        target.store(source.load(_INDEX(0), lanes=GROUP), values[1])

    return types.void(target, types.int64, source), emit


@intrinsic
def add_scaled(_: Any, target: Any, row: Any, source: Any, source_row: Any, scale: Any) -> Any:
    """target[row] += scale × source[source_row], for GROUP numbers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = _places(context, builder, signature, values)
        term = builder.fmul(_spread(builder, values[4], GROUP), source.load(values[3], lanes=GROUP), flags=["contract"])
        target.store(builder.fadd(target.load(values[1], lanes=GROUP), term, flags=["contract"]), values[1])

    return types.void(target, types.int64, source, types.int64, types.float32), emit


@intrinsic
def copy_row(_: Any, source: Any, target: Any, row: Any) -> Any:
    """The row's first HALF numbers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = _places(context, builder, signature, values)
        target.store(source.load(values[2], lanes=HALF), values[2])

    return types.void(source, target, types.int64), emit


_TRANSPOSE_ROUNDS = (
    (1, [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


@intrinsic
def transpose_square(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = _places(context, builder, signature, values)
        lines = [source.load(_INDEX(number), lanes=SQUARE) for number in range(SQUARE)]
        for apart, low, high in _TRANSPOSE_ROUNDS:
            for i in range(SQUARE):
                if not i & apart:
                    pair = lines[i], lines[i + apart]
                    lines[i], lines[i + apart] = _shuffle(builder, *pair, low), _shuffle(builder, *pair, high)
        for number, line in enumerate(lines):
            target.store(line, _INDEX(number))

    return types.void(source, target), emit
