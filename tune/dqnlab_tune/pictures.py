"""A study's pictures: its history, each setting's effect, and the result against each."""

import math
from typing import Any

from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter, StrMethodFormatter
from optuna.trial import FrozenTrial, TrialState

from dqnlab.viz import figures
from dqnlab.viz.figures import BLUE, GREEN, GREY, ORANGE
from dqnlab_tune.folder import PICTURES
from dqnlab_tune.plan import Plan
from dqnlab_tune.report import LABELS, Findings
from dqnlab_tune.search.runs import seed_values
from dqnlab_tune.sharing import FINISHED


def draw_study(plan: Plan, stored: list[FrozenTrial], found: Findings) -> dict[str, bytes]:
    trials = [trial for trial in stored if trial.state in FINISHED]
    drawn = _history(plan, trials, found), _effects(plan, found), _slices(plan, trials, found)
    return dict(zip(PICTURES, map(figures.png, drawn), strict=True))


def _runs(axes: Any, plan: Plan, trials: list[FrozenTrial], places: list[Any]) -> None:
    """A dot for each seed that finished. A pruned one has no value, and is marked along the worse edge."""
    placed = [(trial, place) for trial, place in zip(trials, places, strict=True) if place is not None]
    for is_start, marker, colour, label in ((False, "o", BLUE, "one seed"), (True, "D", ORANGE, "start")):
        chosen = [pair for pair in placed if pair[0].user_attrs["start"] == is_start]
        points = [(place, value) for trial, place in chosen for value in seed_values(trial)]
        axes.plot([x for x, _ in points], [y for _, y in points], marker, ms=4, color=colour, alpha=0.7, label=label)
    pruned = [place for trial, place in placed if trial.state == TrialState.PRUNED]
    edge = [0.98 if plan.minimizes else 0.02] * len(pruned)
    axes.plot(pruned, edge, "x", ms=4, color=GREY, transform=axes.get_xaxis_transform(), label="pruned")
    axes.margins(y=0.1)
    if plan.minimizes:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def _legend(axes: Any) -> None:
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)


def _history(plan: Plan, trials: list[FrozenTrial], found: Findings) -> Any:
    axes = figures.style(figures.figure(layout="constrained").add_subplot(), "Trials", "trial", LABELS[plan.objective])
    _runs(axes, plan, trials, [trial.number for trial in trials])
    axes.plot(list(found.estimates), list(found.estimates.values()), "_", color=GREEN, label="estimate from all trials")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)
    return axes.figure


def _effects(plan: Plan, found: Findings) -> Any:
    figure = figures.figure(6.4, 1.5 + 0.35 * len(plan.space), layout="constrained")
    title = "Each setting's effect, with its 95% interval" if found.effects else "Too few trials to measure effects"
    unit = "worst value's steps ÷ best value's" if plan.minimizes else "best value's score − worst value's"
    axes = figures.style(figure.add_subplot(), title, unit, "")
    ranked = sorted(found.effects.items(), key=lambda pair: pair[1].size.value)
    for row, (_, effect) in enumerate(ranked):
        colour = BLUE if effect.is_detectable else GREY
        axes.plot(effect.size[1:], [row, row], color=colour, lw=2)
        axes.plot(effect.size.value, row, "o", color=colour)
    axes.set_yticks(range(len(ranked)), [name for name, _ in ranked])
    axes.axvline(1 if plan.minimizes else 0, color="black", lw=0.8)
    if plan.minimizes:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}×"))
    return figure


def _slices(plan: Plan, trials: list[FrozenTrial], found: Findings) -> Any:
    columns = min(3, len(plan.space))
    rows = math.ceil(len(plan.space) / columns)
    figure, first = figures.figure(max(6.4, 1 + 3.2 * columns), 0.6 + 2.7 * rows, layout="constrained"), None
    for number, (name, entry) in enumerate(plan.space.items()):
        axes = figure.add_subplot(rows, columns, number + 1, sharey=first)
        first = first or axes
        figures.style(axes, "", name, "" if number % columns else LABELS[plan.objective])
        places, effect = [trial.params.get(name) for trial in trials], found.effects.get(name)
        if choices := plan.problem.choices(name):
            places = [None if place is None else choices.index(place) for place in places]
            axes.set_xticks(range(len(choices)), map(str, choices), parse_math=False)
        elif entry["log"]:
            axes.set_xscale("log")
            if entry["high"] > 10 * entry["low"]:
                axes.xaxis.set_minor_formatter(NullFormatter())
        _runs(axes, plan, trials, places)
        if effect:
            along = range(len(choices)) if choices else effect.values
            axes.plot(along, effect.curve[0], color=GREEN, label="estimate near the best trials, 95% band")
            axes.fill_between(along, *effect.curve[1:], color=GREEN, alpha=0.15, lw=0)
    _legend(axes)
    return figure
