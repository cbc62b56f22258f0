"""Questions about the points that lie a whole number of strides from a start."""

import numpy as np

from dqnlab_envs.dynamics import X, Y, move
from dqnlab_envs.geometry import FreeSpace, Point, is_free
from dqnlab_envs.jit import kernel
from dqnlab_envs.rules import Rules, tile_at


@kernel
def count_footholds(space: FreeSpace, stride: float, x: float, y: float) -> int:
    """How many of them are free."""
    count = 0
    for i in range(int(1 / stride) + 1):
        for j in range(int(1 / stride) + 1):
            count += is_free(space, x % stride + i * stride, y % stride + j * stride)
    return count


def fewest_steps(rules: Rules, start: Point, goal: Point) -> int | None:
    """The length of the shortest four-direction path, or None if whole strides lead to no goal."""
    tiles = rules.tiles_per_side**2
    return _search(rules, np.array([*start, *goal], float), np.zeros(tiles, bool), np.empty((tiles, 3))) or None


@kernel
def _search(rules: Rules, state: np.ndarray, seen: np.ndarray, queue: np.ndarray) -> int:
    """Breadth first. A row of `queue` is a place, and the steps to it."""
    queue[0, 0], queue[0, 1], queue[0, 2] = state[X], state[Y], 0
    seen[tile_at(rules, state[X], state[Y])] = True
    count, done = 1, 0
    while done < count:
        steps = int(queue[done, 2]) + 1
        for push_x, push_y in ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0)):
            state[X], state[Y] = queue[done, 0], queue[done, 1]
            if move(rules, state, None, push_x, push_y, np.int64(0))[1]:
                return steps
            tile = tile_at(rules, state[X], state[Y])
            if not seen[tile]:
                seen[tile] = True
                queue[count, 0], queue[count, 1], queue[count, 2] = state[X], state[Y], steps
                count += 1
        done += 1
    return 0
