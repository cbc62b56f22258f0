"""Progress bars on a terminal, and an occasional plain line anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[str, int, int, str], None]  # a bar's name, how far it is, of how much, and its status
_SECONDS_BETWEEN_LINES = 5


def silent(name: str, done: int, total: int, status: str) -> None:
    pass


@contextmanager
def display(shown: bool = True) -> Iterator[Report]:
    if not shown:
        yield silent
    elif sys.stderr.isatty():
        with _bars() as report:
            yield report
    else:
        last: dict[str, float] = {}

        def line(name: str, done: int, total: int, status: str) -> None:
            if time.monotonic() - last.get(name, -_SECONDS_BETWEEN_LINES) >= _SECONDS_BETWEEN_LINES:
                last[name] = time.monotonic()
                print(f"{name}: {done:,}/{total:,} {status}", file=sys.stderr, flush=True)

        yield line


@contextmanager
def _bars() -> Iterator[Report]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.TextColumn("{task.completed:,}/{task.total:,} {task.fields[status]}", markup=False),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def report(name: str, done: int, total: int, status: str) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=total, status=status)
            bars.update(tasks[name], completed=done, total=total, status=status)

        yield report
