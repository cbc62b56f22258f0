"""A maze as data: a start, a goal and free rectangles in the unit square."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dqnlab_envs.dynamics import count_footholds
from dqnlab_envs.geometry import TOLERANCE, index_rectangles, is_free, joins

MOST_RECTANGLES = 50_000
_SHORTEST_STEP_LIMIT = 200


class MazeError(ValueError):
    """A maze, or an option or action for one, that cannot be used."""


class Maze:
    """A checked maze. `free` lists rectangles as [left, bottom, right, top]."""

    def __init__(self, start: Any, goal: Any, free: Any) -> None:
        self.start: tuple[float, float] = tuple(_coordinates(start, "start", "[x, y]", 1, 2).tolist())
        self.goal: tuple[float, float] = tuple(_coordinates(goal, "goal", "[x, y]", 1, 2).tolist())
        self.free = _coordinates(free, "free", "a list of [left, bottom, right, top]", 2, 4)
        if len(self.free) > MOST_RECTANGLES:
            raise MazeError(f"the maze has {len(self.free):,} rectangles; the limit is {MOST_RECTANGLES:,}")
        flat = (self.free[:, :2] >= self.free[:, 2:]).any(axis=1)
        if flat.any():
            raise MazeError(f"rectangle {self.free[flat][0].tolist()} needs left < right and bottom < top")
        self.space = index_rectangles(self.free)
        for name, point in (("start", self.start), ("goal", self.goal)):
            if not is_free(self.space, *point):
                raise MazeError(f"the {name} {list(point)} is in a wall")
        if not self.connects(self.start, self.goal):
            raise MazeError("there is no way through from the start to the goal")

    def connects(self, start: tuple[float, float], goal: tuple[float, float]) -> bool:
        return joins(self.free, np.arange(len(self.free)), start, goal)

    @cached_property
    def step_limit(self) -> int:
        """Enough steps to stand once on every free point of the stride's lattice."""
        return max(_SHORTEST_STEP_LIMIT, count_footholds(self.space, *self.start))

    def random_point(self, rng: np.random.Generator) -> tuple[float, float]:
        corners, sizes = self.free[:, :2], self.free[:, 2:] - self.free[:, :2]
        areas = sizes.prod(axis=1).cumsum()
        chosen = areas.searchsorted(rng.random() * areas[-1])
        x, y = (corners[chosen] + rng.random(2) * sizes[chosen]).round(12).tolist()
        return x, y

    @classmethod
    def from_dict(cls, fields: Any) -> "Maze":
        if not isinstance(fields, Mapping):
            raise MazeError('a maze is an object with "start", "goal" and "free"')
        for name in ("start", "goal", "free"):
            if name not in fields:
                raise MazeError(f'the maze has no "{name}"')
        return cls(fields["start"], fields["goal"], fields["free"])

    def to_dict(self) -> dict[str, Any]:
        return {"start": list(self.start), "goal": list(self.goal), "free": self.free.tolist()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Maze) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.start, self.goal))

    def __repr__(self) -> str:
        return f"Maze(start={self.start}, goal={self.goal}, {len(self.free)} rectangles)"


def _coordinates(value: Any, name: str, form: str, dimensions: int, width: int) -> np.ndarray:
    try:
        numbers = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise MazeError(f'"{name}" must be {form}') from None
    if numbers.ndim != dimensions or numbers.shape[-1] != width or numbers.size == 0:
        raise MazeError(f'"{name}" must be {form}')
    if not np.isfinite(numbers).all():
        raise MazeError(f'"{name}" holds a number that is not finite')
    if numbers.min() < -TOLERANCE or numbers.max() > 1 + TOLERANCE:
        raise MazeError(f'"{name}" reaches outside the unit square')
    return numbers.clip(0, 1)
