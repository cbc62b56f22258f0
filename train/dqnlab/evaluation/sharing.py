"""Sharing a long series of episodes among the cores. They come out as if one process had played them in order."""

import mmap
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from dqnlab.common.cores import forked, spare_cores

Played = TypeVar("Played")

_ALONE_SECONDS = 0.04  # most series are given up sooner
_SECONDS_FOR_A_HELPER = 0.08  # of work left, to repay the fork
_MOST_HELPERS = 7
_MOST_AHEAD = 8  # episodes for each helper, before we play an overdue one ourselves
_LONGEST_WAIT = 0.5  # seconds, since a stop is not heard meanwhile
_FREE = b"\0"


class Sharing:
    """For the series that are played in one environment."""

    def __init__(self, repeats: Callable[[], bool]) -> None:
        """`repeats` says if an episode depends on its number alone. Only helpers ask, so it may use the environment."""
        self._repeats, self._was_helped, self._seconds_each = repeats, False, 0.0

    def in_order(self, play: Callable[[int], Played], count: int, least: int = 1) -> Generator[Played]:
        """`play` of each number below `count`. Close it to give up early, which it expects only after `least`."""
        began = time.monotonic()
        for number in range(count):
            likely = (count if time.monotonic() - began > _ALONE_SECONDS else least) - number
            worth = int(likely * self._seconds_each / _SECONDS_FOR_A_HELPER)
            if worth > 0 and (helpers := min(worth, likely - 1, spare_cores(), _MOST_HELPERS)):
                yield from self._shared(play, range(number, count), least, helpers)
                return
            played = play(number)
            self._seconds_each = (time.monotonic() - began) / (number + 1)
            yield played

    def _shared(self, play: Callable[[int], Played], numbers: range, least: int, helpers: int) -> Generator[Played]:
        """We play whatever a slow or dead helper owes. A race for a number only plays it twice, so there is no lock."""
        taken, done = mmap.mmap(-1, numbers.stop), dict[int, Played]()

        def take(below: int = numbers.stop) -> int | None:
            if (number := taken.find(_FREE, numbers.start, below)) < 0:
                return None
            taken[number] = 1
            return number

        def assist(pipe: Connection) -> None:
            if self._was_helped or self._repeats():
                for number in iter(take, None):
                    pipe.send((number, play(number)))

        def has_come(wanted: int) -> bool:
            for pipe in pipes:
                with suppress(EOFError, OSError):
                    while pipe.poll():
                        done.update([pipe.recv()])
                        self._was_helped = True
            return wanted in done

        with taken, ExitStack() as stack:
            pipes = [stack.enter_context(forked(assist)) for _ in range(helpers)]
            for wanted in numbers:
                while not has_come(wanted):
                    number = take(min(wanted + _MOST_AHEAD * helpers, least if wanted < least else numbers.stop))
                    if number is None:
                        wait(pipes, min(self._seconds_each, _LONGEST_WAIT))
                    if not (number is None and has_come(wanted)):
                        number = wanted if number is None else number
                        done[number] = play(number)
                yield done.pop(wanted)
                done = {number: played for number, played in done.items() if number > wanted}
