import json
import os
import random
import shutil
import signal
import sys
import time
import tomllib
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import dqnlab
from dqnlab.common.control import Control, Interrupted
from dqnlab.config.settings import changed
from dqnlab.storage.run_folder import read_result
from dqnlab.tasks.resolving import resolve
from dqnlab.training import run
from dqnlab.training.trainer import Trainer
from support import FIXTURES, QUICK, QUICK_FLAGS, Match, contents, final_tensors, launch, wait_until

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
    result = read_result(Path("a"))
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
import os, random, signal, time, dqnlab
from dqnlab.storage import checkpoint
from dqnlab.training import reporting
reporting.CHECKPOINT_SHARE = 100
settings = dict(quiet=True, pictures=False, early_stop=False, eval_episodes=10)
dqnlab.train("maze", out="killed", steps=400, checkpoint_seconds=0, **settings)
saved_steps = lambda: checkpoint.read("killed/checkpoint.npz")["trainer"]["learner"]["counters"]["num_timesteps"]
random.seed(0)
for kill in range(50):
    steps = saved_steps()
    if not (child := os.fork()):
        dqnlab.resume("killed", steps=10**6, quiet=True)
        os._exit(0)
    while kill % 2 and saved_steps() == steps:  # the others land as it starts
        assert not os.waitpid(child, os.WNOHANG)[0]
        time.sleep(0.03)
    time.sleep(random.uniform(0, 0.05 if kill % 2 else 0.15))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    dqnlab.load("killed")
steps = saved_steps()
assert steps > 400
dqnlab.resume("killed", steps=steps + 400, quiet=True)
dqnlab.train("maze", out="whole", steps=steps + 400, **settings)
"""


@posix
def test_fifty_kills_change_nothing(python):
    python(KILLER)
    assert final_tensors("killed") == final_tensors("whole") and not list(Path("killed").glob("*part"))


@pytest.mark.parametrize("saves_before", range(0, 14, 3))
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


@pytest.mark.parametrize("run", ["run-1", "run-2", "maze-study-2/best-run"])
def test_a_stored_run_opens_and_goes_on_with_its_own_settings(cli, run):
    shutil.copytree(FIXTURES / run, "old")
    stored = json.loads(Path("old/result.json").read_text())
    assert dqnlab.evaluate("old", 10).returns == pytest.approx(stored["evaluation"]["returns"])
    assert cli("plot", "old").code == cli("compare", "old").code == 0
    assert dqnlab.resume("old", steps=stored["env_steps"] + 200, quiet=True).env_steps == stored["env_steps"] + 200
    resumed = read_result(Path("old"))
    assert resumed["exact"] and resumed["history"][: len(stored["history"])] == stored["history"]
    before, after = (tomllib.loads(Path(folder, "config.toml").read_text()) for folder in (FIXTURES / run, "old"))
    assert changed(before, after) == ["format", "steps"] and not after["tabular"] and "wander" not in after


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
    assert read_result(Path("a"))["env_steps"] == 2000


@pytest.mark.parametrize("stop_at", ["learning", "evaluating", "scoring"])
def test_a_stop_is_heard_within_a_step_and_changes_nothing(monkeypatch, stop_at):
    """Each step takes a second by the run's clock."""
    settings = {"env": "Match-v0", "steps": 200, "learning_starts": 50, "eval_every": 100, "train_freq": 1} | QUICK
    whole, steps, reports = dqnlab.train(out="whole", **settings), [], []
    settings.pop("quiet")

    def step(self, action, step=Match.step):
        steps.append(action)
        return step(self, action)

    def should_stop():
        is_scoring = reports and "scoring" in reports[-1][0]
        return {"learning": len(steps) >= 30, "evaluating": len(steps) >= 105, "scoring": is_scoring}[stop_at]

    with monkeypatch.context() as patch:
        patch.setattr(Match, "step", step)
        patch.setattr(time, "monotonic", lambda: len(steps) + 1.0)
        patch.setattr(Trainer, "check", lambda _: None)
        with pytest.raises(Interrupted, match="dqnlab resume parts"):
            run.start(resolve(settings), "parts", Control(lambda *bar: reports.append(bar), should_stop))
    assert len(steps) == {"learning": 30, "evaluating": 105}.get(stop_at, len(steps)) and len(reports) > 20
    parts = dqnlab.resume("parts", quiet=True)
    assert final_tensors("parts") == final_tensors("whole") and parts.evaluation == whole.evaluation
    assert [row["score"] for row in parts.history] == [row["score"] for row in whole.history]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("edit", [("buffer_size = 300", "buffer_size = 900"), ("gamma = 0.99", "gamma = 0.5")])
def test_a_setting_that_was_edited_is_refused(cli, stored, edit):
    if stored:
        shutil.copytree(FIXTURES / "run-2", "a")
    else:
        dqnlab.train(config=FIXTURES / "run-2/config.toml", out="a", quiet=True)
    Path("a/config.toml").write_text(Path("a/config.toml").read_text().replace(*edit))
    before = contents("a")
    assert cli("resume", "a", "--steps", 800).refused(edit[0].split()[0], "cannot change") and contents("a") == before


def test_tensorboard_drops_the_steps_that_a_kill_lost():
    dqnlab.train("Match-v0", steps=200, eval_every=100, out="a", **QUICK)
    shutil.copytree("a", "earlier")
    dqnlab.resume("a", steps=500, quiet=True)
    shutil.copytree("a/tensorboard", "earlier/tensorboard", dirs_exist_ok=True)
    dqnlab.resume("earlier", steps=400, quiet=True)
    events = EventAccumulator("earlier/tensorboard").Reload().Tensors("eval/greedy_score")
    assert [event.step for event in events] == [100, 200, 300, 400]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_tensorboard_gets_one_line(cli, monkeypatch):
    def opened(path, *modes, open=Path.open, **more):
        return open(Path("/dev/full") if "tfevents" in path.name else path, *modes, **more)

    monkeypatch.setattr(Path, "open", opened)
    assert cli("train", "Match-v0", "--steps", 100, *QUICK_FLAGS).refused("tensorboard", "No space")
