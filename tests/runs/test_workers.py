import multiprocessing
import os
import signal
import time
from functools import partial
from pathlib import Path

import pytest

from dqnlab import progress
from dqnlab.common.errors import InputError
from dqnlab.workers import Link, Pool, linked
from support import wait_until


def refuse(link):
    wait_until(Path("began").exists)
    raise InputError("no good")


def save_once_stopped(link):
    Path("began").touch()
    wait_until(link.stopping)
    for step in range(10_000):  # more than a pipe holds
        link.report("saving", step, 10_000, "")
    Path("saved").touch()


def dawdle():
    """Gives a worker time to get back to waiting for a job before its answer is read."""
    time.sleep(0.3)
    return False


def test_a_failed_job_ends_the_pool_and_the_others_save():
    with pytest.raises(InputError, match="no good"), Pool(2, Link(progress.silent, dawdle)) as pool:
        pool.run([refuse, save_once_stopped])
    assert Path("saved").exists() and not multiprocessing.active_children()


def finish(link):
    Path("finished").touch()


def test_a_stop_just_as_a_job_finishes_ends_the_pool():
    link = Link(progress.silent, lambda: Path("finished").exists() and not dawdle())
    with pytest.raises(KeyboardInterrupt), Pool(1, link) as pool:
        pool.run([finish])
    assert not multiprocessing.active_children()


def stick(parent, link):
    os.kill(parent, signal.SIGINT)
    wait_until(link.stopping)
    time.sleep(0.3)
    os.kill(parent, signal.SIGINT)
    time.sleep(3600)


def test_another_ctrl_c_ends_a_job_that_is_stuck():
    with pytest.raises(KeyboardInterrupt), linked(quiet=True) as link, Pool(1, link) as pool:
        pool.run([partial(stick, os.getpid())])
    assert not multiprocessing.active_children()


def read_past_the_end(link):
    raise EOFError("in the user's environment")


def test_a_job_s_own_end_of_file_is_not_taken_for_a_dying_worker():
    with pytest.raises(RuntimeError, match="user's environment"), Pool(1, Link(progress.silent, bool)) as pool:
        pool.run([read_past_the_end])
