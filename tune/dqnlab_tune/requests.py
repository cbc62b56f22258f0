"""What a command or a call asks for, once it has been checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dqnlab.common.files import PathLike
from dqnlab.config.settings import Settings
from dqnlab.tasks.registry import short_name
from dqnlab.tasks.resolving import read_layers, resolve_for_new_run
from dqnlab.viz.options import FigureOptions
from dqnlab_tune.record import names_in
from dqnlab_tune.space import Space
from dqnlab_tune.sweeps.grid import Grid

OBJECTIVES = ("steps", "area", "return")


class Request(NamedTuple):
    """What studies and sweeps have in common."""

    start: Settings
    given: dict[str, Any]  # the settings as they were given, beside those in the file
    config: PathLike | None
    named: set[str]
    out: PathLike | None
    storage: str | None
    study: str | None

    @classmethod
    def create(cls, env: Any, settings: Mapping[str, Any], config: PathLike | None, *place: Any) -> "Request":
        start = resolve_for_new_run(given := {**settings, **({"env": env} if env != "" else {})}, config)
        filed, flags = read_layers(given, config)
        return cls(start, given, config, names_in(flags, filed.values), *place)

    @property
    def title(self) -> str:
        name = short_name(self.start.env).strip("<>()")
        return name + ("" if self.start.preset == "default" else f"-{self.start.preset}")


class StudyOptions(NamedTuple):
    trials: int
    space: Space | None
    wide: bool
    objective: str | None
    pruning: bool
    finalists: int
    final_seeds: int


class SweepOptions(NamedTuple):
    grid: Grid
    seeds: int
    one_at_a_time: bool
    formats: tuple[str, ...]
    figure: FigureOptions
