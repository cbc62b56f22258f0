"""Finding an SB3 zip and reading its members, with no pickle run and no module imported."""

import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, check_format

ZIP_FORMAT = 1
OUR_MEMBER = "dqnlab.json"
MOST_UNPACKED_BYTES = 10**9
SHIPPED = ("lander", "maze", "navigator")


def locate(source: PathLike) -> Path:
    """The zip that a path, a run's or study's folder, or a shipped model's name stands for."""
    path = Path(source)
    for found in (path, path / "model.zip", path / "best.zip", Path(f"{path}.zip")):
        if found.is_file():
            return found
    if source in SHIPPED:
        package = Path(__file__).parent
        checkout = package.parents[1] / "models"
        return (package / "models" if (package / "models").is_dir() else checkout) / f"{source}.zip"
    if path.is_dir():
        raise InputError(f"{source} holds no model.zip")
    raise InputError(f"{source}: no such file, and the shipped models are {', '.join(SHIPPED)}")


def _checked(file: Any) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
        archive.close()
        raise InputError(f"it unpacks to over the limit of {MOST_UNPACKED_BYTES // 10**9} GB")
    return archive


class Archive:
    def __init__(self, source: PathLike) -> None:
        self.path = locate(source)
        self.in_folder = self.path.parent == Path(source)
        wanted = {"data", OUR_MEMBER, "policy.pth", "policy.optimizer.pth", "_stable_baselines3_version"}
        try:
            with _checked(self.path) as archive:
                self._members = {name: archive.read(name) for name in wanted.intersection(archive.namelist())}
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

    def tensors(self, name: str) -> Any:
        """A state dict, through torch's reader for tensors alone; None if the zip has none."""
        if name not in self._members:
            return None
        content = self._members[name]
        try:
            if zipfile.is_zipfile(io.BytesIO(content)):
                _checked(io.BytesIO(content)).close()
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError, EOFError):
            raise InputError(f"{name} is damaged, or holds more than tensors") from None
