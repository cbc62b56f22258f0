import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqnlab_envs import Maze, MazeError, corridor_maze, load_maze, perfect_maze, shortest_path_length
from dqnlab_envs.grid import parse_grid

GRID = "#####\n#S#G#\n#. .#\n#####\n"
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


@pytest.mark.parametrize("clean", [GRID, json.dumps(DATA, indent=1)])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n") + "\n \n\n",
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
        ("{", "not valid JSON"),
        (json.dumps(DATA | {"start": [0.1, 0.5]}), "start .* in a wall"),
        (json.dumps(DATA | {"goal": [float("nan"), 0.1]}), "not finite"),
        (json.dumps(DATA | {"free": [[0, 0, 2, 1]]}), "outside the unit square"),
        (json.dumps(DATA | {"free": DATA["free"] * 50_001}), "limit is 50,000"),
    ],
    ids=range(12),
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
