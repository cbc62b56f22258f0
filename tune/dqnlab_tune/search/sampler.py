"""Choosing a trial's settings by Thompson sampling: the best of one draw from what the model thinks possible."""

from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from dqnlab_tune.search.model import Model, usable
from dqnlab_tune.search.problem import Problem

_FIRST_TRIALS = 7  # which spread evenly over each setting's range
_CANDIDATES, _LEADERS = 60, 4  # so many anywhere, and as many near so many of the best trials
_STRIDE = 0.25  # of a range


class ThompsonSampler(optuna.samplers.RandomSampler):
    """Each trial has a draw of its own, so workers that ask at the same time try different settings."""

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(seed)
        self._problem, self._seed = problem, seed

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._problem.distributions()

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        problem, trials, size = self._problem, study.get_trials(deepcopy=False), len(search_space)
        rng = np.random.default_rng([self._seed, trial.number])
        if trial.number <= _FIRST_TRIALS:
            strata = np.random.default_rng(self._seed).random((size, _FIRST_TRIALS)).argsort()  # a Latin hypercube
            return problem.params((strata[:, trial.number - 1] + rng.random(size)) / _FIRST_TRIALS)
        if len(usable(problem, trials)) < _LEADERS:
            return problem.params(rng.random(size))
        model, shape = Model(problem, trials), (_CANDIDATES, size)
        near = rng.choice(model.points[model.losses.argsort()[:_LEADERS]], _CANDIDATES)
        near += rng.normal(0, _STRIDE, shape) * (rng.random(shape) < 0.5)
        candidates = list(map(problem.params, np.concatenate([rng.random(shape), near.clip(0, 1)])))
        return candidates[model.process.draw(np.array(list(map(problem.point, candidates))), 1, rng).argmin()]
