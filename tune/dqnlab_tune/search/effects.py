"""How much each setting matters near the best trials, and which of its values do as well as any."""

from typing import Any, NamedTuple

import numpy as np

from dqnlab.evaluation.intervals import Estimate
from dqnlab_tune.search.model import Model

_POINTS, _LEADERS = 7, 30  # along a range; trials whose other settings a curve is averaged over
# Standard errors in an interval. It is more than 1.96 because the best and the worst value are picked from the data.
_WIDTH = 2.2


class Effect(NamedTuple):
    values: list[Any]  # of the setting, from low to high
    curve: np.ndarray  # rows of the typical result at each value, and of the two ends of its 95% interval
    size: Estimate  # the worst value against the best: a ratio of steps, or a difference of scores
    good: list[Any]  # the values that are not clearly worse than the best

    @property
    def is_detectable(self) -> bool:
        return len(self.good) < len(self.values)


def effects(model: Model) -> dict[str, Effect]:
    return {name: _effect(model, column, name) for column, name in enumerate(model.problem.space)}


def _effect(model: Model, column: int, name: str) -> Effect:
    problem, leaders = model.problem, model.points[model.losses.argsort(stable=True)[:_LEADERS]]
    along = (problem.setting(name, place) for place in np.linspace(0, 1, _POINTS).tolist())
    values = problem.choices(name) or list(dict.fromkeys(along))
    points = np.repeat(leaders[None], len(values), axis=0)
    points[:, :, column] = [[problem.place(name, value)] for value in values]
    flat, shape = points.reshape(-1, points.shape[2]), points.shape[:2]
    mean = model.process.mean(flat).reshape(shape).mean(axis=1)
    covariance = model.process.covariance(flat).reshape(*shape, *shape).mean(axis=(1, 3))
    variance = covariance.diagonal()
    errors = np.sqrt(np.maximum(variance[:, None] + variance - 2 * covariance, 1e-12))  # of each difference
    best, worst = mean.argmin(), mean.argmax()
    least_gaps = mean[:, None] - mean - _WIDTH * errors
    is_good = (least_gaps <= 0).all(axis=1)
    if not problem.choices(name):  # beyond a clearly worse value, one that is only uncertain is no better
        is_good[best:] = np.minimum.accumulate(is_good[best:])
        is_good[best::-1] = np.minimum.accumulate(is_good[best::-1])
    # The gap between any two values bounds the effect from below, and a nearer pair's is often the surer.
    gap = mean[worst] - mean[best]
    size = np.array([gap, max(0.0, least_gaps.max()), gap + _WIDTH * errors[worst, best]])
    curve = problem.value(mean + np.array([[0], [-1.96], [1.96]]) * np.sqrt(np.maximum(variance, 0)))
    good = [value for value, fine in zip(values, is_good, strict=True) if fine]
    return Effect(values, curve, Estimate(*(np.exp(size) if problem.minimizes else size).tolist()), good)
