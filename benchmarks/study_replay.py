"""Searches replayed on the tables of real runs, where the true value of any settings is known."""

import math
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState

from dqnlab_tune.search.effects import Effect, effects
from dqnlab_tune.search.model import Model
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.search.steering import Report, reporter, steer
from dqnlab_tune.space import Space, suggest
from study_tables import FOLDER, REPORTS, TABLES

INERT = ("tau", "exploration_final_eps", "advantage")  # the searches vary these too, and the tables ignore them
FINALISTS, FINAL_SEEDS, _DRAWS = 3, 5, 100
Params = Mapping[str, Any]


class Outcome(NamedTuple):
    regret: float
    steps: float
    search_steps: float  # without those of the finalists


class Replay:
    """One search's view of a table. Each run is one of a cell's 20, drawn at random, and is paid for in steps."""

    def __init__(self, table: str, seed: int) -> None:
        fixed, self._grid = TABLES[table]
        self._runs, self._budget = np.load(FOLDER / f"{table}.npz")["runs"].astype(float), fixed["steps"]
        self.seed, self.spent, self._rng = seed, 0.0, np.random.default_rng(seed)
        self.space: Space = {name: {"low": 0.1, "high": 0.9, "log": False} for name in INERT}
        self.start = dict.fromkeys(INERT, 0.5)
        for name, values in self._grid.items():  # a search sees a range, and gets the runs of the nearest value
            kind, margin = type(values[0]), math.sqrt(values[-1] / values[-2])
            self.space[name] = {"low": kind(values[0] / margin) or 1, "high": kind(values[-1] * margin), "log": True}
            self.start[name] = self._rng.choice(values).item()

    def _cell(self, params: Params) -> np.ndarray:
        return self._runs[
            tuple(abs(np.log(values) - math.log(params[name])).argmin() for name, values in self._grid.items())
        ]

    def regret(self, params: Params) -> float:
        """How many more steps these settings take than the table's best, on the mean of all 20 seeds."""
        return self._cell(params)[:, 0].mean() - self._runs[..., 0].mean(axis=-1).min()

    def run(self, params: Params, report: Report | None = None) -> float:
        value, steps, *reports = self._rng.choice(self._cell(params)).tolist()
        before = self.spent
        for number, so_far in enumerate(reports, 1):
            if report and so_far:
                self.spent = before + number * self._budget / REPORTS
                report(so_far, number, self.spent - before)
        self.spent = before + steps
        return value

    def search(
        self,
        sampler: Any,
        value_of: Callable[[optuna.Trial, Params], float],
        is_over: Callable[[optuna.Study, int], bool],
    ) -> optuna.Study:
        def objective(trial: optuna.Trial) -> float:
            trial.set_user_attr("start", trial.number == 0)
            return value_of(trial, suggest(trial, self.space))

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=sampler)
        study.enqueue_trial(self.start)
        study.optimize(objective, callbacks=[lambda _, last: study.stop() if is_over(study, last.number + 1) else None])
        return study

    def finals(self, finalists: list[FrozenTrial]) -> Outcome:
        entrants = [self.start, *(trial.params for trial in finalists)]
        # Many draws of the finals cost nothing, and take their luck out of the comparison between searches.
        drawn = np.array([self._rng.choice(self._cell(params)[:, :2], (_DRAWS, FINAL_SEEDS)) for params in entrants])
        winners, regrets = drawn[..., 0].mean(axis=2).argmin(axis=0), np.array(list(map(self.regret, entrants)))
        return Outcome(regrets[winners].mean(), self.spent + drawn[..., 1].sum() / _DRAWS, self.spent)


def our_search(replay: Replay, trials: int, steps: float) -> tuple[Outcome, Outcome, dict[str, Effect]]:
    """Its outcomes after so many trials and after so many steps of trials, and the effects after those trials."""
    problem, spent = Problem(replay.space, True), []

    def is_over(study: optuna.Study, count: int) -> bool:
        spent.append(replay.spent)
        steer(study, problem, replay.seed, True)
        return count >= trials and replay.spent >= steps

    def outcome_after(count: int) -> Outcome:
        replay.spent = spent[count - 1]
        return replay.finals(Model(problem, done[:count]).finalists(FINALISTS))

    done = replay.search(None, lambda trial, params: replay.run(params, reporter(trial)), is_over).trials
    affordable = max(1, sum(so_far <= steps for so_far in spent))
    return outcome_after(trials), outcome_after(affordable), effects(Model(problem, done[:trials]))


def plain_tpe(replay: Replay, steps: float) -> Outcome:
    sampler = TPESampler(seed=replay.seed)
    study = replay.search(sampler, lambda _, params: replay.run(params), lambda *_: replay.spent >= steps)
    return Outcome(replay.regret(study.best_params), replay.spent, replay.spent)


def pruned_tpe(replay: Replay, trials: int) -> Outcome:
    """The search of dqnlab 0.1: one seed for each trial, a median rule, and the best values on fresh seeds."""

    def value_of(trial: optuna.Trial, params: Params) -> float:
        done = trial.study.get_trials(False, [TrialState.COMPLETE])

        def at(number: int, other: FrozenTrial) -> float:
            return next((value for step, value in other.intermediate_values.items() if step >= number), other.values[0])

        def report(value: float, number: int, _: float) -> None:
            trial.report(value, number)
            if number >= 3 and len(done) >= 4 and value > median(at(number, other) for other in done):
                raise optuna.TrialPruned

        return replay.run(params, report)

    sampler = TPESampler(seed=replay.seed, multivariate=True, constant_liar=True)
    study = replay.search(sampler, value_of, lambda _, count: count >= trials)
    ranked = sorted(study.get_trials(False, [TrialState.COMPLETE])[1:], key=lambda trial: trial.values[0])
    return replay.finals(ranked[:FINALISTS])
