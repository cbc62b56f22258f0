"""Nested JSON values and arrays in one .npz file, with no pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from dqnlab.common.errors import InputError
from dqnlab.common.files import check_format
from dqnlab.config.files import RUN_FORMAT

_ARRAY = ":array:"


def write(file: IO[bytes], state: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = value
        return {_ARRAY: name}

    text = json.dumps({"format": RUN_FORMAT} | state, default=set_aside)
    np.savez(file, allow_pickle=False, state=np.frombuffer(text.encode(), np.uint8), **arrays)


def read(path: Path) -> dict[str, Any]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            text = arrays["state"].tobytes()
            state = json.loads(text, object_hook=lambda value: arrays[value[_ARRAY]] if _ARRAY in value else value)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, zlib.error):
        raise InputError(f"{path} is damaged") from None
    check_format(state.get("format"), RUN_FORMAT, path)
    return state
