"""How long work shows its progress, and hears of Ctrl-C or SIGTERM at a point where it can safely stop."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from dqnlab.common import progress

POLL_SECONDS = 0.1


class Interrupted(KeyboardInterrupt):
    """A stop at a safe point. Its message, if it has one, says how to go on."""


class Control(NamedTuple):
    """A job's connection to whoever started it. By default, nobody is watching."""

    report: progress.Report = progress.silent
    should_stop: Callable[[], bool] = bool


@contextmanager
def foreground(quiet: bool) -> Iterator[Control]:
    """Control from the terminal. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        with progress.display(not quiet) as report:
            yield Control(report, lambda: bool(received))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Progress:
    """One progress bar. `poll` is cheap enough to call on every step of an environment."""

    def __init__(self, control: Control | None = None, name: str = "", total: int = 0) -> None:
        self._control, self._name = control or Control(), name
        self.done, self.total, self.status = 0, total, ""
        self._due, self._process = 0.0, os.getpid()

    def poll(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + POLL_SECONDS
            if os.getpid() != self._process:  # a forked helper has no say in either
                return
            if self._control.should_stop():
                raise Interrupted
            self._control.report(self._name, self.done, self.total, self.status)
