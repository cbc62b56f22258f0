"""Settings from their three sources: flags beat the file, and the file beats the preset."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, check_format
from dqnlab.presets import MAZE_ID, env_id, preset, short_name
from dqnlab.settings import Settings, coerce_all

RUN_FORMAT = 2
ADDED_IN_FORMAT_2: dict[str, Any] = {"short_returns": 0, "arrivals": 0}  # with the values that held before


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_config(path: PathLike) -> dict[str, Any]:
    values = read_toml(path)
    check_format(version := values.pop("format", RUN_FORMAT), RUN_FORMAT, path)
    try:
        values = (ADDED_IN_FORMAT_2 if version < 2 else {}) | coerce_all(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name in ("maze", "init"):  # a file beside the config is meant before one in the working directory
        if values.get(name) and (beside := Path(path).parent / values[name]).is_file():
            values[name] = str(beside)
    return values


def resolve(given: Mapping[str, Any], config: PathLike | None = None) -> Settings:
    filed, flags = read_config(config) if config else {}, coerce_all(given)
    if "env" in filed and env_id(filed["env"]) != env_id(flags.get("env", filed["env"])):
        raise InputError(f"{config} is for {short_name(filed['env'])}, not {short_name(flags['env'])}")
    chosen = filed | flags
    if not chosen.get("env"):
        raise InputError("name an environment: maze, lander or a Gymnasium id")
    layers = preset(chosen["env"], chosen.get("preset", "default")), filed, flags
    env_kwargs = {key: value for layer in layers for key, value in layer.get("env_kwargs", {}).items()}
    values: dict[str, Any] = layers[0] | chosen | {"env_kwargs": env_kwargs}
    settings = Settings(**values)
    for name in ("maze", "value_gif"):
        if getattr(settings, name) and env_id(settings.env) != MAZE_ID:
            raise InputError(f"{name} is a setting for the maze, not for {short_name(settings.env)}")
    to_toml(asdict(settings))  # a run that could not be saved is refused before it starts
    return settings


def to_toml(values: Mapping[str, Any]) -> str:
    try:
        return tomli_w.dumps({"format": RUN_FORMAT, **values})
    except TypeError:
        raise InputError("env_kwargs can hold only text, numbers, booleans, lists and tables") from None
