"""What all of a study's runs together say about any settings. One lucky seed hardly moves it."""

from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from dqnlab_tune.search.gaussian_process import GaussianProcess
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.search.racing import BehindTheMedian, seed_values

_MOST_RUNS = 400  # fitting takes time with the cube of their number


class Model:
    def __init__(self, problem: Problem, trials: Sequence[FrozenTrial]) -> None:
        """It needs a trial of those that `usable` gives."""
        self.problem, self.trials = problem, usable(problem, trials)
        self.points = np.array([problem.point(trial.params) for trial in self.trials])
        rule, runs = BehindTheMedian(problem, trials), []
        for number, trial in enumerate(self.trials):
            runs += [(number, problem.loss(value), False) for value in seed_values(trial)]
            if trial.state == TrialState.PRUNED:
                # Its last report is no final value. It is taken to have ended at least as far behind as it was then.
                runs.append((number, rule.final_loss + max(0.0, rule.lag(trial)), True))
        if len(runs) > _MOST_RUNS:  # the first ones spread over the whole space, and the latest lie near the best
            runs = runs[: _MOST_RUNS // 4] + runs[-3 * _MOST_RUNS // 4 :]
        numbers, losses, is_bound = map(np.array, zip(*runs, strict=True))
        if not problem.minimizes:  # how badly a hopeless run scored says nothing more
            low, high = np.quantile(losses, [0.1, 0.9])
            losses = np.minimum(losses, 2 * high - low) if high > low else losses
        self.process = GaussianProcess(self.points[numbers], losses, is_bound, problem.is_unordered())
        self.losses = self.process.mean(self.points)

    def estimates(self) -> dict[int, float]:
        """The typical value of each trial's settings, by the trial's number."""
        values = self.problem.value(self.losses).tolist()
        return {trial.number: value for trial, value in zip(self.trials, values, strict=True)}

    def finalists(self, count: int) -> list[FrozenTrial]:
        """Each adds the most to the expected best of those before it, so they are promising, and not all alike."""
        is_sound = [not (trial.user_attrs["start"] or trial.user_attrs.get("diverged")) for trial in self.trials]
        entrants = [number for number in np.argsort(self.losses, stable=True) if is_sound[number]][: max(100, count)]
        draws = self.process.draw(
            self.points[entrants].reshape(-1, len(self.problem.space)), 200, np.random.default_rng(0)
        )
        chosen: list[int] = []
        for _ in range(min(count, len(entrants))):
            expected = np.minimum(draws, draws[:, chosen].min(axis=1, keepdims=True, initial=np.inf)).mean(axis=0)
            expected[chosen] = np.inf
            chosen.append(int(expected.argmin()))
        return [self.trials[entrants[place]] for place in chosen]


def usable(problem: Problem, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """The finished trials that lie in the space, which the start may not."""
    finished = (trial for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED))
    return [trial for trial in finished if trial.params.keys() == problem.space.keys()]
