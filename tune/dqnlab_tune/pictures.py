"""A study's pictures: its history, which settings mattered, and the value against each."""

import math
import warnings
from typing import Any

import numpy as np
import optuna
from matplotlib.ticker import MaxNLocator, NullFormatter
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import FrozenTrial, TrialState

from dqnlab.viz import figures
from dqnlab.viz.figures import BLUE, GREEN, GREY, ORANGE
from dqnlab_tune.folder import PICTURES
from dqnlab_tune.plan import Plan
from dqnlab_tune.report import LABELS
from dqnlab_tune.sharing import FINISHED


def draw_study(plan: Plan, stored: list[FrozenTrial]) -> dict[str, bytes]:
    trials = [trial for trial in stored if trial.state in FINISHED and trial.value is not None]
    drawn = (draw(plan, trials) for draw in (_history, _importance, _slices))
    return dict(zip(PICTURES, map(figures.png, drawn), strict=True))


def _points(axes: Any, trials: list[FrozenTrial], places: list[Any]) -> None:
    kinds = [
        "start"
        if trial.user_attrs["start"]
        else "pruned (last report)"
        if trial.state == TrialState.PRUNED
        else "complete"
        for trial in trials
    ]
    for kind, marker, colour in (("pruned (last report)", "x", GREY), ("complete", "o", BLUE), ("start", "D", ORANGE)):
        chosen = [i for i, found in enumerate(kinds) if found == kind and places[i] is not None]
        axes.plot(
            [places[i] for i in chosen], [trials[i].value for i in chosen], marker, ms=4.5, color=colour, label=kind
        )


def _history(plan: Plan, trials: list[FrozenTrial]) -> Any:
    axes = figures.chart("Trials", "trial", LABELS[plan.objective])
    _points(axes, trials, [trial.number for trial in trials])
    values = [trial.values[0] if trial.state == TrialState.COMPLETE else np.nan for trial in trials]
    best = (np.fmin if plan.minimizes else np.fmax).accumulate(values)
    axes.step([trial.number for trial in trials], best, where="post", color=GREEN, label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize=8)
    return axes.figure


def _importance(plan: Plan, trials: list[FrozenTrial]) -> Any:
    # Optuna's evaluators skip pruned trials, which are the evidence of what does badly.
    complete = [trial.values[0] for trial in trials if trial.state == TrialState.COMPLETE]
    worst = max(complete) + 1 if plan.minimizes else min(complete) - 1
    ranked = optuna.create_study(direction="minimize" if plan.minimizes else "maximize")
    for trial in trials:
        if trial.params.keys() == plan.space.keys():
            value = trial.value if trial.state == TrialState.COMPLETE else worst
            ranked.add_trial(optuna.create_trial(params=trial.params, distributions=trial.distributions, value=value))
    figure = figures.figure(6.4, 1.3 + 0.35 * len(plan.space), layout="constrained")
    enough = len(ranked.trials) >= 5
    title = "Which settings mattered (PED-ANOVA)" if enough else "Too few trials to say which settings mattered"
    axes = figures.style(figure.add_subplot(), title, "share of importance", "")
    if enough:
        evaluator = PedAnovaImportanceEvaluator(target_quantile=max(0.1, 2.5 / len(ranked.trials)))
        with warnings.catch_warnings(action="ignore"):  # of trials that all tie, which the equal bars show
            shares = get_param_importances(ranked, evaluator=evaluator)
        axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=BLUE)
    return figure


def _slices(plan: Plan, trials: list[FrozenTrial]) -> Any:
    columns = min(3, len(plan.space))
    rows = math.ceil(len(plan.space) / columns)
    figure, first = figures.figure(1 + 3.2 * columns, 0.4 + 2.7 * rows, layout="constrained"), None
    for number, (name, entry) in enumerate(plan.space.items()):
        axes = figure.add_subplot(rows, columns, number + 1, sharey=first)
        first = first or axes
        figures.style(axes, "", name, "" if number % columns else LABELS[plan.objective])
        places = [trial.params.get(name) for trial in trials]
        if choices := entry.get("choices"):
            places = [None if place is None else choices.index(place) for place in places]
            axes.set_xticks(range(len(choices)), map(str, choices))
        elif entry["log"]:
            axes.set_xscale("log")
            if entry["high"] > 10 * entry["low"]:
                axes.xaxis.set_minor_formatter(NullFormatter())
        _points(axes, trials, places)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
