import os
import shutil
from pathlib import Path

import gymnasium as gym
import pytest
from PIL import Image

import dqnlab
from dqnlab.tasks.resolving import resolve
from support import FIXTURES, QUICK, contents

TINY = "--steps", 200, "--eval-every", 100, "--quiet", "--eval-episodes", 10, "--buffer-size", 50


def test_a_users_file_under_any_name_that_a_run_writes_is_kept(cli, monkeypatch):
    monkeypatch.setattr("dqnlab.viz.figures.image", lambda _: Image.new("RGB", (1, 1)))  # for speed
    Path("line.txt").write_text("S..G")
    dqnlab.train("maze", maze="line.txt", steps=8, out="first", **QUICK)
    train = "train", "maze", "--maze", "line.txt", "--init", "first", "--value-gif", *TINY, "--out"
    assert cli(*train, "whole").code == cli("resume", "whole", "--steps", 300).code == 0
    names = [*os.listdir("whole"), ".notes.part", "seed-0"]
    assert {"explored.png", "init.zip", "model-200.zip", "values.gif", ".lock"} <= set(names)
    for number, name in enumerate(names):
        for kind in ("new", "used"):
            folder = Path(f"{kind}-{number}")
            shutil.copytree("whole", folder) if kind == "used" else folder.mkdir()
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).write_text(mine := "# the user's own\n")
            said = [cli(*train, folder), cli("resume", folder, "--steps", 400, "--quiet"), cli("plot", folder)]
            assert (folder / name).read_text() == mine, (kind, name)
            assert all(one.code == 0 or one.refused() for one in said)
            assert said[0].code == 0 or kind == "used" or os.listdir(folder) == [name], "refused before any work"


def test_a_copy_of_the_settings_beside_the_users_zip_is_no_run(cli):
    Path("mine").mkdir()
    for name in ("config.toml", "model.zip"):
        shutil.copy(FIXTURES / "run-2" / name, "mine")
    before, said = contents("mine"), cli("train", "CartPole-v1", "--out", "mine")
    assert said.refused("would overwrite") and "resume" not in said.err
    assert cli("resume", "mine").refused("holds no run") and contents("mine") == before


@pytest.mark.parametrize("stored", [False, True])
def test_a_model_is_never_replaced_by_a_restart(cli, stored):
    shutil.copytree(FIXTURES / "run-2", "a") if stored else dqnlab.train("CartPole-v1", steps=100, out="a", **QUICK)
    Path("a/checkpoint.npz").unlink()
    before = contents("a")
    assert cli("resume", "a").code == 0 and cli("resume", "a", "--steps", 2000).refused("no checkpoint.npz")
    assert contents("a") == before


def test_going_on_keeps_the_finished_zip_and_the_users_comments():
    shutil.copytree(FIXTURES / "run-2", "a")
    Path("a/config.toml").write_text("# my best so far\n" + Path("a/config.toml").read_text())
    dqnlab.resume("a", steps=800, quiet=True)
    assert Path("a/model-650.zip").read_bytes() == (FIXTURES / "run-2/model.zip").read_bytes()
    assert "# my best so far" in Path("a/config.toml").read_text() and resolve({}, "a/config.toml").steps == 800


def test_saving_to_a_symbolic_link_writes_its_target():
    Path("latest.zip").symlink_to("real.zip")
    dqnlab.DQN("MlpPolicy", gym.make("CartPole-v1")).save("latest.zip")
    assert Path("latest.zip").is_symlink() and dqnlab.load("real.zip")
