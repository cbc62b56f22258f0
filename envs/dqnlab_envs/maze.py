"""A maze as data: a start, goals and free rectangles in the unit square, and the length of a step."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dqnlab_envs.dynamics import GOAL_RADIUS, STRIDE
from dqnlab_envs.geometry import TOLERANCE, Point, index_rectangles, is_free, joins
from dqnlab_envs.lattice import count_footholds, fewest_steps
from dqnlab_envs.rules import Rules, make_rules

MOST_RECTANGLES = 50_000
MOST_CROWDED = 1000  # rectangles in one bucket, all of which a step may have to look at
MOST_GOALS = 1000
SHORTEST_STRIDE, LONGEST_STRIDE = 0.002, 0.25
_RADIUS_IN_STRIDES = 0.75  # holds a point of any lattice, and of a lattice through the goal no other
_SHORTEST_STEP_LIMIT = 200
_MARGIN = 0.02  # of wall around a picture, as a share of its longer side

Bounds = tuple[float, float, float, float]


class MazeError(ValueError):
    """A maze, or an option or action for one, that cannot be used."""


class NoWayThrough(MazeError):
    """Readers catch this to name the two ends in their file's own terms."""


class Maze:
    """A checked maze. `goal` is a point or a list of them, and `free` lists [left, bottom, right, top].

    With no `stride` given, it is 0.02 wherever such steps get through, and otherwise as long as fits.
    A maze of square cells gives their width as `cell`, so that its strides can be whole cells.
    """

    def __init__(
        self,
        start: Any,
        goal: Any,
        free: Any,
        *,
        stride: float | None = None,
        goal_radius: float | None = None,
        cell: float | None = None,
    ) -> None:
        self.start = _point(start, "start")
        self._goals = _goals(goal)
        self.goals: tuple[Point, ...] = tuple(map(tuple, self._goals.tolist()))
        self.goal = self.goals[0]
        self.free = _rectangles(free)
        self.space, self._numbers = index_rectangles(self.free)
        self._check_crowding()
        self._check_ends(self.start, self.goals)
        goal_radius = _length(goal_radius, "goal_radius", SHORTEST_STRIDE / 2)
        stride = _length(stride, "stride", SHORTEST_STRIDE)
        self.rules = self._rules(stride, goal_radius) if stride else self._fitting_rules(goal_radius, cell)
        self.stride, self.goal_radius = self.rules.stride, self.rules.goal_radius

    def _check_crowding(self) -> None:
        if len(self.free) > MOST_CROWDED and (loads := np.diff(self.space.first)).max() > MOST_CROWDED:
            x, y = ((index + 0.5) / self.space.side for index in divmod(loads.argmax(), self.space.side))
            raise MazeError(
                f"{loads.max():,} rectangles crowd together near [{x:.2f}, {y:.2f}]; the limit is {MOST_CROWDED:,}"
            )

    def _check_ends(self, start: Point, goals: tuple[Point, ...]) -> None:
        for name, point in (("start", start), *(("goal", goal) for goal in goals)):
            if not is_free(self.space, *point):
                raise MazeError(f"the {name} {list(point)} is in a wall")
        if not self.connects(start, goals[0]):
            raise NoWayThrough(f"there is no way through from the start {list(start)} to the goal {list(goals[0])}")

    def checked_ends(self, start: Any, goal: Any) -> tuple[Point, Point]:
        """Another start and goal for one episode."""
        start, goal = _point(start, "start"), _point(goal, "goal")
        self._check_ends(start, (goal,))
        return start, goal

    def connects(self, start: Point, goal: Point) -> bool:
        """Whether free space joins them. The maze's own `goal` stands for all its goals."""
        goals = self._goals if goal == self.goal else np.array([goal], float)
        return joins(self.space, self._numbers, self.free, start, goals)

    def _rules(self, stride: float, goal_radius: float | None) -> Rules:
        usual_radius = GOAL_RADIUS if stride == STRIDE else round(_RADIUS_IN_STRIDES * stride, 12)
        return make_rules(self.space, self._goals, stride, goal_radius or usual_radius, self.start)

    def _fitting_rules(self, goal_radius: float | None, cell: float | None) -> Rules:
        def attempt(stride: float) -> tuple[Rules, float]:
            rules = self._rules(round(stride, 12), goal_radius)  # positions are rounded to as many places
            return rules, stride * (fewest_steps(rules, self.start, self.goal) or math.inf)

        rules, distance = attempt(STRIDE)
        if distance == math.inf and cell:
            unit = cell / math.ceil(cell / STRIDE)
            rules, distance = attempt(unit)
            for cells in range(int(STRIDE / unit), 1, -1):
                longer, its_distance = attempt(cells * unit)
                if its_distance <= distance + unit / 2:  # it steps past no short cut
                    return longer
        for parts in range(2, round(STRIDE / SHORTEST_STRIDE) + 1):
            if distance == math.inf:
                rules, distance = attempt(STRIDE / parts)
        if distance == math.inf:
            raise MazeError(f"the way to the goal is too narrow even for steps of {SHORTEST_STRIDE}, the limit")
        return rules

    @cached_property
    def step_limit(self) -> int:
        """Enough steps to stand once on every free point of the stride's lattice."""
        return max(_SHORTEST_STEP_LIMIT, count_footholds(self.space, self.stride, *self.start))

    @cached_property
    def bounds(self) -> Bounds:
        """Left, bottom, right and top of what a picture should show: the free space, and some wall around it."""
        low, high = self.free[:, :2].min(axis=0), self.free[:, 2:].max(axis=0)
        margin = _MARGIN * (high - low).max()
        left, bottom, right, top = np.concatenate([low - margin, high + margin]).tolist()
        return left, bottom, right, top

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
        lengths = {name: fields.get(name) for name in ("stride", "goal_radius")}
        return cls(fields["start"], fields["goal"], fields["free"], **lengths)

    def to_dict(self) -> dict[str, Any]:
        """Stored studies compare these, so the stride and radius appear only where `from_dict` needs them."""
        goal = list(self.goal) if len(self.goals) == 1 else self._goals.tolist()
        fields = {"start": list(self.start), "goal": goal, "free": self.free.tolist()}
        if (self.stride, self.goal_radius) == (STRIDE, GOAL_RADIUS) and fewest_steps(self.rules, self.start, self.goal):
            return fields
        return fields | {"stride": self.stride, "goal_radius": self.goal_radius}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Maze) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.start, self.goal))

    def __repr__(self) -> str:
        return f"Maze(start={self.start}, goal={self.goal}, {len(self.free)} rectangles)"


def _point(value: Any, name: str) -> Point:
    x, y = _coordinates(value, name, "[x, y]", (1,), 2).tolist()
    return x, y


def _goals(value: Any) -> np.ndarray:
    goals = _coordinates(value, "goal", "[x, y], or a list of such points", (1, 2), 2).reshape(-1, 2)
    if len(goals) > MOST_GOALS:
        raise MazeError(f"the maze has {len(goals):,} goals; the limit is {MOST_GOALS:,}")
    return goals


def _rectangles(value: Any) -> np.ndarray:
    free = _coordinates(value, "free", "a list of [left, bottom, right, top]", (2,), 4)
    if len(free) > MOST_RECTANGLES:
        raise MazeError(f"the maze has {len(free):,} rectangles; the limit is {MOST_RECTANGLES:,}")
    flat = (free[:, :2] >= free[:, 2:]).any(axis=1)
    if flat.any():
        raise MazeError(f"rectangle {free[flat][0].tolist()} needs left < right and bottom < top")
    return free


def _length(value: Any, name: str, least: float) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, int | float | np.floating) and least <= value <= LONGEST_STRIDE):
        raise MazeError(f'"{name}" must be a number from {least} to {LONGEST_STRIDE}, not {value!r}')
    return float(value)


def _coordinates(value: Any, name: str, form: str, dimensions: tuple[int, ...], width: int) -> np.ndarray:
    try:
        numbers = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise MazeError(f'"{name}" must be {form}') from None
    if numbers.ndim not in dimensions or numbers.shape[-1] != width or numbers.size == 0:
        raise MazeError(f'"{name}" must be {form}')
    if not np.isfinite(numbers).all():
        raise MazeError(f'"{name}" holds a number that is not finite')
    if numbers.min() < -TOLERANCE or numbers.max() > 1 + TOLERANCE:
        raise MazeError(f'"{name}" reaches outside the unit square')
    return numbers.clip(0, 1)
