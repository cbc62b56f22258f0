"""The numbers behind a figure: each run's curve, and a group's mean with its band."""

from typing import Any, NamedTuple

import numpy as np

from dqnlab.evaluation import intervals
from dqnlab.evaluation.path_rule import PATH_MEASURE

Run = dict[str, Any]  # as result.json holds it
_MOST_POINTS = 300  # of a group's mean


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Band(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def column(run: Run, name: str) -> np.ndarray:
    """With nan where a run, or an earlier format, recorded nothing."""
    return np.array([row.get(name) for row in run["history"]], float)


def curve(run: Run, name: str, against: str = "steps", smooth: int = 1) -> Curve:
    x, y = column(run, against), column(run, name)
    if name == "score" and run["measure"] == PATH_MEASURE:
        y = _efficiency(run, np.fmin.accumulate(y))  # a path arrives only now and then, and the run keeps the shortest
    known = np.isfinite(y)
    return Curve(x[known], smoothed(y[known], smooth))


def final_score(run: Run) -> float:
    scored = run["evaluation"]
    if run["measure"] == PATH_MEASURE:
        return float(_efficiency(run, np.array(scored["path_length"], float)))
    return scored["mean"] if run["measure"] == "return" else scored["success_rate"] or 0.0


def _efficiency(run: Run, lengths: np.ndarray) -> np.ndarray:
    """1 for a shortest path and 0 for none, so that a curve has a value from the start, on one scale for any maze."""
    return np.nan_to_num((run["evaluation"]["shortest_path"] or 0) / lengths)


def smoothed(values: np.ndarray, window: int) -> np.ndarray:
    """A centred moving average. It narrows towards the ends, so that it neither shifts a curve nor moves its ends."""
    index = np.arange(len(values))
    reach = np.minimum(window // 2, np.minimum(index, index[::-1]))
    return np.array([values[i - side : i + side + 1].mean() for i, side in zip(index, reach, strict=True)])


def band(curves: list[Curve], kind: str) -> Band:
    """Only where every run has a curve.

    Past that, holding a stopped run's last value would invent data, and leaving it out would favour the slow runs.
    """
    x = np.unique(np.concatenate([one.x for one in curves]))
    x = x[(x >= max(one.x[0] for one in curves)) & (x <= min(one.x[-1] for one in curves))]
    x = np.linspace(x[0], x[-1], _MOST_POINTS) if len(x) > _MOST_POINTS else x
    values = np.array([np.interp(x, *one) for one in curves])
    mean = values.mean(axis=0)
    if len(curves) < 2 or kind in ("runs", "none"):
        return Band(x, mean, *np.full((2, len(x)), np.nan))
    if kind == "range":
        return Band(x, mean, values.min(axis=0), values.max(axis=0))
    if kind == "std":
        return Band(x, mean, mean - (spread := values.std(axis=0, ddof=1)), mean + spread)
    return Band(x, mean, *np.array([intervals.mean(point)[1:] for point in values.T]).reshape(-1, 2).T)


def share_solved(runs: list[Run]) -> Curve:
    """How many of the runs had met their stopping rule by each step, and went on to be solved."""
    met = sorted(run.get("solved_at") or run["env_steps"] for run in runs if run["solved"])
    x = np.array([0, *met, max(run["env_steps"] for run in runs)], float)
    return Curve(x, np.array([0, *range(1, len(met) + 1), len(met)]) / len(runs))
