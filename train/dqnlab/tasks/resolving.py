"""Settings from their three sources: flags beat the file, and the file beats the task's preset."""

from collections.abc import Mapping
from typing import Any

from dqnlab.common.errors import InputError, unknown
from dqnlab.common.files import PathLike
from dqnlab.config.checks import coerce_all
from dqnlab.config.files import read_settings
from dqnlab.config.settings import Settings
from dqnlab.tasks.presets import Preset
from dqnlab.tasks.registry import env_id, profile_named, short_name


def preset(env: str, name: str) -> Preset:
    available = profile_named(env).presets
    if name not in available:
        raise unknown(f"{short_name(env)} preset", name, available)
    return available[name]


def resolve(given: Mapping[str, Any], config: PathLike | None = None) -> Settings:
    (filed, is_stored), flags = read_settings(config) if config else ({}, False), coerce_all(given)
    if "env" in filed and env_id(filed["env"]) != env_id(flags.get("env", filed["env"])):
        raise InputError(f"{config} is for {short_name(filed['env'])}, not {short_name(flags['env'])}")
    chosen = filed | flags
    if not chosen.get("env"):
        raise InputError("name an environment: maze, lander or a Gymnasium id")
    base = preset(chosen["env"], chosen.get("preset", "default"))
    # A stored file's arguments are complete: one that a preset has gained since would change its environment.
    layers = (filed, flags) if is_stored and "env_kwargs" in filed else (base, filed, flags)
    env_kwargs = {key: value for layer in layers for key, value in layer.get("env_kwargs", {}).items()}
    values: dict[str, Any] = base | chosen | {"env_kwargs": env_kwargs}
    return Settings(**values)
