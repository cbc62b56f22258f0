import json
import textwrap
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqnlab_envs import ContinuousMaze, Maze, MazeError, corridor_maze, load_maze, perfect_maze, shortest_path_length
from dqnlab_envs.grid import parse_grid
from dqnlab_envs.micromouse import parse_micromouse

GRID = "#####\n#S#G#\n#. .#\n#####\n"
CONTEST = """\
o---o---o---o
|           |
o   o---o   o
|   | G | G |
o   o   o   o
| S |       |
o---o---o---o
"""
DATA = {"start": [0.1, 0.1], "goal": [0.9, 0.1], "free": [[0, 0, 1, 0.2]]}


def loaded(text, name="maze"):
    Path(name).write_bytes(text.encode())
    return load_maze(name)


@given(st.integers(0, 10**12))
def test_corridors_follow_their_description_and_can_be_solved(seed):
    maze = corridor_maze(seed)
    left, bottom, right, top = maze.free.T
    assert (left[0], right[-1], maze.start[0], maze.goal[0]) == (0.02, 0.98, 0.05, 0.95)
    assert (abs(right - left - 0.065) < 0.035001).all() and (abs(top - bottom - 0.225) < 0.175001).all()
    assert min(min(top[i : i + 2]) - max(bottom[i : i + 2]) for i in range(len(top) - 1)) > 0.049999
    assert 44 <= shortest_path_length(maze) < maze.step_limit


@given(st.integers(2, 12), st.integers(0, 10**6))
def test_perfect_mazes_can_be_solved(half, seed):
    maze = perfect_maze(2 * half + 1, seed)
    assert shortest_path_length(maze) < maze.step_limit


def test_shortest_paths_match_the_reference(shared):
    reference = json.loads((shared / "mazes/shortest.json").read_text())
    assert {name: shortest_path_length(load_maze(shared / "mazes" / name)) for name in reference} == reference


@pytest.mark.parametrize("clean", [GRID, CONTEST, json.dumps(DATA, indent=1)])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n") + "\n \n\n",
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: textwrap.indent(text, "    "),
        lambda text: textwrap.indent(text, "\t"),
        str.lower,
        str.rstrip,
    ],
)
def test_files_as_people_save_them(clean, saved):
    assert loaded(saved(clean), "mon dédale.txt") == loaded(clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("#.G#", "no start"),
        ("SG.G", "2 goals"),
        ("S#G", "no way through"),
        ("S#\n#G", "no way through"),
        ("S.\n?G", "line 2, column 1"),
        ("S" + "." * 400 + "G", "limit is 301"),
        (GRID.replace("G#\n", "G#\n\n"), "line 3 is blank"),
        (GRID.replace("#S", "  #S"), "line 2 is indented"),
        (" S#G\n  # \n ...", "line 2 is indented"),
        ("\n#S#G#", r"start .line 2, column 2. to the goal .line 2, column 4"),
        (CONTEST.replace("S", " "), "no start"),
        (CONTEST.replace("G", " "), "no goal"),
        (CONTEST.replace("o   o   o   o", "o---o   o   o"), "no way through from the start .line 6, column 3"),
        (CONTEST.replace("o   o---o   o", "o   o-- o   o"), "line 3, column 6: a wall is"),
        (CONTEST.replace("o   o---o   o", "o   o--o   o"), "line 3, column 6"),
        (CONTEST.replace("o   o---o   o", "o   o---o"), "line 3, column 10: the row ends"),
        (CONTEST.replace("o   o---o   o\n", ""), "line 3, column 1: expected a post"),
        (CONTEST.replace("| S |  ", "| S  | "), "line 6, column 6"),
        (CONTEST.replace("G |\n", "G |   |\n"), "line 4, column 14"),
        (CONTEST[:-14], "line 6, with no bottom wall"),
        ("Final\n" + CONTEST, "line 1, column 1"),
        ("o---" * 151 + "o", "limit is 150"),
        (json.dumps(DATA | {"stride": 0}), '"stride" must be a number'),
        (json.dumps(DATA | {"free": DATA["free"] * 50_000}), "crowd together near .* limit is 1,000"),
        (json.dumps(DATA | {"free": [[0, 0, 0.2, 1], [0, 0.5003, 1, 0.5004], [0.8, 0, 1, 1]]}), "too narrow"),
        ("{", "not valid JSON"),
        (json.dumps(DATA | {"start": [0.1, 0.5]}), "start .* in a wall"),
        (json.dumps(DATA | {"goal": [float("nan"), 0.1]}), "not finite"),
        (json.dumps(DATA | {"free": [[0, 0, 2, 1]]}), "outside the unit square"),
        (json.dumps(DATA | {"free": DATA["free"] * 50_001}), "limit is 50,000"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_mazes_are_refused_with_the_cause(text, cause):
    with pytest.raises(MazeError, match=cause):
        loaded(text)


@given(st.text("#. SGsg\n\r\té", max_size=30))
def test_any_text_is_a_maze_or_a_maze_error(text):
    with suppress(MazeError):
        maze = parse_grid(text)
        assert Maze.from_dict(json.loads(json.dumps(maze.to_dict()))) == maze


@given(st.sampled_from(list(DATA)), st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists))
def test_any_json_is_a_maze_or_a_maze_error(key, value):
    with suppress(MazeError):
        assert Maze.from_dict(DATA | {key: value}).to_dict()[key] == value


@given(st.lists(st.booleans(), min_size=14, max_size=14))
def test_a_grid_is_accepted_exactly_when_its_cells_connect(walls):
    cells = "S" + "".join("#" if wall else "." for wall in walls) + "G"
    reached = {0}
    for _ in cells:
        reached |= {
            j for i in reached for j in range(16) if cells[j] != "#" and abs(i // 4 - j // 4) + abs(i % 4 - j % 4) == 1
        }
    accepted = False
    with suppress(MazeError):
        accepted = bool(parse_grid("\n".join(cells[i : i + 4] for i in range(0, 16, 4))))
    assert accepted == (15 in reached)


def test_blank_rows_of_an_open_maze_are_free_cells():
    assert loaded("S #G\n  #\n\n  #") == loaded("S.#G\n..#.\n....\n..#.")


def test_a_contest_maze_has_even_cells_thin_walls_and_several_goals():
    maze = loaded(CONTEST)
    assert np.allclose([maze.start, *maze.goals], np.array([[1, 1], [3, 3], [5, 3]]) / 6)
    env = ContinuousMaze(maze, observation="sensors", rays=4)
    assert env.reset()[0][-4:] == pytest.approx([0.15, 0.5, 0.15, 0.15])
    assert shortest_path_length(maze) == 26 + 33 + 8  # up past the wall's end, across, and down to the right goal
    assert Maze.from_dict(json.loads(json.dumps(maze.to_dict()))).goals == maze.goals
    assert loaded(CONTEST.replace("o", "+")) == maze


@given(st.integers(0, len(CONTEST) - 1), st.sampled_from(["", *"o-| SG\n", "  "]))
def test_any_damage_to_a_contest_file_is_a_maze_or_a_maze_error(place, text):
    with suppress(MazeError):
        assert shortest_path_length(parse_micromouse(CONTEST[:place] + text + CONTEST[place + 1 :]))


def test_real_contest_files_have_their_walls_where_the_text_does(shared):
    paths = sorted((shared / "mazes").glob("contest*/*.txt"))
    assert len(paths) == 64
    for path in paths:
        maze, lines = load_maze(path), path.read_text().splitlines()
        y, x = np.indices((len(lines), len(lines))).reshape(2, -1, 1) / (len(lines) - 1)
        left, bottom, right, top = maze.free.T
        free = ((left <= x) & (x <= right) & (bottom <= 1 - y) & (1 - y <= top)).any(axis=1)
        assert free.tolist() == [char in " SG" for line in lines for char in line[::2]], path
        assert shortest_path_length(maze) < maze.step_limit and maze.stride == 0.02
    with pytest.raises(MazeError, match=r"no way through from the start .line 32, column 3"):
        load_maze(shared / "mazes/no-way-through.txt")


@pytest.mark.parametrize(("size", "cells"), [(71, 1), (101, 2), (301, 2)])
def test_fine_grids_step_by_whole_cells(size, cells):
    maze = perfect_maze(size, 1)
    assert (maze.stride, maze.goal_radius) == pytest.approx((cells / size, 0.75 * cells / size))
    assert size * (1 - 4 / size) * 2 / cells <= shortest_path_length(maze) < maze.step_limit
    again = Maze.from_dict(json.loads(json.dumps(maze.to_dict())))
    assert again == maze and again.rules[2:] == maze.rules[2:]


def test_a_longer_stride_is_not_taken_past_a_short_cut():
    rows = [list("#" * 101) for _ in range(101)]
    for i in range(1, 100):
        rows[i][1] = rows[i][99] = rows[99][i] = rows[2][i] = "."  # row 2 lies between strides of two cells
    rows[1][1], rows[1][99] = "SG"
    for i in range(3, 99, 2):
        rows[i][1:3] = "#." if i % 4 == 1 else ".."
    assert shortest_path_length(parse_grid("\n".join(map("".join, rows)))) <= 100


def test_a_narrow_gap_gets_a_shorter_stride_unless_one_is_given():
    data = DATA | {"free": [[0, 0, 0.2, 1], [0, 0.505, 1, 0.515], [0.8, 0, 1, 1]]}
    assert load_maze(data).stride == 0.01
    kept = load_maze(data | {"stride": 0.02})
    assert shortest_path_length(kept) is None and load_maze(kept.to_dict()).stride == 0.02


def test_the_usual_stride_is_not_written_out():
    assert load_maze(DATA).to_dict() == DATA and list(perfect_maze(49, 0).to_dict()) == list(DATA)


def test_very_many_overlapping_rectangles():
    corners = np.random.default_rng(0).uniform(0, 0.98, (49_998, 2))
    free = [*np.hstack([corners, corners + 0.02]), [0, 0, 0.1, 0.1], [0.9, 0.9, 1, 1]]
    assert shortest_path_length(Maze((0.05, 0.05), (0.95, 0.95), free)) == 88
