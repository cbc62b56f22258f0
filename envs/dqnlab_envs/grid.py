"""Mazes written as text: `#` wall, `.` or space free, `S` start, `G` goal."""

import re

from dqnlab_envs.maze import Maze, MazeError

MOST_CELLS_PER_SIDE = 301


def parse_grid(text: str) -> Maze:
    lines = [line.rstrip() for line in text.splitlines()]
    written = [number for number, line in enumerate(lines) if line]
    if not written:
        raise MazeError("the maze is empty")
    rows = lines[written[0] : written[-1] + 1]
    width = max(map(len, rows))
    side = max(width, len(rows))
    if side > MOST_CELLS_PER_SIDE:
        raise MazeError(f"the grid is {width} × {len(rows)}; the limit is {MOST_CELLS_PER_SIDE} cells a side")
    free = []
    marks: dict[str, list[tuple[float, float]]] = {"S": [], "G": []}
    for number, row in enumerate(rows):
        if stray := re.search(r"[^#. SGsg]", row):
            place = f"line {written[0] + number + 1}, column {stray.start() + 1}"
            raise MazeError(f"{place}: {stray[0]!r} is not one of '#', '.', ' ', 'S' and 'G'")
        bottom = len(rows) - 1 - number
        # Editors strip trailing spaces, so a short row ends in free cells.
        for run in re.finditer(r"[^#]+", row.ljust(width)):
            free.append([run.start() / side, bottom / side, run.end() / side, (bottom + 1) / side])
        for mark in re.finditer(r"[SG]", row.upper()):
            marks[mark[0]].append(((mark.start() + 0.5) / side, (bottom + 0.5) / side))
    for letter, name in (("S", "start"), ("G", "goal")):
        if not marks[letter]:
            raise MazeError(f"the maze has no {name} ({letter})")
        if len(marks[letter]) > 1:
            raise MazeError(f"the maze has {len(marks[letter])} {name}s ({letter}); it needs exactly one")
    return Maze(marks["S"][0], marks["G"][0], free)
