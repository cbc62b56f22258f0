"""Panels that set groups of runs side by side, and figures made of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from dqnlab.evaluation.intervals import interquartile_mean
from dqnlab.evaluation.path_rule import PATH_MEASURE
from dqnlab.storage.run_groups import Groups
from dqnlab.viz import curves, figures
from dqnlab.viz.curves import Curve, Run
from dqnlab.viz.options import BANDS, POINTS, FigureOptions

_STEPS, _SECONDS = "environment steps", "training seconds"
_TEXTS = {  # a title and a y label; None stands for the task's measure
    "score": ("Greedy score", None),
    "time": ("Greedy score against time", None),
    "return": ("Training return", "mean of the last 20 episodes"),
    "loss": ("Loss", "loss of the latest update"),
    "epsilon": ("Epsilon", "chance of a random action"),
    "value": ("Predicted value", "mean Q, in training's reward units"),
    "solved": ("Runs solved", "share of the runs"),
    "final": ("Held-out score", None),
    "steps": ("Length of a run", _STEPS),
    "seconds": ("Training time", "seconds"),
}
_POINTS: dict[str, Callable[[Run], float]] = {
    "final": curves.final_score,
    "steps": lambda run: run["env_steps"],
    "seconds": lambda run: run["training_seconds"],
}


class Panel(NamedTuple):
    name: str  # one of PANELS
    groups: Groups
    title: str = ""  # in place of its usual one


def _run_curves(name: str, runs: list[Run], options: FigureOptions) -> list[tuple[Run, Curve]]:
    quantity, against = ("score", "seconds") if name == "time" else (name, "steps")
    found = ((run, curves.curve(run, quantity, against, options.smooth)) for run in runs)
    return [(run, curve) for run, curve in found if len(curve.x)]


def numbers(panels: Sequence[Panel], options: FigureOptions) -> list[dict[str, Any]]:
    """All that `draw` shows, with a row for each point."""
    columns = ("line", "x", "y", "low", "high")
    return [
        {"panel": ": ".join(filter(None, (panel.name, panel.title))), "group": group}
        | dict(zip(columns, (*point, None, None), strict=False))
        for panel in panels
        for group, runs in panel.groups.items()
        for point in _points(panel.name, runs, options)
    ]


def _points(name: str, runs: list[Run], options: FigureOptions) -> Iterator[tuple[Any, ...]]:
    if name in POINTS:
        yield "interquartile mean", None, *interquartile_mean(list(map(_POINTS[name], runs)))
        yield from ((f"seed {run['seed']}", None, _POINTS[name](run)) for run in runs)
    elif name == "solved":
        yield from (("share", *point) for point in np.transpose(curves.share_solved(runs)).tolist())
    elif found := _run_curves(name, runs, options):
        band = curves.band([curve for _, curve in found], options.band)
        yield from (("mean", *point) for point in np.transpose(band).tolist())
        yield from ((f"seed {run['seed']}", *point) for run, curve in found for point in np.transpose(curve).tolist())


def draw(panels: Sequence[Panel], options: FigureOptions) -> Figure:
    alike = sum(panel.name == panels[0].name for panel in panels)  # these make a row, if they fit in one
    columns = alike if 1 < alike <= 4 else 2 if len(panels) == 4 else min(3, len(panels))
    rows, names = math.ceil(len(panels) / columns), list(dict.fromkeys(n for panel in panels for n in panel.groups))
    size = options.size or ((6.4, 4.4) if len(panels) == 1 else (max(6.4, 4.2 * columns), 0.9 + 3.1 * rows))
    figure, colours = (
        figures.figure(*size, layout="constrained"),
        dict(zip(names, figures.colours(len(names)), strict=True)),
    )
    first: dict[str, Axes] = {}
    for number, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1, sharex=first.get(panel.name), sharey=first.get(panel.name))
        first.setdefault(panel.name, axes)
        _draw_panel(axes, panel, colours, options)
    if len(names) > 1:
        keys = [Line2D([], [], color=colour, lw=3) for colour in colours.values()]
        across = max(1, min(len(names), int(11 * size[0] / (8 + max(map(len, names))))))
        legend = figure.legend(keys, ["?"] * len(names), loc="outside lower center", ncols=across, frameon=False)
        for text, name in zip(legend.get_texts(), names, strict=True):  # given as labels, a leading _ would hide one
            text.set(text=name, parse_math=False)
    if len(panels) == 1 and options.title is not None:
        figure.axes[0].set_title(options.title, loc="left", fontsize=11, parse_math=False)
    elif options.title:
        figure.suptitle(options.title, parse_math=False)
    return figure


def caption(panels: Sequence[Panel], options: FigureOptions) -> str:
    """What the marks mean. It is kept out of the figure, since a report sets its own captions."""
    names, parts = {panel.name for panel in panels}, []
    if names - {*POINTS, "solved"}:
        band = f", and a band shows {BANDS[options.band]}" if BANDS[options.band] else ""
        parts.append(f"A thick line is the mean over seeds, for as long as all of them ran{band}.")
        parts.append("Thin lines are single runs, which end in a dot if solved and a cross if not.")
        if options.smooth > 1:
            parts.append(f"Each run is smoothed over {options.smooth | 1} evaluations.")
    if names & set(POINTS):
        parts.append("A diamond is an interquartile mean, with its 95% bootstrap interval.")
    return " ".join(parts)


def _draw_panel(axes: Axes, panel: Panel, colours: dict[str, Any], options: FigureOptions) -> None:
    runs = [run for group in panel.groups.values() for run in group]
    (title, label), measure = _TEXTS[panel.name], runs[0]["measure"]
    measure = "shortest path ÷ best greedy path" if measure == PATH_MEASURE else measure
    across = "" if panel.name in POINTS else _SECONDS if panel.name == "time" else _STEPS
    figures.style(axes, panel.title or title, across, label or measure)
    for place, (name, group) in enumerate(panel.groups.items()):
        if panel.name in POINTS:
            _draw_points(axes, place, group, _POINTS[panel.name], colours[name])
        elif panel.name == "solved":
            axes.step(*curves.share_solved(group), where="post", color=colours[name], lw=2, alpha=0.85)
        elif found := _run_curves(panel.name, group, options):
            _draw_curves(axes, found, options.band, colours[name])
    if not axes.lines:
        axes.text(0.5, 0.5, "not recorded", ha="center", color=figures.GREY, transform=axes.transAxes)
    if panel.name in ("score", "time", "final"):
        for target in {run["target"] for run in runs} - {None}:
            axes.axhline(target, color=figures.GREY, ls="--", lw=1, zorder=1)
    if panel.name in POINTS:
        axes.set(xticks=[], xlim=(-0.6, len(panel.groups) - 0.4))
    else:
        axes.update_datalim([(0, 0)], updatey=False)
    if panel.name == "solved":
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif panel.name == "steps":
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    elif panel.name == "loss" and axes.lines and axes.dataLim.y0 > 0:
        axes.set_yscale("log")
    if options.xlabel is not None:
        axes.set_xlabel(options.xlabel, parse_math=False)
    if options.ylabel is not None:
        axes.set_ylabel(options.ylabel, parse_math=False)


def _draw_curves(axes: Axes, found: list[tuple[Run, Curve]], kind: str, colour: Any) -> None:
    band = curves.band([curve for _, curve in found], kind)
    is_single = len(band.x) == 1
    axes.plot(band.x, band.mean, "o" * is_single + "-", color=colour, lw=2, zorder=3)
    if len(band.x) and np.isfinite(band.low).all():
        outline = [*zip(band.x, band.low, strict=True), *zip(band.x[::-1], band.high[::-1], strict=True)]
        # The runs set the limits. The interval of two or three seeds can be many times wider than they are.
        axes.add_collection(PolyCollection([outline], color=colour, alpha=0.18, lw=0), autolim=False)
        axes.update_datalim(np.concatenate([np.transpose(curve) for _, curve in found]))
    ends_differ = len({run["env_steps"] for run, _ in found}) > 1 or found[0][0]["ending"] != "budget"
    for run, (x, y) in found:
        if ends_differ or kind == "runs":
            axes.plot(x, y, color=colour, lw=0.8, alpha=0.4)
        if ends_differ:
            axes.plot(x[-1], y[-1], "o" if run["solved"] else "x", ms=4, color=colour, zorder=4)


def _draw_points(axes: Axes, place: int, runs: list[Run], read: Callable[[Run], float], colour: Any) -> None:
    middle = interquartile_mean(list(map(read, runs)))
    for run, aside in zip(runs, np.linspace(-0.25, -0.05, len(runs)), strict=True):
        has_goal = run["target"] is not None or run["measure"] == PATH_MEASURE
        axes.plot(
            place + aside, read(run), "x" if has_goal and not run["solved"] else "o", ms=4, color=colour, alpha=0.6
        )
    axes.plot([place + 0.15] * 2, middle[1:], color=colour, lw=2)
    axes.plot(place + 0.15, middle.value, "D", color=colour)
