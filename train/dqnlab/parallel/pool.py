"""Jobs in worker processes, with one thread each and one progress display."""

import multiprocessing
import os
import pickle
import signal
import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

from dqnlab.common.control import POLL_SECONDS, Control
from dqnlab.common.cores import CORES_VARIABLE, without_main
from dqnlab.common.cores import cores as cores
from dqnlab.common.errors import InputError, sendable
from dqnlab.common.imports import importing
from dqnlab.tasks import registrations

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", CORES_VARIABLE)
_MOST_DEATHS = 3  # for one job


Job = Callable[[Control], Any]


def _serve(pipe: Connection, workers: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on, once
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    with importing():
        import dqnlab.training.trainer  # noqa: F401  # while the parent is still getting the jobs ready
        from dqnlab.backends import devices
    devices.workers = workers
    sys.modules["torch"].set_num_threads(1)  # the parent's script may have imported it before those were set
    terminated: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))

    def send(kind: str, content: Any) -> None:
        with suppress(ConnectionError):  # the parent has hung up, but the job may still have things to save
            pipe.send((kind, content))

    def should_stop() -> bool:
        """The parent sends nothing during a job, so a pipe that can be read has been closed, or its parent is dead."""
        try:
            return bool(terminated) or pipe.poll()
        except OSError:  # as Windows says it
            return True

    control = Control(lambda *bar: send("progress", bar), should_stop)
    with suppress(EOFError, OSError, KeyboardInterrupt):  # the parent has hung up, or the job has stopped
        while not terminated:
            registered, message = pipe.recv()
            try:
                registrations.restore(registered)
                send("done", pickle.loads(message)(control))
            except Exception as error:
                send("failed", sendable(error))
    os._exit(0)  # all is written, and torch is slow to unload


class Pool:
    """Its workers start at once and serve any number of jobs. One that dies is replaced."""

    def __init__(self, size: int, control: Control, wrap: Callable[[Job], Job] = lambda job: job) -> None:
        """`wrap` adds to each job whatever all of them need."""
        self._wrap = wrap
        self.size, self.control, self._processes = size, control, dict[Any, Any]()
        self._idle = [self._start() for _ in range(size)]

    def _start(self) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self._processes[ours] = context.Process(target=_serve, args=(theirs, self.size))
        with without_main():
            self._processes[ours].start()
        theirs.close()
        return ours

    def map(self, job: Callable[[Any, Control], Any], items: Sequence[Any]) -> list[Any]:
        return self.run([partial(job, item) for item in items])

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        """Jobs begin in order. Raises KeyboardInterrupt if the control says to stop."""
        import cloudpickle  # it sends by value what the user's script defines, and `--help` should not wait for it

        registered = registrations.pickled()
        waiting, deaths, results = deque(range(len(jobs))), Counter[int](), {}
        busy: dict[Any, int] = {}
        while waiting or busy:
            while waiting and self._idle:
                busy[pipe := self._idle.pop()] = number = waiting.popleft()
                with suppress(ConnectionError):  # it has died, which the next read shows
                    pipe.send((registered, cloudpickle.dumps(self._wrap(jobs[number]))))
            ready: list[Any] = wait(list(busy), timeout=POLL_SECONDS)
            if self.control.should_stop():
                raise KeyboardInterrupt
            for pipe in ready:
                try:
                    kind, content = pipe.recv()
                except (EOFError, OSError):
                    deaths[number := busy.pop(pipe)] += 1
                    if deaths[number] == _MOST_DEATHS:
                        raise InputError("worker processes keep dying; is memory short?") from None
                    waiting.appendleft(number)
                    self._idle.append(self._start())
                    continue
                if kind == "failed":
                    raise content
                if kind == "progress":
                    self.control.report(*content)
                else:
                    results[busy.pop(pipe)] = content
                    self._idle.append(pipe)
        return [results[number] for number in range(len(jobs))]

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: Any) -> None:
        try:
            for pipe, process in self._processes.items():
                if pipe in self._idle:
                    process.kill()
                # A job then stops at a safe point and saves. On Windows, terminate() would kill it first.
                pipe.close()
            for process in self._processes.values():
                process.join()
        finally:  # another Ctrl-C does not wait for a job that never reaches a safe point
            for process in self._processes.values():
                process.kill()
                process.join()
