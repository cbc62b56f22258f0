"""What `import dqnlab` offers, and what the commands call. docs/python.md describes it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakKeyDictionary

import gymnasium as gym

from dqnlab.agent.dqn import DQN
from dqnlab.common.control import Control, Progress, foreground
from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, write_bytes
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab.common.system import file_name
from dqnlab.config.checks import to_number
from dqnlab.config.files import note_removed_settings
from dqnlab.config.settings import Settings
from dqnlab.config.zoo import is_zoo_file
from dqnlab.evaluation import models
from dqnlab.evaluation.scores import Evaluation
from dqnlab.parallel import groups
from dqnlab.storage.owned import make_folder
from dqnlab.storage.run_folder import CONFIG, runs_in
from dqnlab.storage.run_groups import Groups, read_groups
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.environments import SavedAgent
from dqnlab.storage.zips.models import rebuild
from dqnlab.tasks import callables
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.registry import profile_of
from dqnlab.tasks.resolving import resolve, resolve_for_new_run
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training import run
from dqnlab.training.result import Result
from dqnlab.viz import playback
from dqnlab.viz.options import CURVES, FORMATS, FigureOptions
from dqnlab.viz.run import draw_run, drawing_ahead

if TYPE_CHECKING:
    from dqnlab.viz.comparison import Comparison

Env = str | Callable[..., gym.Env]  # a name, an id or a factory
_loaded_from = WeakKeyDictionary[DQN, Archive]()  # a loaded model is scored in the environment that its zip records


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


def load(source: PathLike, env: Any = None, device: str = "auto", **options: Any) -> DQN:
    """The DQN in a zip, a run's folder or a shipped model. `options` replace its saved settings."""
    model = rebuild(archive := Archive(source), env, device, **options)
    if env is None:
        _loaded_from[model] = archive
    return model


def _saved(source: PathLike, env: Env | None, overrides: dict[str, Any]) -> SavedAgent:
    wrappers = overrides.pop("wrappers", None)
    return SavedAgent(Archive(source), env, overrides, wrappers)


def make_env(source: PathLike, env: Env | None = None, render_mode: str | None = None, **overrides: Any) -> gym.Env:
    """The environment that a zip acts in. `env` names one that it does not record, and `overrides` go to it."""
    return _saved(source, env, overrides).open(render_mode).env


def evaluate(
    source: Any, episodes: int = 100, seed: int = FIRST_TEST_SEED, env: Any = None, **overrides: Any
) -> Evaluation:
    """Greedy episodes on reset seeds from `seed` up. `overrides`, such as `maze=`, go to the environment.

    `source` is what `load` takes, or a model. A model is scored in `env`, or else in a copy of its own environment.
    """
    seeds = reset_seeds(seed, episodes)
    if not hasattr(source, "predict"):
        return _saved(source, env, overrides).evaluate(seeds, Progress())
    wrappers, target = overrides.pop("wrappers", None), None
    if source in _loaded_from and not isinstance(env, gym.Env) and source.get_env() is None:
        saved = SavedAgent(archive := _loaded_from[source], env, overrides, wrappers)
        task, name, target = saved.open(), saved.spec.id, archive.ours.get("target") if env is None else None
    elif env is None or isinstance(env, gym.Env):
        if overrides or wrappers:
            raise InputError("an environment that is already made takes no arguments; name one with env=")
        copied = models.own_env(source) if env is None else models.copy_of(env)
        name = copied.unwrapped.spec.id if copied.unwrapped.spec else type(copied.unwrapped).__name__
        task = profile_of(copied)(copied)
    else:
        spec = EnvSpec.create(callables.to_text(env), overrides, list(map(callables.to_text, wrappers or ())))
        task, name = spec.open(), spec.id
    with task:
        return models.score_model(source, task, name, seeds, task.default_target() if target is None else target)


def reset_seeds(first: Any, episodes: Any) -> range:
    first = to_number("seed", first, int, 0, 2**32 - 1)
    return range(first, first + to_number("episodes", episodes, int, 1, 10**7))


def watch(
    source: PathLike,
    gif: PathLike | None = None,
    episodes: int = 1,
    seed: int = FIRST_TEST_SEED,
    env: Env | None = None,
    **overrides: Any,
) -> list[Episode]:
    """Show an agent in a window. With `gif`, or with no screen, write a GIF; or an MP4, if `gif` ends so."""
    return list(show_agent(_saved(source, env, overrides), reset_seeds(seed, episodes), gif))


def show_agent(agent: SavedAgent, seeds: range, gif: PathLike | None) -> Iterator[Episode]:
    playback.check_drawable(agent.spec)
    with agent.acting(playback.RENDER_MODE) as (task, policy):
        if gif is None and playback.has_screen():
            yield from playback.show(task, seeds, lambda _: policy)
            return
        path = picture_path(gif, file_name(agent.spec.name), ".gif", ".mp4")
        record = playback.record_video if path.suffix.lower() == ".mp4" else playback.record
        episodes, content = record(policy, task, seeds)
        write_bytes(path, content)
        yield from episodes
        print(f"Wrote {path}")


def compare(*runs: Any, out: PathLike | Sequence[PathLike] | None = None, **options: Any) -> "Comparison":
    """Each argument is a group: `[NAME=]` a run, a folder of runs or a pattern, or what `train` gave.

    A dict names its groups. `out` is one or several files to write, and `options` are those of docs/figures.md.
    """
    return _written(out, _groups(runs), FigureOptions.checked(options))


def plot(runs: Any, out: PathLike | Sequence[PathLike] | None = None, **options: Any) -> "Comparison":
    """The curves of one run or of one group of seeds, with the same arguments as `compare`."""
    return _written(out, _groups([runs]), FigureOptions.checked(options), CURVES)


def _groups(groups: Sequence[Any]) -> Groups:
    def place(runs: Any) -> str:
        if not isinstance(runs, list | tuple):
            return os.fspath(runs)
        if not runs or list(map(Path, runs)) != runs_in(Path(runs[0]).parent):
            raise InputError("a list must hold all the runs of one folder, as train(seeds=N) gives them")
        return str(Path(runs[0]).parent)

    pairs = [pair for one in groups for pair in (one.items() if isinstance(one, Mapping) else [(None, one)])]
    names = {f"\0{number}\0": str(name) for number, (name, _) in enumerate(pairs)}  # the user's may hold an =
    texts = [
        place(runs) if name is None else f"{key}={place(runs)}" for key, (name, runs) in zip(names, pairs, strict=True)
    ]
    return {re.sub("\0.*\0", lambda key: names[key[0]], name): runs for name, runs in read_groups(texts).items()}


def _written(out: PathLike | Sequence[PathLike] | None, *arguments: Any) -> "Comparison":
    from dqnlab.viz.comparison import Comparison  # it loads matplotlib

    comparison = Comparison(*arguments)
    given: Any = out if isinstance(out, list | tuple) else [] if out is None else [out]
    for path in [picture_path(one, "", *(f".{form}" for form in (*FORMATS, "csv"))) for one in given]:
        write_bytes(path, comparison.encoded(path.suffix[1:].lower()))
    return comparison


def picture_path(given: PathLike | None, stem: str, *suffixes: str) -> Path:
    """The path that the user gave, or else the first free one."""
    if given is None:
        names = (Path(f"{stem}{f'-{number}' * (number > 1)}{suffixes[0]}") for number in count(1))
        return next(name for name in names if not (name.exists() or name.is_symlink()))
    if Path(given).suffix.lower() not in suffixes:
        raise InputError(f"{given} must end in {' or '.join(suffixes)}")
    make_folder(Path(given).parent)
    return Path(given)
