"""Seeded mazes. They draw only on `Random.random`, whose sequence Python keeps stable."""

import math
from random import Random

from dqnlab_envs.cells import MOST_CELLS_PER_SIDE
from dqnlab_envs.dynamics import STRIDE
from dqnlab_envs.grid import parse_grid
from dqnlab_envs.maze import Maze, MazeError

# Disjoint, so that an agent can be chosen and then tested on mazes that it has never seen.
SEED_RANGES = {"test": range(10**6), "validation": range(10**6, 2 * 10**6), "train": range(2 * 10**6, 10**12)}

_LEFT, _RIGHT, _FLOOR, _CEILING = 0.02, 0.98, 0.02, 0.98
_NARROWEST, _WIDEST, _LOWEST, _TALLEST, _OVERLAP = 0.03, 0.1, 0.05, 0.4, 0.05


def corridor_maze(seed: int) -> Maze:
    """Rectangles chained from left to right, with the start and the goal at the two ends."""
    draw = Random(seed).random

    def between(low: float, high: float) -> float:
        return low + (high - low) * draw()

    free: list[list[float]] = []
    left = _LEFT
    while left < _RIGHT:
        room = _RIGHT - left
        right = _RIGHT if room <= _WIDEST else left + between(_NARROWEST, min(_WIDEST, room - _NARROWEST))
        height = between(_LOWEST, _TALLEST)
        if free:
            lowest = max(_FLOOR, free[-1][1] + _OVERLAP - height)
            highest = min(_CEILING - height, free[-1][3] - _OVERLAP)
            towards_an_extreme = math.sin(math.pi / 2 * draw()) ** 2
            bottom = lowest + (highest - lowest) * towards_an_extreme
        else:
            bottom = between(0.3, 0.7) - height / 2
        free.append([left, bottom, right, bottom + height])
        left = right
    start_y, goal_y = (between(box[1] + 0.01, box[3] - 0.01) for box in (free[0], free[-1]))
    return Maze((0.05, start_y), (0.95, goal_y), free, stride=STRIDE)


def perfect_maze(size: int, seed: int) -> Maze:
    """A `size` × `size` grid, walls included, with one route between any two cells."""
    if size % 2 == 0 or not 5 <= size <= MOST_CELLS_PER_SIDE:
        raise MazeError(f"a perfect maze's size is odd and from 5 to {MOST_CELLS_PER_SIDE}, not {size}")
    draw = Random(seed).random
    cells = [["#"] * size for _ in range(size)]
    cells[1][1] = "S"
    trail = [(1, 1)]
    while trail:
        row, column = trail[-1]
        around = ((row, column + 2), (row - 2, column), (row, column - 2), (row + 2, column))
        uncarved = [(r, c) for r, c in around if 0 < r < size and 0 < c < size and cells[r][c] == "#"]
        if not uncarved:
            trail.pop()
            continue
        r, c = uncarved[int(draw() * len(uncarved))]
        cells[r][c] = cells[(row + r) // 2][(column + c) // 2] = "."
        trail.append((r, c))
    cells[-2][-2] = "G"
    return parse_grid("\n".join(map("".join, cells)))
