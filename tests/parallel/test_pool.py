import multiprocessing
import os
import signal
import time
from functools import partial
from pathlib import Path

import pytest

from dqnlab.backends import devices
from dqnlab.common.control import Control, foreground
from dqnlab.common.errors import InputError
from dqnlab.parallel.pool import Pool
from support import wait_until


def refuse(control):
    wait_until(Path("began").exists)
    raise InputError("no good")


def save_once_stopped(control):
    Path("began").touch()
    wait_until(control.should_stop)
    for step in range(10_000):  # more than a pipe holds
        control.report("saving", step, 10_000, "")
    Path("saved").touch()


def dawdle():
    """Gives a worker time to get back to waiting for a job before its answer is read."""
    time.sleep(0.3)
    return False


def test_a_failed_job_ends_the_pool_and_the_others_save(monkeypatch):
    monkeypatch.setattr(
        multiprocessing.process.BaseProcess, "terminate", lambda process: process.kill()
    )  # as on Windows
    with pytest.raises(InputError, match="no good"), Pool(2, Control(should_stop=dawdle)) as pool:
        pool.run([refuse, save_once_stopped])
    assert Path("saved").exists() and not multiprocessing.active_children()


def finish(control):
    Path("finished").touch()


def test_a_stop_just_as_a_job_finishes_ends_the_pool():
    control = Control(should_stop=lambda: Path("finished").exists() and not dawdle())
    with pytest.raises(KeyboardInterrupt), Pool(1, control) as pool:
        pool.run([finish])
    assert not multiprocessing.active_children()


def stick(parent, control):
    os.kill(parent, signal.SIGINT)
    wait_until(control.should_stop)
    time.sleep(0.3)
    os.kill(parent, signal.SIGINT)
    time.sleep(3600)


def test_another_ctrl_c_ends_a_job_that_is_stuck():
    with pytest.raises(KeyboardInterrupt), foreground(quiet=True) as control, Pool(1, control) as pool:
        pool.run([partial(stick, os.getpid())])
    assert not multiprocessing.active_children()


def read_past_the_end(control):
    raise EOFError("in the user's environment")


def test_a_job_s_own_end_of_file_is_not_taken_for_a_dying_worker():
    with pytest.raises(RuntimeError, match="user's environment"), Pool(1, Control(should_stop=bool)) as pool:
        pool.run([read_past_the_end])


def test_workers_leave_a_gpu_to_networks_that_repay_taking_turns():
    def stays_on_the_cpu(parameters, _):
        return devices.is_small(parameters, 100, compiles=True)

    with foreground(quiet=True) as control, Pool(2, control) as pool:
        assert pool.map(stays_on_the_cpu, [100_000, 200_000]) == [True, False]
    assert not stays_on_the_cpu(100_000, None)
