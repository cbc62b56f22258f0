"""From rows and columns of cells to a Maze. Row 0 is the top, and the longer side spans the unit square."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dqnlab_envs.dynamics import GOAL_RADIUS
from dqnlab_envs.geometry import Point
from dqnlab_envs.maze import Maze, MazeError, NoWayThrough

MOST_CELLS_PER_SIDE = 301
THIN_WALL = 0.1  # of a cell's width

Cell = tuple[int, int]  # row, column


def check_size(width: int, height: int, most: int = MOST_CELLS_PER_SIDE) -> None:
    if max(width, height) > most:
        raise MazeError(f"the grid is {width} × {height}; the limit is {most} cells a side")


@contextmanager
def naming_ends(start: str, goal: str) -> Iterator[None]:
    try:
        yield
    except NoWayThrough:
        raise MazeError(f"there is no way through from the start ({start}) to the goal ({goal})") from None


def runs(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each unbroken run of true cells along a row: the row, its first column, and the column after its last."""
    padded = np.zeros((len(cells), cells.shape[1] + 2), bool)
    padded[:, 1:-1] = cells
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    return rows[::2], columns[::2], columns[1::2]


def rectangles(free: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """One for each run of free cells, where the lines between cells lie at `xs` and, from the top, at `ys`."""
    rows, first, after = runs(free)
    return np.stack([xs[first], ys[rows + 1], xs[after], ys[rows]], axis=1)


def _centre(cell: Cell, height: int, side: int) -> Point:
    return (cell[1] + 0.5) / side, (height - 0.5 - cell[0]) / side


def block_maze(free: np.ndarray, start: Cell, goals: Sequence[Cell]) -> Maze:
    """A maze whose walls are whole cells."""
    (height, width), side = free.shape, max(free.shape)
    boxes = rectangles(free, np.arange(width + 1) / side, np.arange(height, -1, -1) / side)
    return Maze(_centre(start, height, side), [_centre(goal, height, side) for goal in goals], boxes, cell=1 / side)


def thin_walled_maze(across: np.ndarray, down: np.ndarray, start: Cell, goals: Sequence[Cell]) -> Maze:
    """A maze with thin walls between its cells, and a post at each corner.

    `across[r, c]` says whether the way is open from cell (r, c) to its right, and `down[r, c]` to the cell below.
    """
    height, width = len(across), down.shape[1]
    side = max(height, width)

    def passages(is_open: np.ndarray) -> np.ndarray:
        """Rows and columns that bound each straight passage along a row, a lone cell included."""
        rows, first = np.nonzero(np.insert(~is_open, 0, True, axis=1))
        last = np.nonzero(np.insert(~is_open, is_open.shape[1], True, axis=1))[1]
        return np.stack([first, rows, last + 1, rows + 1], axis=1)

    upright = passages(down.T)[:, [1, 0, 3, 2]]
    left, top, right, bottom = np.concatenate([passages(across), upright[upright[:, 3] - upright[:, 1] > 1]]).T
    inset = THIN_WALL / 2 * np.array([1, 1, -1, -1])
    boxes = (np.stack([left, height - bottom, right, height - top], axis=1) + inset) / side
    centres = [_centre(goal, height, side) for goal in goals]
    radius = min(GOAL_RADIUS, 0.5 / side)  # so that the agent arrives inside a goal cell
    return Maze(_centre(start, height, side), centres, boxes, goal_radius=radius, cell=1 / side)
