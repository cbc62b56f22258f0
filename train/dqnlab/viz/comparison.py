"""Groups of runs side by side, as a table and a picture."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from dqnlab.common.text import table
from dqnlab.evaluation.intervals import interquartile_mean
from dqnlab.evaluation.path_rule import PATH_MEASURE
from dqnlab.storage.run_groups import Groups
from dqnlab.viz import figures
from dqnlab.viz.run import column

_MEASURES: dict[str, Callable[[dict[str, Any]], float]] = {
    "held-out return": lambda result: result["evaluation"]["mean"],
    "environment steps": lambda result: result["env_steps"],
    "training seconds": lambda result: result["training_seconds"],
}


class Comparison:
    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self._runs = [run for group in groups.values() for run in group]

    def __repr__(self) -> str:
        rows = [
            [name, f"{sum(result['solved'] for result in group)} of {len(group)}"]
            + [str(interquartile_mean(list(map(read, group)))) for read in _MEASURES.values()]
            for name, group in self.groups.items()
        ]
        notes = ["Interquartile means over all runs, solved or not, with 95% bootstrap intervals."]
        if any(run["target"] is not None and "episodes" not in row for run in self._runs for row in run["history"]):
            notes.append("Some curves were recorded in run format 1 or 2, whose points are biased; train those again.")
        return "\n".join([table(["group", "solved", *_MEASURES], rows), *notes])

    def _repr_png_(self) -> bytes:
        """The picture. Notebooks show it by this name."""
        figure = figures.figure(11, 7.2, layout="constrained")
        panels = figure.subplot_mosaic("AAABBB;CCDDEE", height_ratios=(3, 2))
        self._draw_curves(panels["A"], "steps", "environment steps")
        self._draw_curves(panels["B"], "seconds", "training seconds")
        for key, (title, read) in zip("CDE", _MEASURES.items(), strict=True):
            self._draw_points(figures.style(panels[key], title.capitalize(), "", ""), read)
        keys = [Line2D([], [], color=f"C{number}", lw=3) for number in range(len(self.groups))]
        legend = figure.legend(keys, list(self.groups), loc="outside upper center", ncols=3, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
        note = (
            "Thin lines and dots: runs (× not solved). Thick lines: medians, dotted once a run has stopped and "
            "keeps its last score. ◆: interquartile means, 95% intervals."
        )
        figure.supxlabel(note, fontsize=9)
        return figures.png(figure)

    def _draw_curves(self, axes: Axes, x: str, label: str) -> None:
        measure = self._runs[0]["measure"]
        paths = measure == PATH_MEASURE  # these arrive only now and then, and a run keeps the shortest
        figures.style(axes, f"{'Best greedy path' if paths else 'Greedy score'} against {x}", label, measure)
        for number, group in enumerate(self.groups.values()):
            scores = [(column(run, x), column(run, "score")) for run in group if run["history"]]
            _draw_group(axes, [(at, np.fmin.accumulate(y) if paths else y) for at, y in scores], f"C{number}")
        axes.set_xlim(left=0)
        if paths:
            axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
        for target in {run["target"] for run in self._runs} - {None}:
            axes.axhline(target, color=figures.GREY, ls="--")

    def _draw_points(self, axes: Axes, read: Callable[[dict[str, Any]], float]) -> None:
        for number, group in enumerate(self.groups.values()):
            points, colour = list(map(read, group)), f"C{number}"
            middle = interquartile_mean(points)
            for result, score, aside in zip(group, points, np.linspace(-0.25, -0.05, len(group)), strict=True):
                axes.plot(number + aside, score, "o" if result["solved"] else "x", ms=4, color=colour, alpha=0.6)
            axes.plot([number + 0.15] * 2, middle[1:], color=colour, lw=2)
            axes.plot(number + 0.15, middle.value, "D", color=colour)
        axes.set(xticks=[], xlim=(-0.6, len(self.groups) - 0.4))


def _draw_group(axes: Axes, curves: list[tuple[np.ndarray, np.ndarray]], colour: str) -> None:
    if not curves:
        return
    for x, y in curves:
        axes.plot(x, y, color=colour, lw=0.7, alpha=0.35)
    grid = np.linspace(max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), 200)
    # A run that has stopped keeps its last score, and one that has not arrived counts as the longest path.
    held = [np.nan_to_num(y, nan=np.inf)[np.searchsorted(x, grid, "right") - 1] for x, y in curves]
    median, running = np.median(held, axis=0), grid <= min(x[-1] for x, _ in curves)
    axes.plot(grid, median, color=colour, lw=2, ls=":")
    axes.plot(grid[running], median[running], color=colour, lw=2)
