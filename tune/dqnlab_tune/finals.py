"""The most promising trials and the start, trained again on fresh seeds. The results are kept in the study."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from statistics import fmean
from typing import Any, NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState

from dqnlab.common.control import Control, Interrupted
from dqnlab.common.errors import InputError
from dqnlab.evaluation import intervals
from dqnlab.parallel.pool import Job, Pool
from dqnlab_tune.objective import Outcome, measure
from dqnlab_tune.search.model import Model
from dqnlab_tune.trials import Search

Leaders = list[FrozenTrial | None]  # None is the start
WithParams = Callable[[dict[str, Any], Control], None]


class Finalist(NamedTuple):
    trial: FrozenTrial | None  # None for the start
    outcomes: list[Outcome]

    @property
    def name(self) -> str:
        return f"trial {self.trial.number}" if self.trial else "start"

    @property
    def params(self) -> dict[str, Any]:
        return self.trial.params if self.trial else {}

    @property
    def values(self) -> list[float]:
        return [outcome.value for outcome in self.outcomes]


class Verdict(NamedTuple):
    finalists: list[Finalist]  # best first
    gain: intervals.Estimate | None  # of the best over the start; None if the start is the best

    @property
    def is_better(self) -> bool:
        return self.gain is not None and self.gain.low > 0


def _key(search: Search, trial: FrozenTrial | None, seed: int) -> str:
    # Formats 1 and 2 took the area under biased curves, and those results must not meet today's.
    # Nor must those that were trained with a setting that has since been removed.
    kind = "final area" if search.plan.objective == "area" else "final"
    kind += " again" * search.has_lost_settings
    return f"{kind} {trial.number if trial else 'start'} {seed}"


def _train_once(search: Search, trial: FrozenTrial | None, seed: int, keys: set[str], control: Control) -> None:
    with search.database.explained():
        study, _ = search.shared.join()
        if _key(search, trial, seed) not in study.user_attrs:  # another host may have got there first
            runs = search.plan.runs(trial.params if trial else {}, seed, fresh=True)
            outcome = measure(runs, search.plan.objective, control)
            with search.database.turn():
                if _key(search, trial, seed) not in study.user_attrs:
                    study.set_user_attr(_key(search, trial, seed), outcome)
        control.report("finalists", len(study.user_attrs.keys() & keys), len(keys), "on fresh seeds")


def missing_runs(search: Search, study: optuna.Study, leaders: Leaders, seeds: int) -> list[Job]:
    runs = {_key(search, trial, seed): (trial, seed) for trial in leaders for seed in range(seeds)}
    jobs: list[Job] = [
        partial(_train_once, search, *runs[key], set(runs)) for key in runs.keys() - study.user_attrs.keys()
    ]
    random.Random().shuffle(jobs)  # so that hosts seldom train the same one at once
    return jobs


def _so_far(search: Search, study: optuna.Study, leaders: Leaders, seeds: int) -> list[Finalist]:
    """On the seeds that all of them have finished."""
    stored = study.user_attrs
    shared = [seed for seed in range(seeds) if all(_key(search, trial, seed) in stored for trial in leaders)]
    return [Finalist(trial, [Outcome(*stored[_key(search, trial, seed)]) for seed in shared]) for trial in leaders]


def with_likely_winner(search: Search, leaders: Leaders, seeds: int, job: WithParams, control: Control) -> None:
    """Once most seeds are in, do `job` with the leader's settings, for as long as it leads."""

    @lru_cache(1)  # one query each second
    def leading(_second: int) -> dict[str, Any] | None:
        finalists = _so_far(search, study, leaders, seeds)
        return rank(finalists, search.plan.sign).finalists[0].params if 2 * len(finalists[0].outcomes) > seeds else None

    with search.database.explained(), suppress(Interrupted):
        study, _ = search.shared.join()
        if (guess := leading(int(time.monotonic()))) is not None:
            job(
                guess,
                control._replace(should_stop=lambda: control.should_stop() or leading(int(time.monotonic())) != guess),
            )


def retrain(search: Search, study: optuna.Study, pool: Pool, count: int, seeds: int, anticipate: WithParams) -> Verdict:
    """The first worker with no finalist left to train calls `anticipate` with the likely winner."""
    sign = search.plan.sign
    complete = study.get_trials(states=[TrialState.COMPLETE])
    if all(trial.user_attrs["diverged"] for trial in complete):
        raise InputError("every trial diverged (its loss became NaN or infinite); try a lower --learning-rate")
    model = Model.of(search.plan.problem, study.get_trials(deepcopy=False))
    leaders = [None, *(model.finalists(count) if model else ())]
    head_start = partial(with_likely_winner, search, leaders, seeds, anticipate)
    pool.run([*missing_runs(search, study, leaders, seeds), head_start])
    return rank(_so_far(search, study, leaders, seeds), sign)


def rank(finalists: list[Finalist], sign: int) -> Verdict:
    """The start comes first in `finalists`. `sign` is -1 where lower values are better."""
    start, *rivals = finalists
    ranked = sorted([start, *rivals], key=lambda finalist: -sign * fmean(finalist.values))
    if ranked[0] is start:
        return Verdict(ranked, None)
    gains = [sign * (ours - theirs) for ours, theirs in zip(ranked[0].values, start.values, strict=True)]
    # The winner was picked on these very seeds, so the interval is widened for each rival that it beat.
    return Verdict(ranked, intervals.mean(gains, 1 - 0.05 / len(rivals)))
