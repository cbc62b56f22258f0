"""Where to try next: where one more run is likely to improve the final choice the most."""

from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial
from scipy.special import ndtri

from dqnlab_tune.search.gaussian_process import GaussianProcess
from dqnlab_tune.search.model import Model
from dqnlab_tune.search.problem import Problem

FIRST_TRIALS = 12  # which spread evenly over each setting's range
_ANYWHERE, _NEAR, _LEADERS = 40, 60, 4  # so many candidates, and so many near so many of the best trials
_STRIDE = 0.35  # of a range
# The model is surer than it should be of settings far from its trials, so both rules widen its doubt.
_SURPRISES = 1.5 * ndtri((np.arange(16) + 0.5) / 16)  # equally likely, in standard deviations
_WIDE_DRAW, _WIDE_DRAW_EVERY = 2.5, 3


class KnowledgeSampler(optuna.samplers.RandomSampler):
    """Each trial has random candidates of its own, so workers that ask at the same time try different settings."""

    def __init__(self, problem: Problem, seed: int, model: Model | None) -> None:
        super().__init__(seed)
        self._problem, self._seed, self._model = problem, seed, model

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._problem.distributions()

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        problem, model, size = self._problem, self._model, len(search_space)
        rng = np.random.default_rng([self._seed, trial.number])
        if trial.number <= FIRST_TRIALS:
            strata = np.random.default_rng(self._seed).random((size, FIRST_TRIALS)).argsort()  # a Latin hypercube
            return problem.params((strata[:, trial.number - 1] + rng.random(size)) / FIRST_TRIALS)
        if not model:
            return problem.params(rng.random(size))
        leaders = model.points[model.losses.argsort()[:_LEADERS]]
        near = rng.choice(leaders, _NEAR)
        near += rng.normal(0, _STRIDE, near.shape) * (rng.random(near.shape) < 0.5)
        candidates = list(map(problem.params, np.concatenate([rng.random((_ANYWHERE, size)), near.clip(0, 1)])))
        points = np.array(list(map(problem.point, candidates)))
        if trial.number % _WIDE_DRAW_EVERY:
            return candidates[
                _best_loss_after(model.process, np.concatenate([points, leaders]))[: len(points)].argmin()
            ]
        # Thompson sampling. Its doubtful values are what shows each setting's effect.
        mean = model.process.mean(points)
        return candidates[(mean + _WIDE_DRAW * (model.process.draw(points, 1, rng) - mean)).argmin()]


def _best_loss_after(process: GaussianProcess, points: np.ndarray) -> np.ndarray:
    """The knowledge gradient: what the best of the points is expected to look like after a run at each of them."""
    mean, covariance = process.mean(points), process.covariance(points)
    shifts = covariance / np.sqrt(covariance.diagonal() + process.noise)
    return (mean[:, None, None] + shifts[:, :, None] * _SURPRISES).min(axis=0).mean(axis=1)
