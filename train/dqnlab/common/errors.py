"""The error for anything that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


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
