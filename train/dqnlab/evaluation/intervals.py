"""Means with intervals, as pure functions over scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dqnlab.common.text import number

_RESAMPLES = 4000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return number(self.value) + (f" [{number(self.low)}, {number(self.high)}]" if self.low == self.low else "")


def mean(scores: Sequence[float], confidence: float = 0.95) -> Estimate:
    """With Student's interval, which is nan for one score."""
    value, count = float(np.mean(scores)), len(scores)
    if count < 2 or min(scores) == max(scores):
        return Estimate(value, *[value if count > 1 else np.nan] * 2)
    from scipy.special import stdtrit  # slow to import, and a task with a single path never gets here

    half = float(stdtrit(count - 1, 0.5 + confidence / 2) * np.std(scores, ddof=1) / np.sqrt(count))
    return Estimate(value, value - half, value + half)


def interquartile_mean(scores: Sequence[float]) -> Estimate:
    """The mean of the middle half, with a 95% percentile bootstrap interval."""
    from scipy.stats import bootstrap, trim_mean

    def middle(sample: Sequence[float], axis: int = 0) -> float:
        return trim_mean(sample, 0.25, axis=axis)

    if len(scores) < 2:
        return Estimate(float(scores[0]), np.nan, np.nan)
    found = bootstrap([scores], middle, n_resamples=_RESAMPLES, method="percentile", rng=0).confidence_interval
    return Estimate(float(middle(scores)), float(found.low), float(found.high))
