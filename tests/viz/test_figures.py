import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import dqnlab
from support import FIXTURES, QUICK


def test_runs_on_different_tasks_are_not_compared(cli, maze_run, lander_run):
    assert cli("compare", maze_run.folder, lander_run.folder).refused("cannot be compared")


def test_plot_draws_the_same_pictures_again(cli, maze_run):
    copy = Path(shutil.copytree(maze_run.folder, "a", ignore=shutil.ignore_patterns("*.png", "*.gif")))
    assert cli("plot", "a").code == 0 and Image.open("a/values.gif").n_frames > 2
    for picture in maze_run.folder.glob("*.png"):
        assert np.array_equal(Image.open(picture), Image.open(copy / picture.name))


def test_runs_with_other_arguments_are_not_pooled(cli):
    for name, length in (("all/a", 4), ("all/b", 4), ("all/c", 5)):
        dqnlab.train("Counter-v0", env_kwargs={"length": length}, steps=10, out=name, **QUICK)
    assert {name: len(runs) for name, runs in dqnlab.compare("all").groups.items()} == {
        "all (length=4)": 2,
        "all (length=5)": 1,
    }
    assert "biased" in cli("compare", FIXTURES / "run-2").out
