"""Sharing a long series of episodes among the cores. They come out as if one process had played them in order."""

import mmap
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from dqnlab.common.cores import forked, spare_cores

Played = TypeVar("Played")

_ALONE_SECONDS = 0.04  # most series are given up sooner
_SECONDS_FOR_A_HELPER = 0.08  # of work left, to repay the fork
_MOST_HELPERS = 7
_FREE = b"\0"


def in_order(play: Callable[[int], Played], count: int, repeats: Callable[[], bool]) -> Generator[Played]:
    """`play` of each number below `count`. Close it to give up early.

    `repeats` says whether an episode depends on its number alone. Only helpers ask it, so it may use the environment.
    """
    began = time.monotonic()
    for number in range(count):
        if (seconds := time.monotonic() - began) > _ALONE_SECONDS and number:
            worth = int(seconds / number * (count - number) / _SECONDS_FOR_A_HELPER)
            if helpers := min(worth, count - number - 1, spare_cores(), _MOST_HELPERS):
                yield from _shared(play, range(number, count), repeats, helpers)
                return
        yield play(number)


def _shared(
    play: Callable[[int], Played], numbers: range, repeats: Callable[[], bool], helpers: int
) -> Generator[Played]:
    """A helper may be slow or dead, so we never wait for one. A race for a number only plays it twice."""
    taken = mmap.mmap(-1, numbers.stop)
    done: dict[int, Played] = {}

    def take() -> int | None:
        if (number := taken.find(_FREE, numbers.start)) < 0:
            return None
        taken[number] = 1
        return number

    def assist(pipe: Connection) -> None:
        if repeats():
            for number in iter(take, None):
                pipe.send((number, play(number)))

    with taken, ExitStack() as stack:
        pipes = [stack.enter_context(forked(assist)) for _ in range(helpers)]
        for wanted in numbers:
            while True:
                for pipe in pipes:
                    with suppress(EOFError, OSError):
                        while pipe.poll():
                            done.update([pipe.recv()])
                if wanted in done:
                    break
                # An episode that a helper took long ago is overdue.
                number = None if len(done) > 8 * helpers else take()
                number = wanted if number is None else number
                done[number] = play(number)
            yield done.pop(wanted)
            done = {number: played for number, played in done.items() if number > wanted}
