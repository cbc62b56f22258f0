"""A finished study in words and tables: the report, best.toml, the CSV and TensorBoard's hparams."""

from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from optuna.trial import FrozenTrial, TrialState
from torch.utils.tensorboard.summary import hparams

from dqnlab.common.text import number, table
from dqnlab.config.settings import METADATA
from dqnlab.evaluation import intervals
from dqnlab.storage.tensorboard import EventLog, log_name
from dqnlab_tune.finals import Verdict
from dqnlab_tune.plan import Plan
from dqnlab_tune.results import Rows
from dqnlab_tune.search.effects import Effect, effects
from dqnlab_tune.search.model import Model
from dqnlab_tune.search.runs import seed_values
from dqnlab_tune.space import as_choice

LABELS = {"steps": "steps to solve", "area": "mean greedy score over the run", "return": "final return"}


_LEAST_TRIALS_FOR_EFFECTS = 10


class Findings(NamedTuple):
    estimates: dict[int, float]  # by a trial's number
    effects: dict[str, Effect]


def findings(plan: Plan, trials: list[FrozenTrial]) -> Findings:
    if not (model := Model.of(plan.problem, trials)):
        return Findings({}, {})
    return Findings(model.estimates(), effects(model) if len(model.trials) >= _LEAST_TRIALS_FOR_EFFECTS else {})


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _effects_text(plan: Plan, found: dict[str, Effect]) -> str:
    if not found:
        return f"A study needs {_LEAST_TRIALS_FOR_EFFECTS} trials before it says which settings matter."

    def row(name: str, effect: Effect) -> list[str]:
        value, low, high = (number(end, 3) + "×" * plan.minimizes for end in effect.size)
        if not effect.is_detectable:
            return [name, "no detectable effect", f"{low} to {high}", "any that was searched"]
        if plan.problem.choices(name):
            return [name, value, f"{low} to {high}", "; ".join(map(_shown, effect.good))]
        ends = dict.fromkeys([effect.good[0], effect.good[-1]])
        return [name, value, f"{low} to {high}", " to ".join(map(_shown, ends))]

    ranked = sorted(found.items(), key=lambda pair: (not pair[1].is_detectable, -pair[1].size.value))
    header = ["setting", "effect", "95% interval", "values that do as well as the best"]
    meaning = (
        "how many times the steps its worst value takes" if plan.minimizes else "how much less its worst value scores"
    )
    note = f"A setting's effect is {meaning}, against its best value, with the others as in the best trials."
    note += " One that was not detected may still be as large as its interval allows; a sweep measures it closely."
    return f"{table(header, [row(*pair) for pair in ranked])}\n\n{note}"


def summary(plan: Plan, trials: list[FrozenTrial], verdict: Verdict, found: Findings) -> str:
    states = [trial.state for trial in trials]
    diverged = sum(trial.user_attrs.get("diverged", False) for trial in trials)
    form, label = ",.0f" if plan.minimizes else ",.4g", LABELS[plan.objective]
    finalists, winner = verdict.finalists, verdict.finalists[0]

    def interval(values: list[float]) -> str:
        _, low, high = intervals.mean(values)
        return f"{max(low, 0) if plan.minimizes else low:{form}} to {high:{form}}"

    rows = [
        [f"{label}, fresh seeds", *(f"{fmean(one.values):{form}}" for one in finalists)],
        ["95% interval", *(interval(one.values) for one in finalists)],
        ["runs solved", *(f"{fmean(outcome.solved for outcome in one.outcomes):.0%}" for one in finalists)],
    ]
    for name in plan.space:
        values = [as_choice(getattr(plan.settings(one.params), name)) for one in finalists]
        rows.append([name, *(f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)])
    changes = sorted(name for name in plan.named if name in METADATA and METADATA[name].tunable)
    start = f"the defaults (preset {plan.start.preset}{', with your ' * bool(changes)}{', '.join(changes)})"
    if verdict.gain is None:
        conclusion = f"No better than {start}: no finalist beat them on fresh seeds. best.toml keeps them."
    else:
        claim = (
            f"Better than {start}: {winner.name} gains"
            if verdict.is_better
            else f"No better than {start}, as far as these seeds can tell: {winner.name} gains"
        )
        conclusion = f"{claim} {verdict.gain} in {label}. best.toml holds its settings."
    counts = (
        f"{states.count(TrialState.COMPLETE)} trials complete ({diverged} diverged), "
        f"{states.count(TrialState.PRUNED)} pruned, {states.count(TrialState.FAIL)} failed or interrupted. "
        f"Each finalist was trained on {len(winner.values)} fresh seeds, for up to {plan.trial_steps:,} steps."
    )
    return "\n\n".join(
        [counts, table(["", *(one.name for one in finalists)], rows), conclusion, _effects_text(plan, found.effects)]
    )


def rows(plan: Plan, trials: list[FrozenTrial], found: Findings) -> Rows:
    return [
        {"trial": trial.number, "state": trial.state.name, "value": trial.value}
        | {"estimate": found.estimates.get(trial.number), "seeds": len(seed_values(trial))}
        | {"seconds": round(trial.duration.total_seconds(), 2) if trial.duration else None}
        | {name: trial.params.get(name) for name in plan.space}
        | {name: trial.user_attrs.get(name) for name in ("solved", "diverged", "steps", "error")}
        for trial in trials
    ]


def write_hparams(plan: Plan, trials: list[FrozenTrial], folder: Path) -> None:
    for trial in trials:
        place = folder / f"trial-{trial.number}"
        if trial.value is not None and not place.exists():
            log, settings = EventLog(place / log_name()), plan.settings(trial.params)
            values = {name: as_choice(getattr(settings, name)) for name in plan.space}
            for summary in hparams(values | {"state": trial.state.name}, {plan.objective: trial.value}):
                log.add(summary)
            log.add_scalars(0, {plan.objective: trial.value})
            for step, value in sorted(trial.intermediate_values.items()):
                log.add_scalars(step, {"reported": value})
