import os
from pathlib import Path

import pytest

from dqnlab.config import resolve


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
    Path("maze.json").write_text(f'{{"start": [0.1, 0.1], "goal": [0.9, 0.1], "free": [{boxes}]}}')
    assert cli("train", "maze", "--maze", "maze.json").refused("too narrow")


def test_flags_beat_the_file_and_the_file_beats_the_preset():
    Path("a.toml").write_text('preset = "zoo"\ngamma = 0.5\ntau = 0.5')
    settings = resolve({"env": "lander", "tau": "0.25"}, "a.toml")
    assert (settings.tau, settings.gamma, settings.net_arch) == (0.25, 0.5, (256, 256))


@pytest.mark.parametrize("text", ["steps = 1e5", "steps = 100_000", "\ufeffsteps = 100000  \r\n\r\n", 'steps = "1e5"'])
def test_settings_files_as_people_save_them(text):
    Path("mes réglages.toml").write_bytes(text.encode())
    assert resolve({"env": "maze"}, "mes réglages.toml").steps == 100_000


def test_a_misspelt_key_gets_the_nearest_name(cli):
    Path("a.toml").write_text("bufer_size = 10")
    assert cli("train", "maze", "--config", "a.toml").refused("a.toml", "buffer_size")


def test_help_and_flag_errors_import_nothing_slow(python):
    python("""
import sys, contextlib, dqnlab.cli, dqnlab_tune.cli
for main, words in ((dqnlab.cli.main, ["train", "maze"]), (dqnlab_tune.cli.main, ["maze"])):
    for more in (["--help"], ["--gamma", "7"]):
        with contextlib.suppress(SystemExit):
            main(words + more)
assert not {"torch", "numba", "numpy", "optuna"} & sys.modules.keys()
""")
