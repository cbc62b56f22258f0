import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

import dqnlab
from dqnlab import folders
from dqnlab.config import resolve
from support import FIXTURES, QUICK, QUICK_FLAGS, final_tensors, launch, wait_until

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "maze"},
        {"env": "maze", "envs": 4, "priority_exponent": 0.6, "buffer_size": 700},
        {"env": "maze", "preset": "navigator", "hold_random": 10, "episode_cut": 120, "scale_inputs": True},
        {"env": "lander"},
        {"env": "Match-v0", "env_kwargs": {"as_dict": True}},
    ],
    ids=str,
)
def test_a_run_extended_twice_equals_one_that_never_stopped(settings):
    settings = settings | QUICK | {"early_stop": False}
    whole = dqnlab.train(out="whole", steps=3200, **settings)
    dqnlab.train(out="parts", steps=1332, **settings)
    dqnlab.resume("parts", steps=2400, quiet=True)
    parts = dqnlab.resume("parts", steps=3200, quiet=True)
    assert final_tensors("parts") == final_tensors("whole") and parts.evaluation == whole.evaluation


def test_an_episode_that_cannot_be_repeated_is_closed_and_the_run_says_so(cli):
    dqnlab.train("Counter-v0", env_kwargs={"spoil": "unrepeatable", "length": 7}, steps=1100, out="a", **QUICK)
    assert "episode was closed" in cli("resume", "a", "--steps", 1300).err
    result = folders.read_result(Path("a"))
    assert (result["exact"], result["env_steps"]) == (False, 1300)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_go_on(cli, number):
    words = "train", "maze", "--steps", 40_000, "--no-early-stop", *QUICK_FLAGS
    process = launch("dqnlab", *words, "--out", "a", "--checkpoint-seconds", 0)
    wait_until(Path("a/checkpoint.npz").exists)
    process.send_signal(signal.SIGSTOP)
    assert cli("resume", "a").refused("another process")
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    assert "dqnlab resume a" in process.communicate()[1] and process.returncode == 130
    assert cli("resume", "a").code == cli(*words, "--out", "b").code == 0
    assert final_tensors("a") == final_tensors("b")


# Forked, so that fifty starts do not each import torch. Saving at every chance makes most kills land in a save.
KILLER = """
import os, random, signal, time, dqnlab, dqnlab.run
dqnlab.run._CHECKPOINT_SHARE = 100
settings = dict(quiet=True, pictures=False, early_stop=False, eval_episodes=10)
dqnlab.train("maze", out="killed", steps=400, checkpoint_seconds=0, **settings)
random.seed(0)
for _ in range(50):
    if not (child := os.fork()):
        dqnlab.resume("killed", steps=10**6, quiet=True)
        os._exit(0)
    time.sleep(random.uniform(0, 0.25))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    dqnlab.load("killed")
steps = dqnlab.checkpoint.read("killed/checkpoint.npz")["session"]["counters"]["num_timesteps"]
assert steps > 400
dqnlab.resume("killed", steps=steps + 400, quiet=True)
dqnlab.train("maze", out="whole", steps=steps + 400, **settings)
"""


@posix
def test_fifty_kills_change_nothing(python):
    python(KILLER)
    assert final_tensors("killed") == final_tensors("whole") and not list(Path("killed").glob("*.part"))


@pytest.mark.parametrize("saves_before", range(3))
def test_a_full_disk_loses_nothing(cli, monkeypatch, saves_before):
    dqnlab.train("maze", out="a", steps=400, **QUICK)
    saves = iter(range(saves_before))

    def fsync(_):
        if next(saves, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert cli("resume", "a", "--steps", 800, "--quiet").refused("No space left")
    assert dqnlab.load("a") and dqnlab.resume("a", steps=800, quiet=True).env_steps == 800


@pytest.mark.parametrize(("run", "short_returns"), [("run-1", 0), ("maze-study-2/best-run", 2)])
def test_a_stored_run_opens_and_goes_on_with_its_own_settings(cli, run, short_returns):
    shutil.copytree(FIXTURES / run, "old")
    stored = json.loads(Path("old/result.json").read_text())
    assert dqnlab.evaluate("old", 10).returns == pytest.approx(stored["evaluation"]["returns"])
    assert cli("plot", "old").code == cli("compare", "old").code == 0
    assert dqnlab.resume("old", steps=stored["env_steps"] + 200, quiet=True).env_steps == stored["env_steps"] + 200
    resumed = folders.read_result(Path("old"))
    assert resumed["exact"] and resumed["history"][: len(stored["history"])] == stored["history"]
    assert resolve({}, "old/config.toml").short_returns == short_returns


def test_newer_and_damaged_runs_are_refused(cli):
    config = Path(shutil.copytree(FIXTURES / "run-1", "a"), "config.toml")
    Path("a/checkpoint.npz").write_bytes(random.Random(0).randbytes(100))
    assert cli("resume", "a").refused("checkpoint.npz", "damaged")
    config.write_text(config.read_text().replace("format = 1", "format = 99"))
    assert cli("resume", "a").refused("format version 99")


@pytest.mark.gpu
def test_a_gpu_checkpoint_resumes_on_a_cpu(python):
    dqnlab.train("maze", out="a", steps=1000, device="cuda", **QUICK)
    python("import dqnlab; dqnlab.resume('a', steps=2000, device='cpu')", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert folders.read_result(Path("a"))["env_steps"] == 2000
