"""Groups of runs side by side, as a table and a picture."""

from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from dqnlab import figures, folders
from dqnlab.common.errors import InputError
from dqnlab.intervals import interquartile_mean
from dqnlab.judges import PATH_MEASURE
from dqnlab.pictures import column
from dqnlab.progress import table

Groups = dict[str, list[dict[str, Any]]]
_MEASURES = {
    "held-out return": (lambda result: result["evaluation"]["mean"], ",.1f"),
    "environment steps": (lambda result: result["env_steps"], ",.0f"),
    "training seconds": (lambda result: result["training_seconds"], ",.1f"),
}


def read_groups(arguments: Sequence[str]) -> Groups:
    """Each argument is a run, a folder of runs or a pattern, with `NAME=` in front to name it."""
    groups: Groups = {}
    for argument in arguments:
        name, _, pattern = argument.partition("=") if not Path(argument).exists() else ("", "", "")
        name, pattern = (name, pattern) if pattern else (argument.rstrip("/"), argument)
        if name in groups:
            raise InputError(f"two groups are named {name}")
        places = [pattern] if Path(pattern).exists() else sorted(glob(pattern)) or [pattern]
        groups[name] = [folders.read_result(run) for place in places for run in folders.runs_in(place)]
    tasks = sorted({f"{result['env']} by {result['measure']}" for group in groups.values() for result in group})
    if len(tasks) > 1:
        raise InputError(f"these runs cannot be compared: {' and '.join(tasks)}")
    return groups


def summary(groups: Groups) -> str:
    rows = [
        [name, f"{sum(result['solved'] for result in group)} of {len(group)}"]
        + [interquartile_mean([read(result) for result in group]).text(form) for read, form in _MEASURES.values()]
        for name, group in groups.items()
    ]
    note = "Interquartile means over all runs, solved or not, with 95% bootstrap intervals."
    return f"{table(['group', 'solved', *_MEASURES], rows)}\n{note}"


def draw(groups: Groups, path: Path) -> Path:
    figure = figures.figure(11, 7.2, layout="constrained")
    panels = figure.subplot_mosaic("AAABBB;CCDDEE", height_ratios=(3, 2))
    first = next(iter(groups.values()))[0]
    paths = first["measure"] == PATH_MEASURE  # these arrive only now and then, and a run keeps the shortest
    shown = "Best greedy path" if paths else "Greedy score"
    for key, x, label in (("A", "steps", "environment steps"), ("B", "seconds", "training seconds")):
        axes = figures.style(panels[key], f"{shown} against {x}", label, first["measure"])
        for number, group in enumerate(groups.values()):
            scores = [(column(run, x), column(run, "score")) for run in group if run["history"]]
            _curves(axes, [(at, np.fmin.accumulate(y) if paths else y) for at, y in scores], f"C{number}")
        axes.set_xlim(left=0)
        if paths:
            axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
        if first["target"] is not None:
            axes.axhline(first["target"], color=figures.GREY, ls="--")
    for key, (title, (read, _)) in zip("CDE", _MEASURES.items(), strict=True):
        axes = figures.style(panels[key], title.capitalize(), "", "")
        for number, group in enumerate(groups.values()):
            points, colour = [read(result) for result in group], f"C{number}"
            middle = interquartile_mean(points)
            for result, score, aside in zip(group, points, np.linspace(-0.25, -0.05, len(group)), strict=True):
                axes.plot(number + aside, score, "o" if result["solved"] else "x", ms=4, color=colour, alpha=0.6)
            axes.plot([number + 0.15] * 2, middle[1:], color=colour, lw=2)
            axes.plot(number + 0.15, middle.value, "D", color=colour)
        axes.set(xticks=[], xlim=(-0.6, len(groups) - 0.4))
    keys = [Line2D([], [], color=f"C{number}", lw=3) for number in range(len(groups))]
    legend = figure.legend(keys, list(groups), loc="outside upper center", ncols=min(4, len(groups)), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    note = "Thin lines and dots: runs (× not solved). Thick lines: medians. ◆: interquartile means, 95% intervals."
    figure.supxlabel(note, fontsize=9)
    return figures.save(figure, path)


def _curves(axes: Any, curves: list[tuple[np.ndarray, np.ndarray]], colour: str) -> None:
    if not curves:
        return
    for x, y in curves:
        axes.plot(x, y, color=colour, lw=0.7, alpha=0.35)
    grid = np.linspace(max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), 200)
    # A run that has stopped keeps its last score, and one that has not arrived counts as the longest path.
    held = [np.nan_to_num(y, nan=np.inf)[np.searchsorted(x, grid, "right") - 1] for x, y in curves]
    axes.plot(grid, np.median(held, axis=0), color=colour, lw=2)
