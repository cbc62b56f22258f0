"""Compiled questions about a union of closed rectangles: what is free, and how far a line gets."""

from typing import NamedTuple

import numpy as np

from dqnlab_envs.jit import inner, kernel

TOLERANCE = 1e-9  # a point this close to a rectangle is in it, so touching borders are free
_PROBE = 1e-7
_MOST_BUCKETS_PER_SIDE = 128
_MOST_ENTRIES = 2_000_000


class FreeSpace(NamedTuple):
    """Rectangles sorted into square buckets, so that a question looks only at those nearby."""

    side: int
    first: np.ndarray  # bucket b holds rectangles[first[b]:first[b + 1]]
    rectangles: np.ndarray


def index_rectangles(rectangles: np.ndarray) -> FreeSpace:
    side = min(_MOST_BUCKETS_PER_SIDE, 8 + 2 * int(len(rectangles) ** 0.5))
    while True:
        ends = np.zeros(side * side + 1, np.int64)
        _fill_buckets(rectangles, side, ends, rectangles[:0])
        if ends.sum() <= _MOST_ENTRIES:
            break
        side //= 2
    first = ends.cumsum()
    bucketed = np.empty((first[-1], 4))
    _fill_buckets(rectangles, side, first, bucketed)
    return FreeSpace(side, first, bucketed)


@inner
def _cell(coordinate: float, side: int) -> int:
    cell = int(coordinate * side)
    return 0 if cell < 0 else side - 1 if cell >= side else cell


@kernel
def _fill_buckets(rectangles: np.ndarray, side: int, ends: np.ndarray, bucketed: np.ndarray) -> None:
    """Count each bucket's rectangles or, given room for them, fill each bucket from its end."""
    for r in range(len(rectangles)):
        for i in range(_cell(rectangles[r, 0] - _PROBE, side), _cell(rectangles[r, 2] + _PROBE, side) + 1):
            for j in range(_cell(rectangles[r, 1] - _PROBE, side), _cell(rectangles[r, 3] + _PROBE, side) + 1):
                bucket = i * side + j
                ends[bucket] += -1 if len(bucketed) else 1
                for edge in range(4 if len(bucketed) else 0):
                    bucketed[ends[bucket], edge] = rectangles[r, edge]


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


@kernel
def joins(boxes: np.ndarray, order: np.ndarray, start: tuple[float, float], goal: tuple[float, float]) -> bool:
    """Whether a chain of rectangles that share more than a corner leads from start to goal.

    `order` lists every rectangle; those reached are swapped to its front.
    """
    reached, expanded = 0, -1
    while expanded < reached:
        a = order[expanded]
        if expanded >= 0 and _holds(boxes, a, goal[0], goal[1]):
            return True
        for slot in range(reached, len(order)):
            b = order[slot]
            if expanded < 0:
                touches = _holds(boxes, b, start[0], start[1])
            else:
                width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
                height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
                touches = min(width, height) >= -TOLERANCE and max(width, height) > TOLERANCE
            if touches:
                order[slot], order[reached] = order[reached], b
                reached += 1
        expanded += 1
    return False
