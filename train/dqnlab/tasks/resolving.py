"""Settings from their three sources: flags beat the file, and the file beats the task's preset."""

from collections.abc import Mapping
from typing import Any

from dqnlab.common.errors import InputError, unknown
from dqnlab.common.files import PathLike
from dqnlab.config import sb3_names, zoo
from dqnlab.config.files import SettingsFile, read_settings
from dqnlab.config.settings import Settings
from dqnlab.tasks.callables import to_text
from dqnlab.tasks.presets import Preset
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.registry import env_id, profile_named, short_name


def _preset(chosen: Mapping[str, Any], profile: type[TaskProfile] | None) -> Preset:
    env, name = chosen["env"], chosen.get("preset", "default")
    available = (profile or profile_named(env)).presets_for(chosen)
    if name not in available:
        raise unknown(f"{short_name(env)} preset", name, available)
    return available[name]


def with_callables_as_text(given: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(given)
    if hasattr(values.get("env"), "observation_space") and not callable(values["env"]):
        raise InputError("a run needs several copies of its environment, so env must be a function that makes one")
    if "env" in values:
        values["env"] = to_text(values["env"])
    if "wrappers" in values:
        wrappers = values["wrappers"] if isinstance(values["wrappers"], list | tuple) else [values["wrappers"]]
        values["wrappers"] = list(map(to_text, wrappers))
    return values


def read_layers(given: Mapping[str, Any], config: PathLike | None) -> tuple[SettingsFile, dict[str, Any]]:
    """The file's values and the given ones, under our names."""
    flags = sb3_names.translated(with_callables_as_text(given))
    if not config:
        return SettingsFile({}, False), flags
    if not zoo.is_zoo_file(config):
        return read_settings(config), flags
    if not (env := flags.get("env")):
        raise InputError(f"name the environment whose entry in {config} is meant")
    ids = [env_id(env).rpartition(":")[2], env, *profile_named(env).retired_ids]
    return SettingsFile(zoo.read_entry(config, ids), False), flags


def resolve(
    given: Mapping[str, Any],
    config: PathLike | None = None,
    usual_kwargs: Mapping[str, Any] | None = None,
    profile: type[TaskProfile] | None = None,
) -> Settings:
    """`usual_kwargs` take the place of the preset's arguments for the environment. It makes no environment."""
    (filed, is_stored), flags = read_layers(given, config)
    if "env" in filed and env_id(filed["env"]) != env_id(flags.get("env", filed["env"])):
        raise InputError(f"{config} is for {short_name(filed['env'])}, not {short_name(flags['env'])}")
    chosen = (
        filed
        | flags
        | {"env_kwargs": {**(usual_kwargs or {}), **filed.get("env_kwargs", {}), **flags.get("env_kwargs", {})}}
    )
    if not chosen.get("env"):
        raise InputError("name an environment: maze, lander or a Gymnasium id")
    base = _preset(chosen, profile)
    # A stored file's arguments are complete: one that a preset has gained since would change its environment.
    env_kwargs = ({} if is_stored and "env_kwargs" in filed else base.get("env_kwargs", {})) | chosen["env_kwargs"]
    return sb3_names.settled(base | chosen | {"env_kwargs": env_kwargs})


def resolve_for_new_run(
    given: Mapping[str, Any], config: PathLike | None = None, usual_kwargs: Mapping[str, Any] | None = None
) -> Settings:
    """As `resolve`, but the environment is made to see whether it needs the presets for pictures."""
    from dqnlab.tasks.spec import EnvSpec  # it imports gymnasium, which `--help` does without

    settings = resolve(given, config, usual_kwargs)
    profile = EnvSpec.create(settings.env, settings.env_kwargs, settings.wrappers).profile
    return resolve(given, config, usual_kwargs, profile) if profile.is_visual else settings
