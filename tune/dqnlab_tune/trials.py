"""One worker's share of a study's trials. Any number of workers, on any hosts, make exactly N."""

import time
from contextlib import ExitStack
from typing import NamedTuple

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from dqnlab.common.control import Control
from dqnlab.common.errors import InputError
from dqnlab_tune import sharing
from dqnlab_tune.database import Database
from dqnlab_tune.objective import measure
from dqnlab_tune.plan import Plan
from dqnlab_tune.search.steering import reporter, steer
from dqnlab_tune.sharing import FINISHED, SharedStudy
from dqnlab_tune.space import starting_values, suggest

_MOST_ERRORS = 5  # in a row


class Search(NamedTuple):
    """All that a worker needs to take part."""

    shared: SharedStudy
    plan: Plan
    trials: int
    prune: bool
    has_lost_settings: bool = False  # whether its earlier runs used settings that no longer exist

    @property
    def database(self) -> Database:
        return self.shared.database


def work(search: Search, control: Control, waits: bool = True) -> None:
    """Run trials until enough have finished, or unless it `waits`, until the last has begun."""
    with search.database.explained():
        study, storage = search.shared.join()
        known = len(study.get_trials(deepcopy=False))
        while not control.should_stop():
            with ExitStack() as turn:
                turn.enter_context(search.database.turn())
                trials = sharing.tidied(study, storage)
                finished = sum(trial.state in FINISHED for trial in trials)
                pruned = sum(trial.state == TrialState.PRUNED for trial in trials)
                control.report("trials", finished, search.trials, f"{pruned} pruned")
                if finished >= search.trials:
                    return
                _check_errors(trials[known - 1 :])  # earlier ones may have been put right since
                if finished + sum(trial.state == TrialState.RUNNING for trial in trials) < search.trials:
                    _run_one(search, study, storage, control, turn)
                    continue
            if not waits:
                return
            time.sleep(0.2)  # the last trials are under way, but their workers may yet die
        raise KeyboardInterrupt


def _check_errors(trials: list[FrozenTrial]) -> None:
    ended = [trial for trial in trials if trial.state in FINISHED or "error" in trial.user_attrs]
    if len(ended) >= _MOST_ERRORS and all("error" in trial.user_attrs for trial in ended[-_MOST_ERRORS:]):
        raise InputError(f"{_MOST_ERRORS} trials in a row failed, the last with: {ended[-1].user_attrs['error']}")


def _run_one(search: Search, study: optuna.Study, storage: RDBStorage, control: Control, turn: ExitStack) -> None:
    plan = search.plan
    steer(study, plan.problem, plan.start.seed, search.prune)

    def objective(trial: optuna.Trial) -> float:
        is_start = trial.user_attrs.get("start", False)
        names = starting_values(plan.space, plan.start) if is_start else plan.space
        params = suggest(trial, {name: plan.space[name] for name in names})
        trial.set_user_attr("start", is_start)
        sharing.begin(trial, storage, turn)
        try:
            outcome = measure(plan.runs(params, trial.number), plan.objective, control, reporter(trial))
        except KeyboardInterrupt:
            study.enqueue_trial(params, {"start": is_start})
            raise
        except InputError as error:
            trial.set_user_attr("error", str(error))
            raise
        for name in ("solved", "diverged", "steps"):
            trial.set_user_attr(name, getattr(outcome, name))
        return outcome.value

    sharing.run_trial(study, objective, InputError)
