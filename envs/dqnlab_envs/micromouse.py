"""Micromouse contest files: rows of posts and `---` walls, between rows of cells and `|` walls."""

import re

import numpy as np

from dqnlab_envs.cells import MOST_CELLS_PER_SIDE, check_size, naming_ends, thin_walled_maze
from dqnlab_envs.grid import Line, find_marks, written_lines
from dqnlab_envs.maze import Maze, MazeError

_POSTS = "oO+"
_WALL = re.compile(rf"[{_POSTS}]-+[{_POSTS}]")
MOST_CELLS = MOST_CELLS_PER_SIDE // 2  # as many as in a grid whose walls are cells


def is_micromouse(text: str) -> bool:
    return bool(_WALL.search(text))


def parse_micromouse(text: str) -> Maze:
    lines = written_lines(text)
    if not (first_wall := _WALL.match(lines[0].text)):
        raise MazeError(f"{lines[0].place(0)}: a micromouse maze begins with its top wall, o---o---o")
    pitch = first_wall.end() - 1
    lengths = [len(line.text) for line in lines]
    width = max(1, (int(np.median(lengths)) - 1) // pitch)  # one broken row must not be taken for the rule
    check_size(width, len(lines) // 2, MOST_CELLS)
    rows = [(_cell_row if number % 2 else _wall_row)(line, pitch, width) for number, line in enumerate(lines)]
    if len(lines) % 2 == 0 or len(lines) == 1:
        raise MazeError(f"the maze ends at line {lines[-1].number}, with no bottom wall")
    for line, is_open in ((lines[0], rows[0]), (lines[-1], rows[-1])):
        if any(is_open):
            raise MazeError(f"{line.place(is_open.index(True) * pitch + 1)}: the outer wall has a gap")
    cell_lines = lines[1::2]
    (start,), goals = find_marks(cell_lines, "S", "start"), find_marks(cell_lines, "G", "goal", several=True)
    across, down = np.array(rows[1::2])[:, 1:-1], np.array(rows[::2])[1:-1]
    cells = [(mark.row, mark.column // pitch) for mark in (start, *goals)]
    with naming_ends(start.place, goals[0].place):
        return thin_walled_maze(across, down, cells[0], cells[1:])


def _wall_row(line: Line, pitch: int, width: int) -> list[bool]:
    """Whether the way is open between each post and the next."""
    text, wall = line.text, "-" * (pitch - 1)
    for column in range(0, width * pitch + 1, pitch):
        _expect(line, column, _POSTS, "a post, 'o'")
        between = text[column + 1 : column + pitch]
        if column < width * pitch and len(between) == len(wall) and between not in (wall, " " * len(wall)):
            raise MazeError(f"{line.place(column + 1)}: a wall is {wall!r} or blank, not {between!r}")
    _expect_end(line, width * pitch + 1)
    return [char == " " for char in text[1::pitch]]


def _cell_row(line: Line, pitch: int, width: int) -> list[bool]:
    """Whether the way is open at each cell's left, and at the last one's right."""
    for column in range(width * pitch + 1):
        if column in (0, width * pitch):
            _expect(line, column, "|", "the outer wall, '|'")
        elif column % pitch:
            _expect(line, column, " SGsg", "a space, 'S' or 'G'")
        else:
            _expect(line, column, "| ", "'|' or a space")
    _expect_end(line, width * pitch + 1)
    return [char == " " for char in line.text[::pitch]]


def _expect(line: Line, column: int, allowed: str, what: str) -> None:
    if column >= len(line.text):
        raise MazeError(f"{line.place(len(line.text))}: the row ends too soon")
    if line.text[column] not in allowed:
        raise MazeError(f"{line.place(column)}: expected {what}, not {line.text[column]!r}")


def _expect_end(line: Line, length: int) -> None:
    if len(line.text) > length:
        raise MazeError(f"{line.place(length)}: the row is longer than the others")
