"""Mazes written as text: `#` wall, `.` or space free, `S` start, `G` goal."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dqnlab_envs.cells import MOST_CELLS_PER_SIDE, block_maze, check_size, naming_ends
from dqnlab_envs.maze import Maze, MazeError


class Line(NamedTuple):
    """A line of a file, less the indent that all its lines share."""

    number: int
    indent: int
    text: str

    def place(self, column: int) -> str:
        return f"line {self.number}, column {self.indent + column + 1}"


class Mark(NamedTuple):
    row: int
    column: int
    place: str


def written_lines(text: str) -> list[Line]:
    """Those that are not blank."""
    numbered = [(number, line.rstrip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not numbered:
        raise MazeError("the maze is empty")
    indent = min(len(line) - len(line.lstrip()) for _, line in numbered)
    return [Line(number, indent, line[indent:]) for number, line in numbered]


def find_marks(lines: list[Line], letter: str, name: str, several: bool = False) -> list[Mark]:
    marks = [
        Mark(row, found.start(), line.place(found.start()))
        for row, line in enumerate(lines)
        for found in re.finditer(letter, line.text.upper())
    ]
    if not marks:
        raise MazeError(f"the maze has no {name} ({letter}) in lines {lines[0].number} to {lines[-1].number}")
    if len(marks) > 1 and not several:
        places = f"{marks[0].place} and {marks[1].place}"
        raise MazeError(f"the maze has {len(marks)} {name}s ({letter}), as at {places}; it needs exactly one")
    return marks


def parse_grid(text: str) -> Maze:
    lines = written_lines(text)
    for line in lines[: MOST_CELLS_PER_SIDE + 1]:
        if stray := re.search(r"[^#. SGsg]", line.text):
            raise MazeError(f"{line.place(stray.start())}: {stray[0]!r} is not one of '#', '.', ' ', 'S' and 'G'")
    width = max(len(line.text) for line in lines)
    check_size(width, len(lines))
    _check_indents(lines)
    rows = _with_free_rows(lines)
    (start,), (goal,) = find_marks(rows, "S", "start"), find_marks(rows, "G", "goal")
    # Editors strip trailing spaces, so a short row ends in free cells.
    cells = np.frombuffer("".join(row.text.ljust(width) for row in rows).encode(), np.uint8).reshape(-1, width)
    with naming_ends(start.place, goal.place):
        return block_maze(cells != ord("#"), start[:2], [goal[:2]])


def _check_indents(lines: list[Line]) -> None:
    """A space is a free cell too, so refuse leading spaces that could be either."""
    spaced = next((line for line in lines if line.text[0] == " "), None)
    bare = [line.text.lstrip() for line in lines]
    is_crooked_box = all(len(row) == len(bare[0]) and row[0] == row[-1] == "#" for row in bare)
    if spaced and (spaced.indent or is_crooked_box):
        raise MazeError(f"line {spaced.number} is indented unlike the others; if its spaces are free cells, write '.'")


def _with_free_rows(lines: list[Line]) -> list[Line]:
    """A blank line is a row of free cells in a maze with open sides, and nothing in a double-spaced file."""
    gaps = [(above, below) for above, below in pairwise(lines) if below.number > above.number + 1]
    is_double_spaced = len(gaps) == len(lines) - 1
    if not gaps or (is_double_spaced and all(line.text[0] != " " for line in lines)):
        return lines
    has_spaces = any(" " in line.text for line in lines)
    for above, below in gaps:
        if is_double_spaced or not has_spaces or above.text[0] == below.text[0] == "#":
            raise MazeError(f"line {above.number + 1} is blank; remove it, or write a row of free cells with '.'")
    check_size(max(len(line.text) for line in lines), lines[-1].number - lines[0].number + 1)
    written = {line.number: line for line in lines}
    return [written.get(number, Line(number, 0, "")) for number in range(lines[0].number, lines[-1].number + 1)]
