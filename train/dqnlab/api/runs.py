"""Training and resuming."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, overload

from dqnlab.api.agents import Env
from dqnlab.common.control import Control, foreground
from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike
from dqnlab.config.checks import to_number
from dqnlab.config.files import note_removed_settings
from dqnlab.config.settings import Settings
from dqnlab.config.zoo import is_zoo_file
from dqnlab.parallel import groups
from dqnlab.storage.run_folder import CONFIG, runs_in
from dqnlab.storage.zips.archive import Archive
from dqnlab.tasks import callables
from dqnlab.tasks.resolving import resolve, resolve_for_new_run
from dqnlab.training import run
from dqnlab.training.result import Result
from dqnlab.viz.run import draw_run, drawing_ahead


@overload
def train(env: Env = ..., *, seeds: None = None, **options: Any) -> Result: ...
@overload
def train(env: Env = ..., *, seeds: int, **options: Any) -> list[Result]: ...
def train(  # type: ignore[misc]
    env: Env = "",
    *,
    seeds: int | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Any = None,
    quiet: bool = False,
    **settings: Any,
) -> Result | list[Result]:
    """Train in a new run folder, or with `seeds`, so many runs across the cores. Any setting is a keyword."""
    resolved = _resolve(settings | ({"env": env} if env != "" else {}), config)
    if seeds is not None:
        _check_no_callback(callback)
        return _finish_group(groups.prepare(resolved, to_number("seeds", seeds, int, 1, 10**4), out), {}, quiet)
    with foreground(quiet) as control:
        return start_run(resolved, out, control, callback=callback)


def resume(
    folder: PathLike,
    *,
    env: Env | None = None,
    wrappers: Any = (),
    callback: Any = None,
    quiet: bool = False,
    **changes: Any,
) -> Any:
    """Go on with a run, and give its result; or with a group of seeds, and give a list of them.

    `env` and `wrappers` are needed only where the run was given some that cannot be imported.
    """
    runs = runs_in(folder)
    stored = resolve({}, runs[0] / CONFIG)
    for text, again in zip([stored.env, *stored.wrappers], [env, *wrappers], strict=False):
        callables.give_again(text, again)
    if runs != [Path(folder)]:
        _check_no_callback(callback)
        return _finish_group(Path(folder), changes, quiet)
    with foreground(quiet) as control:
        return resume_run(Path(folder), control, changes, callback=callback)


def _resolve(given: dict[str, Any], config: PathLike | None) -> Settings:
    settings = resolve_for_new_run(given, config)
    if config and not is_zoo_file(config):
        note_removed_settings(config)
    if (
        settings.init
        and settings.env_kwargs
        and isinstance(recorded := Archive(settings.init).ours.get("env_kwargs"), dict)
    ):
        # The zip must see what it was trained on, which today's preset may have changed.
        usual = {key: recorded[key] for key in settings.env_kwargs if key in recorded}
        return resolve_for_new_run(given, config, usual)
    return settings


def _check_no_callback(callback: Any) -> None:
    if callback is not None:
        raise InputError("a callback cannot follow seeds into other processes; train them one at a time")


def _finish_group(folder: Path, changes: dict[str, Any], quiet: bool) -> list[Result]:
    stored = resolve({}, runs_in(folder)[0] / CONFIG)
    job = callables.carrying([stored.env, *stored.wrappers], partial(resume_run, changes=changes))
    return groups.finish(folder, job, quiet)


def start_run(
    settings: Settings, out: PathLike | None, control: Control, owner: str = "", callback: Any = None
) -> Result:
    return _with_pictures(settings, partial(run.start, settings, out, control, owner, callback))


def resume_run(
    folder: Path, control: Control, changes: dict[str, Any] | None = None, owner: str = "", callback: Any = None
) -> Result:
    return _with_pictures(None, partial(run.resume, folder, changes or {}, control, owner, callback))


def _with_pictures(settings: Settings | None, finish: Callable[[], Result]) -> Result:
    with drawing_ahead(settings is not None and settings.has_pictures) as draw:
        result = finish()
        if (settings or resolve({}, result.folder / CONFIG)).has_pictures:
            draw_run(result.folder, draw)
    return result
