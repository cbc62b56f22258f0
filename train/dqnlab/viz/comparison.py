"""Groups of runs side by side, as a table, a figure and the figure's numbers."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from dqnlab.common.text import table
from dqnlab.evaluation.intervals import interquartile_mean
from dqnlab.evaluation.path_rule import PATH_MEASURE
from dqnlab.storage.run_groups import Groups
from dqnlab.viz import figures, panels
from dqnlab.viz.options import POINTS, FigureOptions
from dqnlab.viz.tables import to_csv

OVERVIEW = ("score", "time", "solved", *POINTS)
_MEASURES: dict[str, Callable[[dict[str, Any]], float]] = {
    "held-out return": lambda result: result["evaluation"]["mean"],
    "environment steps": lambda result: result["env_steps"],
    "training seconds": lambda result: result["training_seconds"],
}


class Comparison:
    def __init__(self, groups: Groups, options: FigureOptions, usual_panels: Sequence[str] = OVERVIEW) -> None:
        self.groups, self._options = groups, options
        self._runs = [run for group in groups.values() for run in group]
        has_goal = any(run["target"] is not None or run["measure"] == PATH_MEASURE for run in self._runs)
        names = options.panels or [name for name in usual_panels if has_goal or name != "solved"]
        self._panels = [panels.Panel(name, groups) for name in names]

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

    @property
    def caption(self) -> str:
        return panels.caption(self._panels, self._options)

    def figure(self) -> Figure:
        """A new Matplotlib figure, which the caller may change and save."""
        return panels.draw(self._panels, self._options)

    def numbers(self) -> list[dict[str, Any]]:
        """A row for each point of the figure, as `pandas.DataFrame` takes them."""
        return panels.numbers(self._panels, self._options)

    def encoded(self, form: str) -> bytes:
        """The figure as "png", "pdf" or "svg", or its numbers as "csv"."""
        return to_csv(self.numbers()) if form == "csv" else figures.encoded(self.figure(), form)

    def _repr_png_(self) -> bytes:
        """Notebooks show the figure by this name."""
        return self.encoded("png")
