"""Compiled questions about a union of closed rectangles: what is free, and how far a line gets."""

from typing import NamedTuple

import numpy as np

from dqnlab_envs.jit import inner, kernel

Point = tuple[float, float]

TOLERANCE = 1e-9  # a point this close to a rectangle is in it, so touching borders are free
_PROBE = 1e-7
_MOST_BUCKETS_PER_SIDE = 128
_MOST_ENTRIES = 2_000_000
_MARGINS = np.array([-_PROBE, -_PROBE, _PROBE, _PROBE])


class FreeSpace(NamedTuple):
    """Rectangles sorted into square buckets, so that a question looks only at those nearby."""

    side: int
    first: np.ndarray  # bucket b holds rectangles[first[b]:first[b + 1]]
    rectangles: np.ndarray


def index_rectangles(rectangles: np.ndarray) -> tuple[FreeSpace, np.ndarray]:
    """The free space, and for each of its entries the rectangle's number."""
    side = min(_MOST_BUCKETS_PER_SIDE, 8 + 2 * int(len(rectangles) ** 0.5))
    while len(rectangles) * side**2 > _MOST_ENTRIES:
        spans = ((rectangles + _MARGINS) * side).astype(np.int64).clip(0, side - 1)
        if (spans[:, 2:] - spans[:, :2] + 1).prod(axis=1).sum() <= _MOST_ENTRIES:
            break
        side //= 2
    ends = np.zeros(side * side + 1, np.int64)
    _fill_buckets(rectangles, side, ends, ends[:0])
    first = ends.cumsum()
    numbers = np.empty(first[-1], np.int64)
    _fill_buckets(rectangles, side, first, numbers)
    return FreeSpace(side, first, rectangles.take(numbers, axis=0)), numbers


@inner
def _cell(coordinate: float, side: int) -> int:
    cell = int(coordinate * side)
    return 0 if cell < 0 else side - 1 if cell >= side else cell


@kernel
def _fill_buckets(rectangles: np.ndarray, side: int, ends: np.ndarray, numbers: np.ndarray) -> None:
    """Count each bucket's rectangles or, given room for them, fill each bucket from its end."""
    for r in range(len(rectangles)):
        for i in range(_cell(rectangles[r, 0] - _PROBE, side), _cell(rectangles[r, 2] + _PROBE, side) + 1):
            for j in range(_cell(rectangles[r, 1] - _PROBE, side), _cell(rectangles[r, 3] + _PROBE, side) + 1):
                bucket = i * side + j
                ends[bucket] += -1 if len(numbers) else 1
                if len(numbers):
                    numbers[ends[bucket]] = r


@inner
def _holds(boxes: np.ndarray, r: int, x: float, y: float) -> bool:
    return (
        (boxes[r, 0] - TOLERANCE <= x)
        & (x <= boxes[r, 2] + TOLERANCE)
        & (boxes[r, 1] - TOLERANCE <= y)
        & (y <= boxes[r, 3] + TOLERANCE)
    )


@kernel
def is_free(space: FreeSpace, x: float, y: float) -> bool:
    bucket = _cell(x, space.side) * space.side + _cell(y, space.side)
    r = space.first[bucket]
    while r < space.first[bucket + 1] and not _holds(space.rectangles, r, x, y):
        r += 1
    return r < space.first[bucket + 1]


@inner
def _is_pinch(space: FreeSpace, x: float, y: float) -> bool:
    """Whether two walls meet corner to corner here, which leaves no gap to pass through."""
    rising = is_free(space, x + _PROBE, y + _PROBE) + is_free(space, x - _PROBE, y - _PROBE)
    falling = is_free(space, x + _PROBE, y - _PROBE) + is_free(space, x - _PROBE, y + _PROBE)
    return abs(rising - falling) == 2


@inner
def free_fraction(space: FreeSpace, x: float, y: float, dx: float, dy: float) -> float:
    """How much of the segment from (x, y) along (dx, dy) lies before the first wall: 0 to 1."""
    boxes = space.rectangles
    x_edge, y_edge = 2 if dx > 0 else 0, 3 if dy > 0 else 1
    per_x, per_y = 1 / dx, 1 / dy
    reached = 0.0
    while True:
        here_x, here_y = x + reached * dx, y + reached * dy
        bucket = _cell(here_x, space.side) * space.side + _cell(here_y, space.side)
        furthest, through = reached, -1
        for r in range(space.first[bucket], space.first[bucket + 1]):
            if _holds(boxes, r, here_x, here_y):
                leaves = 1.0
                if not _holds(boxes, r, x + dx, y + dy):
                    leaves_x = (boxes[r, x_edge] - x) * per_x if abs(dx) > TOLERANCE else np.inf
                    leaves_y = (boxes[r, y_edge] - y) * per_y if abs(dy) > TOLERANCE else np.inf
                    leaves = leaves_x if leaves_x < leaves_y else leaves_y
                if furthest < leaves <= 1.0:
                    furthest, through = leaves, r
                    if leaves == 1.0:
                        break
        if through < 0:
            return reached
        here_x, here_y = x + furthest * dx, y + furthest * dy
        on_side = abs(here_x - boxes[through, 0]) < _PROBE or abs(here_x - boxes[through, 2]) < _PROBE
        on_end = abs(here_y - boxes[through, 1]) < _PROBE or abs(here_y - boxes[through, 3]) < _PROBE
        if on_side and on_end and _is_pinch(space, here_x, here_y):
            return furthest - TOLERANCE
        if furthest == 1.0:
            return 1.0
        reached = furthest


@inner(forceinline=False)  # it is seldom called, and would take that option from its callers
def is_clear(space: FreeSpace, x: float, y: float, dx: float, dy: float) -> bool:
    """Whether (x + dx, y + dy) can be reached in a straight line, or round one corner along the axes."""
    return (
        free_fraction(space, x, y, dx, dy) == 1
        or free_fraction(space, x, y, dx, 0.0) + free_fraction(space, x + dx, y, 0.0, dy) == 2
        or free_fraction(space, x, y, 0.0, dy) + free_fraction(space, x, y + dy, dx, 0.0) == 2
    )


def joins(space: FreeSpace, numbers: np.ndarray, boxes: np.ndarray, start: Point, goals: np.ndarray) -> bool:
    """Whether a chain of rectangles that share more than a corner leads from the start to a goal."""
    reached, queue = np.zeros(len(boxes), bool), np.empty(len(boxes), np.int64)
    _flood(space, numbers.copy(), space.first[1:].copy(), boxes, *start, reached, queue)
    return _holds_any(space, numbers, reached, goals)


@kernel
def _flood(
    space: FreeSpace,
    waiting: np.ndarray,
    ends: np.ndarray,
    boxes: np.ndarray,
    x: float,
    y: float,
    reached: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Mark the rectangles that are joined to (x, y). Each leaves its buckets, so overlaps are not met again."""
    side, count, done = space.side, 0, 0
    bucket = _cell(x, side) * side + _cell(y, side)
    for slot in range(space.first[bucket], ends[bucket]):
        if _holds(boxes, waiting[slot], x, y):
            reached[waiting[slot]], queue[count] = True, waiting[slot]
            count += 1
    while done < count:
        a = queue[done]
        done += 1
        for i in range(_cell(boxes[a, 0], side), _cell(boxes[a, 2], side) + 1):
            for j in range(_cell(boxes[a, 1], side), _cell(boxes[a, 3], side) + 1):
                bucket = i * side + j
                for slot in range(ends[bucket] - 1, space.first[bucket] - 1, -1):
                    b = waiting[slot]
                    width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
                    height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
                    if not reached[b] and min(width, height) >= -TOLERANCE and max(width, height) > TOLERANCE:
                        reached[b], queue[count] = True, b
                        count += 1
                    if reached[b]:
                        ends[bucket] -= 1
                        waiting[slot] = waiting[ends[bucket]]


@kernel
def _holds_any(space: FreeSpace, numbers: np.ndarray, chosen: np.ndarray, points: np.ndarray) -> bool:
    for p in range(len(points)):
        x, y = points[p, 0], points[p, 1]
        bucket = _cell(x, space.side) * space.side + _cell(y, space.side)
        for r in range(space.first[bucket], space.first[bucket + 1]):
            if chosen[numbers[r]] and _holds(space.rectangles, r, x, y):
                return True
    return False
