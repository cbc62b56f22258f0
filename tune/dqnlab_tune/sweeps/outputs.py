"""A finished sweep as tables, and as a figure for each setting."""

import textwrap
from collections.abc import Mapping
from typing import Any

from dqnlab.common.system import file_name
from dqnlab.common.text import table
from dqnlab.evaluation import intervals
from dqnlab.evaluation.path_rule import PATH_MEASURE
from dqnlab.storage.run_groups import Groups
from dqnlab.viz import figures, panels
from dqnlab.viz.curves import Run
from dqnlab.viz.options import FORMATS
from dqnlab.viz.panels import Panel
from dqnlab.viz.tables import to_csv
from dqnlab_tune.folder import REPORT, StudyFolder
from dqnlab_tune.requests import SweepOptions
from dqnlab_tune.results import Rows, SweepResult
from dqnlab_tune.sweeps.design import Design, label
from dqnlab_tune.sweeps.grid import shown

RUNS, SUMMARY = "runs.csv", "summary.csv"
_MOST_FACETS = 12
_HEADINGS = {
    "mean_return": "held-out return",
    "path_ratio": "path ÷ shortest, if solved",
    "env_steps": "environment steps",
    "training_seconds": "training seconds",
}


def _stem(setting: str) -> str:
    return f"curves-{file_name(setting)}"


def names(options: SweepOptions) -> list[str]:
    drawn = (f"{_stem(setting)}.{form}" for setting in options.grid for form in (*options.formats, "csv"))
    return [RUNS, SUMMARY, REPORT, *drawn]


def write(folder: StudyFolder, title: str, design: Design, options: SweepOptions, runs: Groups) -> SweepResult:
    """`runs` holds each combination's runs, under its label."""
    groups = [(_cells(one.values), runs[label(one.values)]) for one in design.combinations]
    rows = [cells | _results(run) for cells, group in groups for run in group]
    history = [
        cells | {"seed": run["seed"]} | row for cells, group in groups for run in group for row in run["history"]
    ]
    summary = [cells | _summary(list(map(_results, group))) for cells, group in groups]
    files, sections = {RUNS: to_csv(rows), SUMMARY: to_csv(summary)}, []
    for setting in options.grid:
        figure = panels.draw(drawn := _panels(setting, design, options, runs), options.figure)
        files |= {f"{_stem(setting)}.{form}": figures.encoded(figure, form) for form in options.formats}
        files[f"{_stem(setting)}.csv"] = to_csv(panels.numbers(drawn, options.figure))
        sections += [
            f"![{_stem(setting)}]({_stem(setting)}.{form})" for form in sorted(options.formats, key=FORMATS.index)[:1]
        ]
    text = _table(design, summary, has_goal=any(_has_goal(run) for _, group in groups for run in group))
    if _stopped_early(runs):
        text += " Runs stopped once solved; for whole curves, give --no-early-stop with --steps and another --out."
    files[REPORT] = "\n\n".join(
        [f"# Sweep of {title}", text, *sections, panels.caption(drawn, options.figure) + "\n"]
    ).encode()
    with folder.locked(wait=True):
        folder.check(files)
        written = [folder.write(name, content) for name, content in files.items()]
    return SweepResult(folder.path, text, [path for path in written if path.suffix == ".png"], rows, summary, history)


def _stopped_early(runs: Groups) -> bool:
    return any(run["ending"] == "stopping rule" for group in runs.values() for run in group)


def _has_goal(run: Run) -> bool:
    return run["target"] is not None or run["measure"] == PATH_MEASURE


def _cells(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: shown(value) if isinstance(value, tuple | list | dict) else value for name, value in values.items()}


def _results(run: Run) -> dict[str, Any]:
    scored = run["evaluation"]
    row = {"seed": run["seed"], "solved": run["solved"], "mean_return": scored["mean"]}
    row |= {name: scored[name] for name in ("success_rate", *["path_ratio"] * (run["measure"] == PATH_MEASURE))}
    return row | {name: run[name] for name in ("env_steps", "solved_at", "episodes", "training_seconds", "ending")}


def _summary(rows: Rows) -> dict[str, Any]:
    summary: dict[str, Any] = {"runs": len(rows), "solved": sum(row["solved"] for row in rows)}
    for name in filter(rows[0].__contains__, _HEADINGS):
        values = [row[name] for row in rows if row[name] is not None]
        value, low, high = intervals.mean(values) if values else [None] * 3
        low = low if name == "mean_return" or not values else max(low, 0.0)  # type: ignore[type-var]
        summary |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return summary


def _table(design: Design, summary: Rows, has_goal: bool) -> str:
    measures = [name for name in _HEADINGS if name in summary[0]]

    def estimate(row: dict[str, Any], name: str) -> str:
        return "" if row[name] is None else str(intervals.Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]))

    rows = [
        [*map(shown, one.values.values()), *[f"{row['solved']} of {row['runs']}"] * has_goal]
        + [estimate(row, name) for name in measures]
        for one, row in zip(design.combinations, summary, strict=True)
    ]
    header = [*design.combinations[0].values, *["solved"] * has_goal, *map(_HEADINGS.__getitem__, measures)]
    return f"{table(header, rows)}\n\nMeans over {len(design.seeds)} seeds, solved or not, with 95% intervals."


def _panels(setting: str, design: Design, options: SweepOptions, runs: Groups) -> list[Panel]:
    """A curve for each of the setting's values, in a panel for each combination of the other settings."""
    facets: dict[str, Groups] = {}
    for one in design.alone.get(setting, design.combinations):
        others = {name: value for name, value in one.values.items() if name != setting and not design.alone}
        facets.setdefault(label(others), {})[label({setting: one.values[setting]})] = runs[label(one.values)]
    if len(facets) > _MOST_FACETS:
        pooled = {
            name: [run for groups in facets.values() for run in groups[name]] for name in next(iter(facets.values()))
        }
        facets = {"All values of the other settings, pooled": pooled}
    kinds = options.figure.panels or ["score", *["solved"] * _stopped_early(runs)]
    return [Panel(kind, groups, textwrap.fill(title, 42)) for kind in kinds for title, groups in facets.items()]
