"""Settings files, in TOML. One that dqnlab wrote begins with its format, and holds every setting."""

import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, check_format
from dqnlab.config.sb3_names import translated
from dqnlab.config.settings import METADATA, REMOVED, added_since

RUN_FORMAT = 5


class SettingsFile(NamedTuple):
    values: dict[str, Any]
    is_stored: bool  # whether a run or a study wrote it


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_settings(path: PathLike) -> SettingsFile:
    values = read_toml(path)
    is_stored = "format" in values
    check_format(version := values.pop("format", RUN_FORMAT), RUN_FORMAT, path)
    values = {name: value for name, value in values.items() if version >= 3 or name not in REMOVED}
    try:
        values = added_since(version) | translated(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name, value in values.items():
        if METADATA[name].is_file and value and (beside := Path(path).parent / value).is_file():
            values[name] = str(beside)
    return SettingsFile(values, is_stored)


def note_removed_settings(path: PathLike) -> None:
    stored = read_toml(path)
    if used := [name for name in REMOVED if stored.get(name)]:
        print(f"{path} has {' and '.join(used)}, which dqnlab no longer has; training goes without.", file=sys.stderr)


def to_toml(values: Mapping[str, Any], earlier: str = "") -> str:
    """An `earlier` version of the file keeps any comments that the user has added to it."""
    import tomlkit  # only a run needs it, and `--help` should not wait

    document = tomlkit.parse(earlier)
    for name in REMOVED:
        document.pop(name, None)
    for name, value in {"format": RUN_FORMAT, **values}.items():
        if document.get(name) != (value := list(value) if isinstance(value, tuple) else value):
            document[name] = value
    return tomlkit.dumps(document)
