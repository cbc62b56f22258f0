import os
import random
import socket
import sys
import time
from contextlib import closing

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch

import dqnlab
from dqnlab.common import cores, system
from dqnlab.evaluation import sharing
from dqnlab.tasks.spec import EnvSpec
from dqnlab.wrappers.checks import repeats
from support import QUICK, Match, final_tensors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def _three_eager_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    monkeypatch.setattr(sharing, "_ALONE_SECONDS", 0)
    monkeypatch.setattr(sharing, "_SECONDS_FOR_A_HELPER", 1e-9)
    monkeypatch.delenv(cores.CORES_VARIABLE, raising=False)


def where(number):
    time.sleep(0.01)
    return number, os.getpid()


def test_helpers_play_some_and_the_order_stays():
    children = psutil.Process().children()
    with closing(sharing.Sharing(lambda: True).in_order(where, 10**6)) as series:
        played = [next(series)]
        while len({process for _, process in played}) < 3 and len(played) < 3000:
            played.append(next(series))
    numbers, processes = zip(*played, strict=True)
    assert numbers == tuple(range(len(played))) and len(set(processes)) == 3
    assert psutil.Process().children() == children


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: os._exit(1), lambda: time.sleep(600)])
def test_a_helper_that_fails_or_hangs_loses_nothing(fault):
    parent = os.getpid()

    def play(number):
        return where(number) if os.getpid() == parent else fault()

    assert list(sharing.Sharing(lambda: True).in_order(play, 8)) == [(number, parent) for number in range(8)]


@pytest.mark.parametrize("cause", ["win32", "darwin", "one core", "no repeat", "no memory"])
def test_one_process_plays_them_all(cause, monkeypatch):
    def refuse():
        raise OSError(12, "Cannot allocate memory")

    if cause in ("win32", "darwin"):
        monkeypatch.setattr(system, "NAME", cause)
        monkeypatch.delattr(os, "fork")
    if cause == "no memory":
        monkeypatch.setattr(os, "fork", refuse)
    monkeypatch.setenv(cores.CORES_VARIABLE, "1" if cause == "one core" else "")
    played = list(sharing.Sharing(lambda: cause != "no repeat").in_order(where, 8))
    assert played == [(number, os.getpid()) for number in range(8)]


def test_a_helper_cannot_touch_our_connections():
    ours, theirs = socket.socketpair()
    with ours, theirs, cores.forked(lambda pipe: pipe.send(theirs.send(b"?"))) as pipe, pytest.raises(EOFError):
        pipe.recv()


def test_a_bad_number_of_cores_is_named(monkeypatch, cli):
    monkeypatch.setenv(cores.CORES_VARIABLE, "two")
    assert cli("train", "Match-v0").refused(cores.CORES_VARIABLE, "two")


@pytest.mark.parametrize("noise", [random.random, np.random.rand, lambda: torch.rand(1).item(), time.perf_counter])
def test_what_the_seed_does_not_fix_is_noticed(noise):
    assert repeats(Match()) and not repeats(gym.wrappers.TransformReward(Match(), lambda reward: reward + noise()))


@pytest.mark.parametrize("name", ["lander", "maze", "Taxi-v4"])
def test_our_usual_environments_repeat(name):
    assert repeats(EnvSpec.create(name).open().quickened().env)


def test_a_run_is_the_same_on_any_number_of_cores(monkeypatch):
    def run(count):
        monkeypatch.setenv(cores.CORES_VARIABLE, str(count))
        result = dqnlab.train("lander", steps=1300, eval_every=600, target=-900, early_stop=False, **QUICK)
        scores = [row["score"] for row in result.history]
        return scores, result.evaluation, final_tensors(result.folder)

    assert run(1) == run(3)


def test_the_quick_lander_gives_the_same_bits():
    spec = EnvSpec.create("lander", {"enable_wind": True})

    def flights(task):
        seen, actions = [], iter(np.random.default_rng(0).integers(4, size=5000))

        def policy(observation, _):
            seen.append(observation.tobytes())
            return next(actions)

        return [task.play(policy, seed).total for seed in range(5)], seen

    assert flights(spec.open()) == flights(spec.open().quickened())
