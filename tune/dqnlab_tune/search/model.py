"""What all of a study's runs together say about any settings. One lucky seed hardly moves it."""

from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial
from scipy.special import ndtri

from dqnlab_tune.search.gaussian_process import GaussianProcess, Observations
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.search.runs import LEAST, early_losses, seed_values, usable

_MOST_TRIALS = 200  # fitting takes time with the cube of their number


class Model:
    @classmethod
    def of(cls, problem: Problem, trials: Sequence[FrozenTrial], whole_runs: int = 1) -> "Model | None":
        """None until so many runs have finished."""
        trials = usable(problem, trials)
        return cls(problem, trials) if sum(len(seed_values(trial)) for trial in trials) >= whole_runs else None

    def __init__(self, problem: Problem, trials: list[FrozenTrial]) -> None:
        self.problem, self.trials = problem, trials
        self.points = np.array([problem.point(trial.params) for trial in trials])
        kept = list(range(len(trials)))
        if len(kept) > _MOST_TRIALS:  # the first ones spread over the whole space, and the latest lie near the best
            kept = kept[: _MOST_TRIALS // 4] + kept[-3 * _MOST_TRIALS // 4 :]
        seen = _observations(problem, [trials[place] for place in kept], self.points[kept])
        self.process = GaussianProcess(seen, problem.is_unordered())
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


def _observations(problem: Problem, trials: list[FrozenTrial], points: np.ndarray) -> Observations:
    rows: list[tuple[int, float, bool, bool, int]] = []
    for place, trial in enumerate(trials):
        losses = list(map(problem.loss, seed_values(trial)))
        rows += [(place, loss, False, False, place + seed * len(trials)) for seed, loss in enumerate(losses)]
        if not losses and problem.minimizes and LEAST in trial.user_attrs:
            rows.append((place, problem.loss(trial.user_attrs[LEAST]), True, False, place))
    signs = early_losses(problem, trials)
    if len(set(signs.values())) > 2:  # with a sparse reward they may all be alike
        ordered = np.sort(early := list(signs.values()))
        ranks = (ordered.searchsorted(early) + ordered.searchsorted(early, "right")) / 2
        scores = ndtri(ranks / len(signs))  # only their order counts
        rows += [(place, score, False, True, place) for place, score in zip(signs, scores, strict=True)]
    places, values, is_bound, is_early, runs = map(np.array, zip(*rows, strict=True))
    if not problem.minimizes:  # how badly a hopeless run scored says nothing more
        low, high = np.quantile(values[~is_early], [0.1, 0.9])
        values = np.where(is_early | (high == low), values, np.minimum(values, 2 * high - low))
    return Observations(points[places], values, is_bound, is_early, runs)
