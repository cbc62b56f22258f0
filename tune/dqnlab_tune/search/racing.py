"""A trial's race: it is pruned once it falls behind, and gets another seed for as long as it stays ahead."""

from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean, median

import optuna
from optuna.trial import FrozenTrial, TrialState

from dqnlab_tune.search.problem import Problem

MOST_SEEDS = 4
_LEAST_TRIALS_TO_COMPARE = 4

Report = Callable[[float, int], None]


def seed_values(trial: FrozenTrial) -> list[float]:
    """Of the seeds that it ran to their end. In study formats 1 and 2 a trial had one."""
    if trial.state == TrialState.COMPLETE:
        return trial.user_attrs.get("values", [trial.value])
    return trial.user_attrs.get("values", []) if trial.state == TrialState.PRUNED else []


class BehindTheMedian(optuna.pruners.BasePruner):
    """It goes by the first seed of each trial that finished one.

    Optuna's median rule goes by a trial's best report, and forgets trials that had finished by then.
    """

    def __init__(self, problem: Problem, trials: Sequence[FrozenTrial]) -> None:
        self._problem, self._done = problem, [trial for trial in trials if seed_values(trial)]
        self.has_enough = len(self._done) >= _LEAST_TRIALS_TO_COMPARE
        self._median_at = cache(lambda number: median(self._loss_at(trial, number) for trial in self._done))

    def _loss_at(self, trial: FrozenTrial, number: int) -> float:
        later = [step for step in trial.intermediate_values if number <= step <= self._problem.reports]
        return self._problem.loss(trial.intermediate_values[min(later)] if later else seed_values(trial)[0])

    @property
    def final_loss(self) -> float:
        return self._median_at(self._problem.reports + 1)

    def lag(self, trial: FrozenTrial) -> float:
        """How much higher its latest loss is than the median was at that point of a run."""
        step = trial.last_step or 1
        return self._problem.loss(trial.intermediate_values[step]) - self._median_at(
            (step - 1) % self._problem.reports + 1
        )

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        return self.has_enough and not trial.user_attrs["start"] and self.lag(trial) > 0


def race(problem: Problem, trial: optuna.Trial, run: Callable[[int, Report], float], prunes: bool) -> float:
    """`run` trains on the trial's nth seed, and gives its value. Without pruning there is one seed."""
    rule = BehindTheMedian(problem, trial.study.get_trials(deepcopy=False))
    trial.study.pruner = rule if prunes else optuna.pruners.NopPruner()
    values: list[float] = []

    def report(value: float, number: int) -> None:
        trial.report(value, len(values) * problem.reports + number)
        if trial.should_prune():
            raise optuna.TrialPruned

    trial.set_user_attr("values", [])  # a retry inherits those of the trial that died
    for number in range(MOST_SEEDS if prunes and rule.has_enough else 1):
        if values and problem.loss(values[-1]) > rule.final_loss:
            break
        values.append(run(number, report))
        trial.set_user_attr("values", list(values))
    return fmean(values)
