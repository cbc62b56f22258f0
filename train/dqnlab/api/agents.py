"""Loading, scoring and watching a trained agent."""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym

from dqnlab.agent.dqn import DQN
from dqnlab.api.figures import picture_path
from dqnlab.common.control import Progress
from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, write_bytes
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab.common.system import file_name
from dqnlab.config.checks import to_number
from dqnlab.evaluation import models
from dqnlab.evaluation.scores import Evaluation
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.environments import SavedAgent
from dqnlab.storage.zips.models import rebuild
from dqnlab.tasks import callables
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.registry import profile_of
from dqnlab.tasks.spec import EnvSpec
from dqnlab.viz import playback

Env = str | Callable[..., gym.Env]  # a name, an id or a factory
_loaded_from = WeakKeyDictionary[DQN, Archive]()  # a loaded model is scored in the environment that its zip records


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
