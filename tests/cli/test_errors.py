import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import FIXTURES


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("maze --gama 0.9", "did you mean '--gamma'"),
        ("maze --gamma 1.5", "at most 1"),
        ("maze --steps 0.5", "whole number"),
        ("maze --learning-rate nan", "finite"),
        ("maze --preset clasic", "did you mean 'classic'"),
        ("maze --buffer-size 1e13", "cannot fit in memory"),
        ("maze --maze missing.txt", "missing.txt"),
        ("maze --env-kwargs reward=dense", "reward must be one of"),
        ("maze --config missing.toml", "missing.toml"),
        ("CartPole-v1 --tabular", "needs a Discrete observation"),
        ("lander --maze 3", "setting for the maze"),
        ("CartPole-v1 --mirror", "mirror is for"),
        ("CartPol-v1", "CartPole"),
        ("nowhere:Env-v0", "nowhere"),
        ("Pendulum-v1", "DiscretizeAction"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, words, cause):
    assert cli("train", *words.split()).refused(cause) and not os.listdir()


@pytest.mark.parametrize("what", ["reward", "observation"])
def test_nan_from_an_environment(cli, what):
    assert cli("train", "Counter-v0", "--quiet", "--env-kwargs", f"spoil={what}").refused("the environment gave", what)


def test_a_folder_that_cannot_be_made(cli):
    Path("file").write_text("mine")
    assert cli("train", "maze", "--out", "file/run").refused("cannot make the folder")


def test_passages_too_narrow_for_a_step(cli):
    boxes = "[0, 0, 0.2, 0.2], [0.2, 0.105, 0.8, 0.11], [0.8, 0, 1, 0.2]"
    Path("maze.json").write_text(f'{{"start": [0.1, 0.1], "goal": [0.9, 0.1], "stride": 0.02, "free": [{boxes}]}}')
    assert cli("train", "maze", "--maze", "maze.json").refused("too narrow")


def test_help_and_flag_errors_import_nothing_slow(python):
    python("""
import sys, contextlib, dqnlab.cli, dqnlab_tune.cli
for main, words in ((dqnlab.cli.main, ["train", "maze"]), (dqnlab_tune.cli.main, ["maze"])):
    for more in (["--help"], ["--gamma", "7"]):
        with contextlib.suppress(SystemExit):
            main(words + more)
assert not {"torch", "numba", "numpy", "optuna"} & sys.modules.keys()
""")


FAULTY = """
import gymnasium as gym, numpy as np

class Env(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, fault=""):
        self.fault, self.steps = fault, 0
        if fault == "init": raise ValueError("my own mistake")
        if fault == "no seed": self.reset = lambda: (0, {})
        if fault == "own space": self.observation_space = gym.Space()
    def reset(self, *, seed=None, options=None):
        return 0 if self.fault == "no info" else (0, {})
    def step(self, action):
        self.steps += 1
        if self.fault == "file" and self.steps > 5: open("my own mistake")
        return (0, 1.0, True, {}) if self.fault == "four" else (0, 1.0, True, False, {})

gym.register("Faulty-v0", Env)
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("no seed", "old Gym API"), ("no info", "old Gym API"), ("four", "old Gym API"), ("own space", "observations")],
)
def test_an_environment_that_breaks_the_contract_gets_one_line(cli, fault, cause):
    Path("faulty.py").write_text(FAULTY)
    assert cli("train", "faulty:Faulty-v0", "--env-kwargs", f"fault={fault}").refused(cause)
    assert not Path("runs").exists()


@pytest.mark.parametrize("fault", ["init", "file"])
def test_a_fault_in_the_users_environment_keeps_its_traceback(cli, fault):
    Path("faulty.py").write_text(FAULTY)
    with pytest.raises((ValueError, FileNotFoundError), match="my own mistake") as raised:
        cli("train", "faulty:Faulty-v0", "--env-kwargs", f"fault={fault}")
    assert any(entry.path.name == "faulty.py" for entry in raised.traceback)


def test_a_console_that_lacks_a_character_still_prints(cli, maze_run, monkeypatch):
    shutil.copytree(maze_run.folder, "迷路")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1251"))
        assert cli("resume", "迷路").code == 0
    console.seek(0)
    assert r"Files: \u8ff7\u8def" in console.read() and str(maze_run).isascii()


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_too_little_address_space_gets_one_line():
    command = f"ulimit -v 500000; {sys.executable} -m dqnlab train maze"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("dqnlab: out of memory") and done.stderr.count("\n") == 1


@pytest.mark.parametrize("key", ["solved", "history", "evaluation", "training_seconds"])
def test_a_result_with_a_key_missing(cli, key):
    path = Path(shutil.copytree(FIXTURES / "run-2", "a"), "result.json")
    path.write_text(json.dumps({name: value for name, value in json.loads(path.read_text()).items() if name != key}))
    assert all(cli(command, "a").refused("result.json", key) for command in ("plot", "compare", "resume"))
