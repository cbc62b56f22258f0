"""How a command ends: its exit code, and one line for anything that is not a bug."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dqnlab.common.control import Interrupted
from dqnlab.common.errors import is_bad_input, one_line

BAD_INPUT, FAULT, STOPPED = 2, 1, 130


@contextmanager
def short_errors(program: str) -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a console that lacks a character
    try:
        yield
    except KeyboardInterrupt as stop:
        print((isinstance(stop, Interrupted) and str(stop)) or "Stopped.", file=sys.stderr)
        sys.exit(STOPPED)
    except BrokenPipeError as error:  # as in `dqnlab info lander | head -1`
        if one_line(error) is None:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(FAULT)
    except Exception as error:
        if (line := one_line(error)) is None:
            raise
        print(f"{program}: {line}", file=sys.stderr)
        sys.exit(BAD_INPUT if is_bad_input(error) else FAULT)
