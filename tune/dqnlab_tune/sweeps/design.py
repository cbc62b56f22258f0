"""A sweep's combinations, as settings that have been checked."""

import hashlib
import json
from dataclasses import replace
from typing import Any, NamedTuple

from dqnlab.common.errors import InputError, is_bad_input
from dqnlab.config.checks import coerce
from dqnlab.config.settings import Settings, added_since
from dqnlab.tasks.resolving import resolve_for_new_run
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training.run import say_what_is_left_out
from dqnlab.training.trainer import Trainer
from dqnlab_tune.plan import identity_of
from dqnlab_tune.requests import Request, SweepOptions
from dqnlab_tune.sweeps.grid import ARGUMENT, combinations, shown

_DEFAULT = "default"  # for an argument that the environment is not given


class Combination(NamedTuple):
    values: dict[str, Any]  # of every swept setting
    settings: Settings
    key: str  # the same for the same task and settings, in whichever grid they come

    def run_key(self, seed: int) -> str:
        return f"{self.key} {seed}"


class Design(NamedTuple):
    combinations: list[Combination]
    alone: dict[str, list[Combination]]  # those that vary only this setting, where one is varied at a time
    seeds: range
    identity: dict[str, Any]  # what another command must match to join the sweep


def make_design(request: Request, start: Settings, options: SweepOptions) -> Design:
    coerce("seed", start.seed + options.seeds - 1)
    with (spec := EnvSpec.from_settings(start)).open() as task:
        say_what_is_left_out(task)
    identity = identity_of(start, spec) | {"objective": "sweep", "space": {}}
    found: dict[str, Combination] = {}
    alone: dict[str, list[Combination]] = {}
    for changes in combinations(options.grid, options.one_at_a_time):
        settings = _changed(request, start, changes)
        values = _values_in(settings, options)
        made = found.setdefault(label(values), Combination(values, settings, _checked_key(settings, changes)))
        if options.one_at_a_time:
            alone.setdefault(next(iter(changes)), []).append(made)
    return Design(list(found.values()), alone, range(start.seed, start.seed + options.seeds), identity)


def label(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in values.items())


def _values_in(settings: Settings, options: SweepOptions) -> dict[str, Any]:
    arguments = {ARGUMENT + name: value for name, value in settings.env_kwargs.items()}
    return {name: (vars(settings) | arguments).get(name, _DEFAULT) for name in options.grid}


def _changed(request: Request, start: Settings, changes: dict[str, Any]) -> Settings:
    if changes.get("preset", start.preset) != start.preset:
        start = resolve_for_new_run(request.given | {"preset": changes["preset"]}, request.config)
    arguments = {name.removeprefix(ARGUMENT): value for name, value in changes.items() if name.startswith(ARGUMENT)}
    own = {name: value for name, value in changes.items() if not name.startswith(ARGUMENT)}
    return replace(start, **own, env_kwargs=start.env_kwargs | arguments)


def _checked_key(settings: Settings, changes: dict[str, Any]) -> str:
    try:
        with Trainer(settings) as trainer:
            trainer.check()
            identity = identity_of(settings, trainer.spec)
    except ValueError as error:
        if not is_bad_input(error):
            raise
        raise InputError(f"with {label(changes)}: {error}") from None
    # A setting that a later release adds changes no key, for as long as it has the value that held before.
    former = json.loads(json.dumps(added_since(1))) | {"seed": settings.seed}
    identity["settings"] = {name: value for name, value in identity["settings"].items() if former.get(name) != value}
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
