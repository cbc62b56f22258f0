import json
import shutil
from pathlib import Path

import numpy as np
import pygame
import pytest
from PIL import Image

import dqnlab
from dqnlab import intervals
from dqnlab_envs.drawing import Window
from support import QUICK, QUICK_FLAGS, final_tensors


def test_seeds_in_parallel_equal_single_runs_and_compare(cli, maze_run):
    said = cli("train", "maze", "--maze", 3, "--seeds", 3, "--out", "group", *QUICK_FLAGS)
    assert "3 of 3 seeds solved" in said.out
    alone = dqnlab.train("maze", maze=3, seed=2, **QUICK)
    assert final_tensors("group/seed-2") == final_tensors(alone.folder) != final_tensors("group/seed-1")
    table = cli("compare", "a|$b$=group", maze_run.folder).out
    assert r"a\|$b$" in table and "3 of 3" in table and "1 of 1" in table and Image.open("compare.png").width > 1000


def test_runs_on_different_tasks_are_not_compared(cli, maze_run, lander_run):
    assert cli("compare", maze_run.folder, lander_run.folder).refused("cannot be compared")


def test_intervals():
    assert intervals.mean([1, 2, 3]) == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=1e-3)
    middle = intervals.interquartile_mean([-100, 1, 2, 3, 4, 5, 6, 1000])
    assert middle.low < middle.value == 3.5 < middle.high


def test_eval_as_json_on_another_maze(cli):
    Path("line.txt").write_text("S....G")
    scored = json.loads(cli("eval", "navigator", "--maze", "line.txt", "--json", "--episodes", 2).out)
    assert (scored["success_rate"], scored["shortest_path"]) == (1, 41)
    assert scored["path_ratio"] == scored["path_length"] / 41


def test_plot_draws_the_same_pictures_again(cli, maze_run):
    copy = Path(shutil.copytree(maze_run.folder, "a", ignore=shutil.ignore_patterns("*.png", "*.gif")))
    assert cli("plot", "a").code == 0 and Image.open("a/values.gif").n_frames > 2
    for picture in maze_run.folder.glob("*.png"):
        assert np.array_equal(Image.open(picture), Image.open(copy / picture.name))


@pytest.mark.parametrize("name", ["maze", "lander"])
def test_watch_with_no_screen_writes_a_gif(cli, name):
    assert f"Wrote {name}.gif" in cli("watch", name).out
    assert Image.open(f"{name}.gif").n_frames > 30


def test_watch_and_play_in_a_window(cli, monkeypatch):
    assert cli("play").refused("no screen")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Path("line.txt").write_text("S..G................")
    assert ", solved" in cli("watch", "navigator", "--maze", "line.txt").out and not list(Path().glob("*.gif"))
    wait = Window.wait

    def holding_right(window):
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_RIGHT))
        wait(window)

    monkeypatch.setattr(Window, "wait", holding_right)
    assert "in 7 steps, solved" in cli("play", "maze", "--maze", "line.txt", "--episodes", 1).out
