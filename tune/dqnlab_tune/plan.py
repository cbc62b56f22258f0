"""What a study is: its starting settings, its space and its objective."""

import hashlib
import json
import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

from dqnlab.archive import locate
from dqnlab.common.errors import InputError
from dqnlab.presets import LANDER_ID, MAZE_ID, env_id
from dqnlab.session import Session
from dqnlab.settings import Settings, coerce_all
from dqnlab.task import check_passable, maze_of
from dqnlab_tune.space import Space, built_in

# The default presets' budgets are safety nets, many times what a run needs.
_TRIAL_STEPS = {LANDER_ID: 60_000, MAZE_ID: 20_000}
_MAZES_PER_TRIAL = 3
_FIRST_FRESH = 10**6  # trials' seeds and mazes lie below this offset, and finalists' above
_NO_MATTER = ("device", "checkpoint_seconds", "pictures", "value_gif", "maze", "env_kwargs", "env", "init")


@dataclass(frozen=True)
class Plan:
    start: Settings
    space: Space
    objective: str
    trial_steps: int
    single_maze: bool
    identity: dict[str, Any]  # what another command must match to join

    @property
    def minimizes(self) -> bool:
        return self.objective == "steps"

    @property
    def sign(self) -> int:
        return -1 if self.minimizes else 1

    def settings(self, params: Mapping[str, Any]) -> Settings:
        return replace(self.start, **coerce_all(params))

    def runs(self, params: Mapping[str, Any], number: int, fresh: bool = False) -> list[Settings]:
        """The training runs behind one value: trial `number`'s, or a finalist's on its `number`th seed."""
        count = _MAZES_PER_TRIAL if self.single_maze else 1
        settings = replace(self.settings(params), steps=self.trial_steps, early_stop=self.minimizes)
        first = self.start.seed + 1 + (_FIRST_FRESH if fresh else 0)
        runs = [replace(settings, seed=(first + number * count + run) % 2**32) for run in range(count)]
        if self.single_maze and "maze" not in self.identity["task"]["kwargs"]:
            # All trials meet the same mazes, and each fresh seed new ones.
            runs = [replace(run, maze=str(run.seed if fresh else first + i)) for i, run in enumerate(runs)]
        return runs


def make_plan(start: Settings, space: Space | None, wide: bool, objective: str | None, steps_given: bool) -> Plan:
    with closing(Session(start)) as session:
        check_passable(session.eval_env)
        maze, task, start = maze_of(session.eval_env), session.task, session.settings
        single_maze = bool(maze and not maze.varies)
        solvable = single_maze or session.judge.target is not None
    objective = objective or ("steps" if solvable and start.early_stop and start.stop_rule == "greedy" else "area")
    if objective == "steps" and not solvable:
        raise InputError(f"{task.name} has no target score to solve; give --target, or --objective area")
    steps = start.steps
    if not steps_given and start.preset == "default" and "maze" not in task.kwargs:
        steps = _TRIAL_STEPS.get(env_id(start.env), steps)
    space = space or built_in(replace(start, steps=steps), wide)
    settings = {name: value for name, value in asdict(start).items() if name not in _NO_MATTER}
    settings |= {"steps": steps, "target": None if math.isnan(start.target) else start.target}
    settings["init"] = start.init and hashlib.sha256(locate(start.init).read_bytes()).hexdigest()
    identity = {"task": asdict(task), "objective": objective, "settings": settings, "space": space}
    return Plan(start, space, objective, steps, single_maze, json.loads(json.dumps(identity)))


def difference(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    """How a stored study's identity differs from this one, in a few words."""
    for part, value in ours.items():
        if value != theirs[part]:
            if part != "settings":
                return f"another {part}"
            name = next(name for name in value if value[name] != theirs[part].get(name))
            return f"{name} = {theirs[part].get(name)}, not {value[name]}"
    return None
