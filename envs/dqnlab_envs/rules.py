"""A maze in the form that kernels take, and its tiles."""

import math
from typing import NamedTuple

import numpy as np

from dqnlab_envs.geometry import FreeSpace, Point
from dqnlab_envs.jit import inner


class Rules(NamedTuple):
    """A maze as the kernels see it. Its tiles are one stride wide, and begin at (tile_x, tile_y)."""

    space: FreeSpace
    goals: np.ndarray
    stride: float
    goal_radius: float
    tile_x: float
    tile_y: float
    tiles_per_side: int


def make_rules(space: FreeSpace, goals: np.ndarray, stride: float, goal_radius: float, start: Point) -> Rules:
    """With a tile centred on each point that lies a whole number of strides from `start` along both axes."""
    tile_x, tile_y = (-((stride / 2 - coordinate) % stride) for coordinate in start)
    return Rules(space, goals, stride, goal_radius, tile_x, tile_y, math.ceil(1 / stride + 1e-6) + 1)


@inner
def tile_at(rules: Rules, x: float, y: float) -> int:
    # The small shift keeps rounding from deciding for a point on the border of two tiles.
    column, row = int((x - rules.tile_x) / rules.stride + 1e-6), int((y - rules.tile_y) / rules.stride + 1e-6)
    return min(row, rules.tiles_per_side - 1) * rules.tiles_per_side + min(column, rules.tiles_per_side - 1)
