"""What a study is: its starting settings, its space and its objective."""

import hashlib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from dqnlab.common.errors import InputError
from dqnlab.config.checks import coerce_all
from dqnlab.config.settings import METADATA, Settings
from dqnlab.storage.zips.archive import file_content
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training.run import Inputs, say_what_is_left_out
from dqnlab.training.trainer import Trainer
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.space import Space, built_in

_RUNS_FOR_A_SINGLE_PATH = 3  # one such run says little, and is quick
_FIRST_FRESH = 10**6  # trials' seeds and mazes lie below this offset, and finalists' above


@dataclass(frozen=True)
class Plan:
    start: Settings
    spec: EnvSpec
    space: Space
    objective: str
    trial_steps: int
    is_single_path: bool
    inputs: Inputs  # of the winner's run
    named: Collection[str]  # the settings that the command gave

    @property
    def minimizes(self) -> bool:
        return self.objective == "steps"

    @property
    def sign(self) -> int:
        return -1 if self.minimizes else 1

    @property
    def identity(self) -> dict[str, Any]:
        """What another command must match to join the study, as JSON."""
        parts = {"objective": self.objective, "space": json.loads(json.dumps(self.space))}
        return identity_of(replace(self.start, steps=self.trial_steps), self.spec) | parts

    @property
    def problem(self) -> Problem:
        return Problem(self.space, self.minimizes)

    def settings(self, params: Mapping[str, Any]) -> Settings:
        return replace(self.start, **coerce_all(params))

    def runs(self, params: Mapping[str, Any], number: int, fresh: bool = False) -> list[Settings]:
        """The training runs behind one value: trial `number`, or a finalist's `number`th seed."""
        count, profile = _RUNS_FOR_A_SINGLE_PATH if self.is_single_path else 1, self.spec.profile
        settings = replace(self.settings(params), steps=self.trial_steps, early_stop=self.minimizes)
        first = self.start.seed + 1 + (_FIRST_FRESH if fresh else 0)
        runs = [replace(settings, seed=(first + number * count + run) % 2**32) for run in range(count)]
        if self.is_single_path and profile.has_instances(self.spec):
            # All trials meet the same instances, and each fresh seed new ones.
            runs = [profile.instance(run, run.seed if fresh else first + i) for i, run in enumerate(runs)]
        return runs


def identity_of(settings: Settings, spec: EnvSpec) -> dict[str, Any]:
    """The task and the settings that decide what a run learns, as JSON."""
    values = {name: value for name, value in asdict(settings).items() if METADATA[name].identity}
    values["target"] = None if math.isnan(settings.target) else settings.target
    values["init"] = settings.init and hashlib.sha256(file_content(settings.init)).hexdigest()
    return json.loads(json.dumps({"task": {"id": spec.id, "kwargs": spec.kwargs}, "settings": values}))


def make_plan(
    start: Settings,
    named: Collection[str] = (),
    space: Space | None = None,
    wide: bool = False,
    objective: str | None = None,
    trial_steps: int | None = None,
) -> Plan:
    with Trainer(start) as trainer:
        trainer.check()
        say_what_is_left_out(trainer.task)
        spec, start, inputs = trainer.spec, trainer.settings, Inputs(trainer)
        is_single_path = trainer.task.single_path() is not None
        is_solvable = is_single_path or trainer.rule.target is not None
    objective = objective or ("steps" if is_solvable and start.early_stop and start.stop_rule == "greedy" else "area")
    if objective == "steps" and not is_solvable:
        raise InputError(f"{spec.name} has no target score to solve; give --target, or --objective area")
    if not trial_steps and "steps" not in named and start.preset == "default":
        trial_steps = spec.profile.trial_steps(spec)
    steps = trial_steps or start.steps
    space = space or built_in(replace(start, steps=steps), wide)
    return Plan(start, spec, space, objective, steps, is_single_path, inputs, named)
