"""Which files in a folder dqnlab wrote. It replaces and deletes no others.

A manifest in the folder lists each such file with a digest of its content, so a file that the user has since changed
or replaced is the user's. Runs, groups and studies all write through this class.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from dqnlab.common.errors import InputError
from dqnlab.common.files import UNFINISHED, PathLike, replacing, write_bytes
from dqnlab.common.system import file_name

MANIFEST, LOCK = ".dqnlab.json", ".lock"
_ANY_CONTENT = "any"


class OwnedFolder:
    """Every method that writes needs the folder to be `locked`."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._read()

    def _read(self) -> None:
        self.owner = ""  # what the files belong to, where that is not the user's own run
        self._digests: dict[str, list[str]] = {}
        self.has_manifest = os.path.lexists(self.path / MANIFEST)
        if not self.has_manifest:
            self._adopt_earlier_files()
            return
        try:
            stored = json.loads((self.path / MANIFEST).read_bytes())
            self.owner, self._digests = stored["owner"], dict(stored["files"])
            if any(Path(name).is_absolute() or ".." in Path(name).parts for name in self._digests):
                raise ValueError
        except (ValueError, LookupError, TypeError, IsADirectoryError):
            raise InputError(f"{self.path / MANIFEST} is damaged, or is not dqnlab's; move it away") from None

    def _adopt_earlier_files(self) -> None:
        """Folders of formats 1 and 2 have no manifest, so a subclass says here what they held."""

    def adopt(self, names: Iterable[str]) -> None:
        self._digests |= {name: [_ANY_CONTENT] for name in names if self.has(name)}

    def lists(self, name: str) -> bool:
        return name in self._digests

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def is_ours(self, name: str) -> bool:
        known = self._digests.get(name, [])
        return _ANY_CONTENT in known or (bool(known) and self._digest_of(name) in known)

    def _digest_of(self, name: str) -> str | None:
        if not (self.path / name).is_file():
            return None
        with (self.path / name).open("rb") as file:
            return _digest(file)

    def clash(self, names: Iterable[str]) -> str | None:
        """The first of these names that a file of the user's has."""
        return next((name for name in names if self.has(name) and not self.is_ours(name)), None)

    def check(self, names: Iterable[str]) -> None:
        if name := self.clash(names):
            fault = "is damaged, or was changed after dqnlab wrote it" if self.lists(name) else "is not dqnlab's"
            raise InputError(f"{self.path / name} {fault}, and would be overwritten; move it, or use another folder")

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        if self.has(LOCK) and not ((self.path / LOCK).is_file() and not (self.path / LOCK).stat().st_size):
            self.check([LOCK])  # ours is always empty, and locking would empty the user's
        lock = FileLock(self.path / LOCK)
        try:
            lock.acquire(timeout=-1 if wait else 0)
        except Timeout:
            raise Busy(f"another process is writing {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            self._read()
            for leftover in self.path.glob(UNFINISHED):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def save_manifest(self) -> None:
        write_bytes(self.path / MANIFEST, json.dumps({"owner": self.owner, "files": self._digests}, indent=1).encode())
        self.has_manifest = True

    @contextmanager
    def writing(self, name: str, editable: bool = False) -> Iterator[IO[bytes]]:
        """An `editable` file is replaced even if the user has changed it, so its writer must keep those changes."""
        earlier = self._digest_of(name)
        if earlier not in self._digests.get(name, ()) and not (editable and self.lists(name)):
            self.check([name])
        with replacing(self.path / name) as file:
            yield file
            file.seek(0)
            # The manifest goes first and lists both versions, so that a kill between the two renames does no harm.
            self._digests[name] = [_digest(file), *filter(None, [earlier])]
            self.save_manifest()

    def write(self, name: str, content: bytes, editable: bool = False) -> Path:
        with self.writing(name, editable) as file:
            file.write(content)
        return self.path / name

    def reserve(self, name: str) -> Path:
        """For a log, a database or a folder, which grows in place."""
        if not self.lists(name):
            self.check([name])
            self._digests[name] = [_ANY_CONTENT]
            self.save_manifest()
        return self.path / name

    def remove(self, name: str) -> None:
        self.check([name])
        (self.path / name).unlink(missing_ok=True)

    def is_untouched(self) -> bool:
        return not self.clash(self._digests)

    def clear(self) -> None:
        """Delete all that is ours, and those of our folders that this leaves empty."""
        for name in sorted(filter(self.is_ours, self._digests), reverse=True):
            if not (path := self.path / name).is_dir():
                path.unlink(missing_ok=True)
            elif not any(path.iterdir()):
                path.rmdir()
        self._digests = {name: known for name, known in self._digests.items() if (self.path / name).is_dir()}
        self.save_manifest()


class Busy(InputError):
    """Another process holds the folder's lock."""


def _digest(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def make_folder(path: PathLike) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None
    return Path(path)


def make_numbered_folder(parent: str, name: str) -> Path:
    for number in count(1):
        try:
            (folder := make_folder(parent) / f"{file_name(name)}-{number:03}").mkdir()
            break
        except FileExistsError:
            continue
    return folder
