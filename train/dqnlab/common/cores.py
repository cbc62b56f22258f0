"""How many cores dqnlab may use, and starting processes on them."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType

from dqnlab.common import system
from dqnlab.common.errors import InputError

CORES_VARIABLE = "DQNLAB_CORES"


def cores() -> int:
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get(CORES_VARIABLE) or str(found)
    if not allowed.isdecimal() or not int(allowed):
        raise InputError(f"{CORES_VARIABLE} must be a whole number of 1 or more, not {allowed!r}")
    return min(found, int(allowed), system.most_workers())


def spare_cores() -> int:
    """Those that `forked` can use."""
    return cores() - 1 if system.can_fork() else 0


@contextmanager
def without_main() -> Iterator[None]:
    """A spawned process would run the user's script again, which a notebook or a script with no guard cannot bear."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def forked(work: Callable[[Connection], None]) -> Iterator[Connection]:
    """A pipe to a copy of this process, which runs `work` on the other end until the block is left.

    The copy has none of our files and sockets, and prints nothing. If it fails or cannot start, the pipe just closes,
    so it suits only work that the caller can also do itself.
    """
    if sys.platform == "win32":
        raise NotImplementedError
    ours, theirs = multiprocessing.Pipe()
    child = None
    with suppress(OSError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork")  # about other threads' locks, which the copy does not take
        child = os.fork()
    if child == 0:
        try:
            _isolate(theirs.fileno())
            work(theirs)
        finally:
            os._exit(0)
    theirs.close()
    try:
        with ours:
            yield ours
    finally:
        if child:
            with suppress(ProcessLookupError, ChildProcessError):  # where the user's program ignores SIGCHLD
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _isolate(kept: int) -> None:
    for number in set(map(int, os.listdir("/proc/self/fd"))) - {kept}:
        with suppress(OSError):  # the listing's own
            os.close(number)
    sys.stdin, sys.stdout, sys.stderr = (open(os.devnull, mode) for mode in "rww")  # noqa: SIM115
    os.environ[CORES_VARIABLE] = "1"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its threads were not copied
