"""The error for anything that a user can put right, and which errors are told in one line."""

import re
import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from types import FrameType

_OUT_OF_MEMORY = re.compile(
    "failed to map segment|allocate memory|bad_alloc|can't start new thread|out of memory", re.I
)
_ENTER_ENVIRONMENTS = ("gymnasium.", "dqnlab.tasks.spec")  # the modules that call a user's environment


class InputError(ValueError):
    """Commands print its message alone, with no traceback."""


def is_bad_input(error: BaseException) -> bool:
    # By name, because importing the mazes' package would slow down every error in a flag.
    return isinstance(error, InputError) or type(error).__name__ == "MazeError"


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    known = list(known)
    if nearest := get_close_matches(name, known, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {nearest[0]!r}?")
    return InputError(f"unknown {what} {name!r}" + (f"; there are {', '.join(known)}" if len(known) < 12 else ""))


def one_line(error: BaseException) -> str | None:
    """The cause of a user's mistake or a machine's fault. None for a bug, which needs its traceback."""
    if is_bad_input(error):
        return " ".join(str(error).split())
    if is_from_users_env(error):
        return None
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        cause = str(error).strip().rpartition("\n")[2]
        return "out of memory" + (f": {cause:.200}" if cause else "")
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return None


def sendable(error: Exception) -> Exception:
    """For another process. A traceback cannot be pickled, so an error that needs one carries it as text."""
    if (line := one_line(error)) is None:
        return RuntimeError("".join(traceback.format_exception(error)))
    return error if is_bad_input(error) else OSError(line)


def is_from_users_env(error: BaseException) -> bool:
    """Whether it was raised in the code of an environment that the user wrote."""
    in_env = False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        in_env |= frame.f_globals.get("__name__", "").startswith(_ENTER_ENVIRONMENTS)
        in_env |= hasattr(type(frame.f_locals.get("self")), "unwrapped")
        if in_env and not _is_library(frame):
            return True
    return error.__cause__ is not None and is_from_users_env(error.__cause__)


def _package(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def is_installed(file: str) -> bool:
    """Whether this is a file of Python's or of an installed package, and so is not the user's own."""
    return file.startswith((sysconfig.get_path("stdlib"), "<frozen")) or bool(re.search("(site|dist)-packages", file))


def _is_library(frame: FrameType) -> bool:
    return is_installed(frame.f_code.co_filename) or _package(frame).startswith(("dqnlab", "gymnasium"))
