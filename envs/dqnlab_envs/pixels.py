"""Finding the cells in a picture that was scaled up."""

import numpy as np

from dqnlab_envs.cells import MOST_CELLS_PER_SIDE

_BLURRED = 0.4  # a pixel this near to mid grey may belong to either side of an edge
_PIXEL_ERROR, _CELL_ERROR = 0.75, 0.15  # how far resampling may move a line: the larger of the two


def find_cells(light: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which cells are free, and the pixel columns and rows at which the lines between cells lie."""
    free, seen = light >= 0.5, ~hidden
    edges = _edges(free, seen), _edges(free.T, seen.T)
    # Smoothing rounds corners, which puts weak edges beside the true ones. Drop those, if only grey pixels change.
    for reach in (9, 3) if (blurred := abs(light - 0.5) < _BLURRED).any() else ():
        xs, ys = (_lines(_peaks(rising, reach) | _peaks(falling, reach)) for rising, falling in edges)
        cells = _majority(free, seen, xs, ys)
        changed = (cells.repeat(np.diff(ys), axis=0).repeat(np.diff(xs), axis=1) != free) & seen
        if blurred[changed].all():
            return cells, xs, ys
    xs, ys = (_lines(rising + falling > 0) for rising, falling in edges)
    return _majority(free, seen, xs, ys), xs, ys


def _edges(free: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between each column and the next, how many rows go from wall to floor, and how many the other way."""
    both_seen, left, right = seen[:, :-1] & seen[:, 1:], free[:, :-1], free[:, 1:]
    return ((left < right) & both_seen).sum(axis=0), ((left > right) & both_seen).sum(axis=0)


def _peaks(counts: np.ndarray, reach: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(counts, reach + 1), 2 * reach + 1)[1:-1]
    return (windows.argmax(axis=1) == reach) & (counts > reach / 3)


def _lines(is_edge: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.pad(is_edge, 1, constant_values=True))


def _majority(free: np.ndarray, seen: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    votes = (2 * free.astype(np.int8) - 1) * seen
    return np.add.reduceat(np.add.reduceat(votes, xs[:-1], axis=1, dtype=np.int32), ys[:-1], axis=0) >= 0


def square_cells(xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The same lines counted in equal square cells, or None if they fit no grid within the limit."""
    longest, unit = max(xs[-1], ys[-1]), np.gcd.reduce(np.concatenate([xs, ys]))
    if unit == 1 and min(np.diff(xs).min(), np.diff(ys).min()) > 1:  # perhaps scaled by a fraction
        fewest = max(len(xs), len(ys)) - 1
        for count in range(fewest, min(2 * fewest, longest // 2, MOST_CELLS_PER_SIDE) + 1):
            columns, rows = (_counted(lines, longest / count) for lines in (xs, ys))
            if columns is not None and rows is not None:
                return columns, rows
    return (xs // unit, ys // unit) if longest // unit <= MOST_CELLS_PER_SIDE else None


def _counted(lines: np.ndarray, unit: float) -> np.ndarray | None:
    unit = lines[-1] / max(1, round(lines[-1] / unit))
    counts = np.rint(lines / unit).astype(int)
    fits = abs(counts * unit - lines).max() <= max(_PIXEL_ERROR, _CELL_ERROR * unit)
    return counts if fits and np.diff(counts).all() else None
