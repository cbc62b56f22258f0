"""Finding an SB3 zip and reading its members, with no pickle run and no module imported."""

import io
import json
import pickle
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, check_format
from dqnlab.storage.run_folder import MODEL, seed_folders

ZIP_FORMAT = 3
OUR_MEMBER = "dqnlab.json"
MOST_UNPACKED_BYTES = 10**9
_MEMBERS = ("data", OUR_MEMBER, "policy.pth", "policy.optimizer.pth", "_stable_baselines3_version")
_PACKAGE = Path(__file__).parents[2]
_MODELS = _PACKAGE / "models" if any(_PACKAGE.glob("models/*.zip")) else _PACKAGE.parents[1] / "models"  # a checkout's
SHIPPED = tuple(sorted(path.stem for path in _MODELS.glob("*.zip")))


def locate(source: PathLike) -> Path:
    """The zip, packed or not, that a path, a run's or study's folder, or a shipped model's name stands for."""
    path = Path(source)
    for found in (path, path / MODEL, path / "best.zip", Path(f"{path}.zip")):
        if found.is_file():
            return found
    if source in SHIPPED:
        return _MODELS / f"{source}.zip"
    if (path / "policy.pth").is_file():
        return path
    if seeds := seed_folders(path):
        raise InputError(f"{source} holds a run for each of several seeds; name one, such as {seeds[0]}")
    if path.is_dir():
        raise InputError(f"{source} holds no {MODEL}")
    raise InputError(f"{source}: no such file, and the shipped models are {', '.join(SHIPPED)}")


def _check_sizes(sizes: Iterable[int]) -> None:
    if sum(sizes) > MOST_UNPACKED_BYTES:
        raise InputError(f"it unpacks to over the limit of {MOST_UNPACKED_BYTES // 10**9} GB")


def _read_members(source: Path | io.BytesIO) -> dict[str, bytes]:
    if isinstance(source, Path) and source.is_dir():  # browsers unpack the zips that they download
        files = [source / name for name in _MEMBERS if (source / name).is_file()]
        _check_sizes(file.stat().st_size for file in files)
        return {file.name: file.read_bytes() for file in files}
    with zipfile.ZipFile(source) as archive:
        _check_sizes(member.file_size for member in archive.infolist())
        names = archive.namelist()
        # Packed again, it has its members inside a folder.
        folders = [name.removesuffix("policy.pth") for name in names if name.rpartition("/")[2] == "policy.pth"]
        if len(folders) > 1 and "" not in folders:
            raise InputError("it holds several unpacked models; unpack it, and name one of its folders")
        folder = min(folders, default="")
        return {name: archive.read(folder + name) for name in _MEMBERS if folder + name in names}


class Archive:
    def __init__(self, source: PathLike, content: bytes | None = None) -> None:
        """With `content`, the source only names it in messages."""
        self.path = locate(source) if content is None else Path(source)
        self.in_folder = self.path.parent == Path(source)
        try:
            self._members = _read_members(self.path if content is None else io.BytesIO(content))
            if not {"data", "policy.pth"} <= self._members.keys():
                raise InputError("it is a zip, but not an SB3 model")
            self.data, self.ours = (dict(json.loads(self._members.get(name, "{}"))) for name in ("data", OUR_MEMBER))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
            raise self.refusal("it is not a zip file, or is cut short or damaged") from None
        except InputError as error:
            raise self.refusal(str(error)) from None
        except (ValueError, TypeError):
            raise self.refusal("its JSON is damaged") from None
        self.sb3_version = self._members.get("_stable_baselines3_version", b"unknown").decode(errors="replace")
        if self.ours:
            check_format(self.ours.get("format"), ZIP_FORMAT, self.path)

    def refusal(self, reason: str) -> InputError:
        return InputError(f"cannot load {self.path}: {reason}")

    def packed(self) -> bytes:
        """As a zip that SB3 opens, in whichever way it was stored."""
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for name, member in self._members.items():
                archive.writestr(zipfile.ZipInfo(name), member)
        return content.getvalue()

    def tensors(self, name: str) -> Any:
        """A state dict, through torch's reader for tensors alone; None if the zip has none."""
        if name not in self._members:
            return None
        content = self._members[name]
        try:
            if zipfile.is_zipfile(io.BytesIO(content)):
                with zipfile.ZipFile(io.BytesIO(content)) as inner:
                    _check_sizes(member.file_size for member in inner.infolist())
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError, EOFError):
            raise InputError(f"{name} is damaged, or holds more than tensors") from None


def file_content(source: PathLike) -> bytes:
    """The zip's own bytes, or those of a new one if it was unpacked."""
    path = locate(source)
    return path.read_bytes() if path.is_file() else Archive(path).packed()
