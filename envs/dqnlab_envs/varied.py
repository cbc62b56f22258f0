"""Seeded mazes of many kinds, for an agent that must find its way in any of them."""

from collections.abc import Callable
from random import Random

import numpy as np

from dqnlab_envs.cells import Cell, block_maze, thin_walled_maze
from dqnlab_envs.generators import corridor_maze
from dqnlab_envs.maze import Maze, NoWayThrough

_WAYS = ((0, 2), (-2, 0), (0, -2), (2, 0))
_CORRIDOR_SHARE = 0.6  # of episodes; they are so short that they take far fewer of the steps


class _Draw(Random):
    """Built on `random` alone, whose sequence Python keeps stable."""

    def whole(self, least: int, most: int) -> int:
        return least + int(self.random() * (most - least + 1))

    def oblong(self, least: int, most: int) -> tuple[int, int]:
        """A height and a width that differ by one or two."""
        longer = self.whole(least, most)
        shorter = longer - self.whole(1, 2)
        return (longer, shorter) if self.random() < 0.5 else (shorter, longer)


def _carve(draw: _Draw, height: int, width: int, loops: float, solid: frozenset[Cell] = frozenset()) -> np.ndarray:
    """A grid whose rooms lie at odd rows and columns, joined as a tree, with 2 × `loops` more doors for each room.

    A wall is 0 and a door 1. Rooms are numbered in the order in which they were reached from the top left.
    """
    free = np.zeros((2 * height + 1, 2 * width + 1), int)
    unseen = {(row, column) for row in range(1, 2 * height, 2) for column in range(1, 2 * width, 2)} - solid
    branching, straightness = 0.5 * draw.random() ** 3, 0.8 * draw.random()
    growing, heading = [(1, 1)], (0, 2)
    unseen.remove((1, 1))
    free[1, 1] = 1
    while growing:
        index = draw.whole(0, len(growing) - 1) if draw.random() < branching else -1
        row, column = growing[index]
        ways = [(r, c) for r, c in _WAYS if (row + r, column + c) in unseen]
        if not ways:
            growing.pop(index)
            continue
        if heading not in ways or draw.random() > straightness:
            heading = ways[draw.whole(0, len(ways) - 1)]
        free[row + heading[0] // 2, column + heading[1] // 2] = True
        growing.append((row + heading[0], column + heading[1]))
        unseen.remove(growing[-1])
        free[growing[-1]] = height * width - len(unseen)
    for _ in range(round(loops * height * width)):
        free[2 * draw.whole(1, height - 1), 2 * draw.whole(0, width - 1) + 1] = True
        free[2 * draw.whole(0, height - 1) + 1, 2 * draw.whole(1, width - 1)] = True
    return free


def _with_far_ends(draw: _Draw, free: np.ndarray) -> Maze:
    places = np.argwhere(free)
    start = places[draw.whole(0, len(places) - 1)]
    distances = abs(places - start).sum(axis=1)
    far = places[distances >= distances.max() / 2]
    return block_maze(free, tuple(start), [tuple(far[draw.whole(0, len(far) - 1)])])


def _perfect(draw: _Draw) -> Maze:
    return _with_far_ends(draw, _carve(draw, *draw.oblong(4, 13), loops=0) > 0)


def _braided(draw: _Draw) -> Maze:
    return _with_far_ends(draw, _carve(draw, *draw.oblong(4, 20), loops=0.2 * draw.random()) > 0)


def _contest(draw: _Draw) -> Maze:
    """Thin walls, a start in a corner, and a room of four goal cells with one door in the middle."""
    side = (12, 16, 16, 16, 16, 20)[draw.whole(0, 5)]
    room = frozenset((row, column) for row in (side - 1, side + 1) for column in (side - 1, side + 1))
    order = _carve(draw, side, side, 0.3 * draw.random() ** 3, room)
    free = order > 0
    free[side - 2 : side + 3, side - 2 : side + 3] = False
    free[side - 1 : side + 2, side - 1 : side + 2] = True
    # The door is on the side that was carved last, which tends to be the furthest from the start.
    doors = [(row, column, r, c) for row, column in sorted(room) for r, c in _WAYS]
    row, column, r, c = max(doors, key=lambda door: order[door[0] + door[2], door[1] + door[3]])
    free[row + r // 2, column + c // 2] = True
    turns = draw.whole(0, 3)
    free, start = np.rot90(free, turns), ((0, 0), (side - 1, 0), (side - 1, side - 1), (0, side - 1))[turns]
    goals = sorted((row // 2, column // 2) for row, column in room)
    return thin_walled_maze(free[1::2, 2:-1:2], free[2:-1:2, 1::2], start, goals)


def _rooms(draw: _Draw) -> Maze:
    """A small maze whose cells are widened into rooms, with a door where each passage was."""
    height, width = draw.oblong(4, 5)
    plan, size = _carve(draw, height, width, 0.2 * draw.random()), draw.whole(2, 5)
    pitch = size + 1
    free = np.ones((pitch * height + 1, pitch * width + 1), bool)
    free[::pitch] = free[:, ::pitch] = False
    for row, column in np.argwhere(plan[::2, 1::2]):
        free[pitch * row, pitch * column + draw.whole(1, size)] = True
    for row, column in np.argwhere(plan[1::2, ::2]):
        free[pitch * row + draw.whole(1, size), pitch * column] = True
    return _with_far_ends(draw, free)


def _traps(draw: _Draw) -> Maze:
    """An open floor with walls bent into cups and corners."""
    height, width = draw.oblong(7, 16)
    free = np.ones((height, width), bool)
    for _ in range(draw.whole(1, max(height, width) // 3)):
        cup = np.ones((draw.whole(3, height - 1), draw.whole(3, width - 1)), bool)
        for turns in range(first := draw.whole(0, 3), first + draw.whole(1, 3)):
            np.rot90(cup, turns)[0] = False
        top, left = draw.whole(0, height - len(cup)), draw.whole(0, width - cup.shape[1])
        free[top : top + len(cup), left : left + cup.shape[1]] &= cup
    return _with_far_ends(draw, np.pad(free, 1))


def _spiral(draw: _Draw) -> Maze:
    """Rings inside rings, each with one door, and most with a wall beside it that forces a whole turn."""
    height, width = (2 * half + 1 for half in draw.oblong(5, 10))
    free = np.zeros((height, width), bool)
    rings = range(1, min(height, width) // 2 + 1, 2)
    for depth in rings:
        free[depth:-depth, depth:-depth] = True
        free[depth + 1 : -depth - 1, depth + 1 : -depth - 1] = False
    for depth in rings[:-1]:
        side = np.rot90(free, draw.whole(0, 3))
        door = draw.whole(depth + 2, side.shape[1] - depth - 3)
        side[depth + 1, door] = True
        side[depth, door + 2 * draw.whole(0, 1) - 1] = draw.random() < 0.2
    outside, inside = (1, 1), (rings[-1], rings[-1])
    start, goal = (outside, inside) if draw.random() < 0.7 else (inside, outside)
    return block_maze(free, start, [goal])


_BUILDERS: dict[str, Callable[[_Draw], Maze]] = {
    "perfect": _perfect,
    "braided": _braided,
    "contest": _contest,
    "rooms": _rooms,
    "traps": _traps,
    "spiral": _spiral,
}
_MIX = (*_BUILDERS, "contest", "contest")
KINDS = ("corridor", *_BUILDERS, "mixed")


def varied_maze(kind: str, seed: int) -> Maze:
    """A maze of one of the `KINDS`. "mixed" draws the kind too."""
    draw = _Draw(f"{kind} {seed}")
    if kind == "mixed":
        return varied_maze("corridor" if draw.random() < _CORRIDOR_SHARE else _MIX[draw.whole(0, len(_MIX) - 1)], seed)
    if kind == "corridor":
        return corridor_maze(seed)
    while True:
        try:
            return _BUILDERS[kind](draw)
        except NoWayThrough:
            continue
