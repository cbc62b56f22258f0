"""Writing files so that a crash or a full disk leaves the old version whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dqnlab.common import system
from dqnlab.common.errors import InputError

PathLike = str | os.PathLike[str]
UNFINISHED = ".*.dqnlab-part"  # the names of files that a killed process was writing


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, or of a symbolic link's target, once it is complete."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    beside = target.with_name(UNFINISHED.replace("*", os.urandom(8).hex()))
    try:
        with beside.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, beside)
        system.replace(beside, target)
    except OSError as error:
        if error.filename not in (None, str(beside)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        beside.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def check_format(found: Any, newest: int, what: PathLike) -> None:
    if not isinstance(found, int) or found > newest:
        raise InputError(f"{what} has format version {found}, and this dqnlab reads up to {newest}; upgrade dqnlab")
