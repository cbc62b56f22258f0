"""Time without the seconds that numba spends compiling, which only a first run pays."""

import time
from typing import Any

from numba.core import event

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def _now() -> float:
    return time.perf_counter() - (_compiling.duration if _compiling.done else 0.0)


class Stopwatch:
    """It runs inside a `with` block, or from `start` on."""

    def __init__(self) -> None:
        self._banked = 0.0
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        return self._banked + (0.0 if self._since is None else _now() - self._since)

    def add(self, seconds: float) -> None:
        self._banked += seconds

    def start(self) -> "Stopwatch":
        self._since = _now()
        return self

    __enter__ = start

    def __exit__(self, *_: Any) -> None:
        self._banked, self._since = self.seconds, None
