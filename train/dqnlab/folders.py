"""Run folders: their files, making a new one, and keeping a second writer out."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, check_format
from dqnlab.config import RUN_FORMAT

CONFIG, MODEL, RESULT, CHECKPOINT, EXPLORED = (
    "config.toml",
    "model.zip",
    "result.json",
    "checkpoint.npz",
    "explored.npz",
)
MAZE, INIT = "maze.json", "init.zip"
_OURS = (CONFIG, MODEL, RESULT, CHECKPOINT, EXPLORED, MAZE, INIT, "curve.png", "returns.png", "values.*", "seed-*")


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)


def make(out: PathLike | None, parent: str, name: str) -> Path:
    """`out`, or else the first free numbered folder under `parent`."""
    try:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
            return Path(out)
        Path(parent).mkdir(exist_ok=True)
        for number in count(1):
            try:
                (folder := Path(parent, f"{file_name(name)}-{number:03}")).mkdir()
                break
            except FileExistsError:
                continue
        return folder
    except OSError as error:
        raise InputError(f"cannot make the folder {out or parent}: {error.strerror}") from None


def check_unused(folder: Path) -> None:
    if any(found for pattern in (CONFIG, "seed-*") for found in folder.glob(pattern)):
        raise InputError(f"{folder} already holds a run; choose another --out, or go on with: dqnlab resume {folder}")
    for pattern in _OURS:
        for found in folder.glob(pattern):
            raise InputError(f"a run would overwrite {found}; choose another --out")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        for leftover in folder.glob(".*.part"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def runs_in(folder: PathLike) -> list[Path]:
    """The folder if it is a run, and else the runs directly inside it."""
    folder = Path(folder)
    runs = [folder] if (folder / CONFIG).is_file() else [config.parent for config in folder.glob(f"*/{CONFIG}")]
    if not runs:
        raise InputError(f"{folder} holds no run" if folder.exists() else f"{folder}: no such folder")
    return sorted(runs, key=lambda run: (len(run.name), run.name))


def read_result(folder: Path) -> dict[str, Any]:
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder} has not finished; go on with: dqnlab resume {folder}")
    try:
        result = dict(json.loads((folder / RESULT).read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{folder / RESULT} is damaged") from None
    check_format(result.get("format"), RUN_FORMAT, folder / RESULT)
    return result
