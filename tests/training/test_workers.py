import os
import signal
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import dqnlab
from dqnlab.common.cores import CORES_VARIABLE
from dqnlab.tasks import registrations, spec
from dqnlab.tasks.resolving import resolve
from dqnlab.training.trainer import Trainer
from dqnlab.wrappers.checks import step_seconds
from support import QUICK, final_tensors

SHORT = QUICK | {"steps": 300, "learning_starts": 60, "envs": 3, "eval_every": 150, "net_arch": [8]}


@pytest.fixture(autouse=True)
def _two_cores_and_slow_steps(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2), raising=False)
    monkeypatch.setattr(spec, "step_seconds", lambda env: 0.002)
    monkeypatch.setattr(registrations, "pickled", dict)  # the tests' own environments would import torch
    monkeypatch.delenv(CORES_VARIABLE, raising=False)


def taxi(on_step=lambda env: None):
    """A factory that only cloudpickle can send. Its environment refuses illegal actions, and notes who steps it."""

    class Noted(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            Path(f"stepped-{os.getpid()}").touch()
            on_step(self)
            *result, info = self.env.step(action)
            return *result, info | {"unpicklable": (n for n in ())} if os.getpid() != parent else info

    parent = os.getpid()
    return lambda: Noted(gym.make("Taxi-v4", max_episode_steps=17))


def workers_left():
    return [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


def test_two_cores_give_the_run_that_one_does_through_a_resume(monkeypatch, capsys):
    before, make = workers_left(), taxi()
    dqnlab.train(make, out="two", **SHORT | {"steps": 140})
    two = dqnlab.resume("two", steps=300, quiet=True)
    assert len(list(Path().glob("stepped-*"))) >= 3 and workers_left() == before
    assert "one core" not in capsys.readouterr().err
    monkeypatch.setenv(CORES_VARIABLE, "1")
    one = dqnlab.train(make, out="one", **SHORT)
    assert final_tensors("one") == final_tensors("two") and one.evaluation == two.evaluation


def test_a_worker_imports_no_torch(python):
    python("import sys, dqnlab.tasks.hosting, dqnlab.tasks.spec; assert 'torch' not in sys.modules")


def with_a_lock():
    lock = threading.Lock()
    return lambda: lock and gym.make("CartPole-v1")


def unlike_elsewhere():
    parent = os.getpid()
    return lambda: gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"), lambda observation: observation + (os.getpid() != parent), None
    )


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (taxi(lambda env: np.random.rand()), {}, "do not follow from their seeds"),
        (with_a_lock(), {}, "cannot be sent"),
        (unlike_elsewhere(), {}, "behaves differently"),
        (taxi(), {"callback": lambda *_: True}, "a callback"),
    ],
)
def test_copies_that_cannot_move_stay_and_the_run_says_why(make, options, cause, capsys):
    assert dqnlab.train(make, **SHORT | options | {"steps": 30}).env_steps == 30
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "kind", "words"), [(lambda: 1 / 0, RuntimeError, "in step"), (lambda: os._exit(1), OSError, "has died")]
)
def test_a_workers_fault_ends_the_run_with_its_cause(fault, kind, words):
    parent, before = os.getpid(), workers_left()

    def on_step(env):
        env.steps = getattr(env, "steps", 0) + 1
        if os.getpid() != parent and env.steps > 60:
            fault()

    with pytest.raises(kind, match=words):
        dqnlab.train(taxi(on_step), **SHORT)
    assert workers_left() == before


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send these")
def test_a_signal_to_the_whole_group_leaves_the_workers_to_the_run():
    before = workers_left()
    settings = {name: value for name, value in SHORT.items() if name != "quiet"}
    with Trainer(resolve(settings | {"env": "CartPole-v1"})) as trainer:
        trainer.envs.vec_env.spread(trainer.spec, False, bool)
        (worker,) = set(workers_left()) - set(before)
        for number in (signal.SIGINT, signal.SIGTERM):
            worker.send_signal(number)
        trainer.run()
        assert trainer.steps == 300 and worker.is_running()


def test_one_slow_copy_is_told_of_more(capsys):
    class Slow(gym.Wrapper):
        def step(self, action):
            time.sleep(0.002)
            return self.env.step(action)

    dqnlab.train("CartPole-v1", steps=10, **QUICK)
    assert "--envs 8" in capsys.readouterr().err
    assert step_seconds(Slow(gym.make("CartPole-v1"))) >= 0.002
