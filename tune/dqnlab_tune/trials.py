"""One worker's share of a study's trials. Any number of workers, on any hosts, make exactly N."""

import gc
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from dqnlab.common.control import Control
from dqnlab.common.errors import InputError
from dqnlab_tune.database import Database
from dqnlab_tune.objective import measure
from dqnlab_tune.plan import Plan
from dqnlab_tune.pruning import BehindTheMedian
from dqnlab_tune.record import ATTRIBUTE, StudyRecord
from dqnlab_tune.space import starting_values, suggest

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_MOST_ERRORS = 5  # in a row


class Search(NamedTuple):
    """All that a worker needs to take part."""

    database: Database
    name: str
    plan: Plan
    trials: int
    prune: bool


def read_record(database: Database, name: str) -> StudyRecord | None:
    if not database.may_exist():
        return None
    with database.turn(patient=False):
        storage = database.open()
    with suppress(KeyError):
        return StudyRecord.read(storage.get_study_user_attrs(storage.get_study_id_from_name(name)), str(database))
    return None


def create(search: Search) -> StudyRecord:
    """Create the study, or check that the stored one is the same."""
    plan, database = search.plan, search.database
    with database.turn():
        direction = StudyDirection.MINIMIZE if plan.minimizes else StudyDirection.MAXIMIZE
        study = optuna.create_study(
            storage=database.open(), study_name=search.name, direction=direction, load_if_exists=True
        )
        record, is_empty = StudyRecord.read(study.user_attrs, str(database)), not study.get_trials(deepcopy=False)
        if not record and is_empty:
            study.set_user_attr(ATTRIBUTE, (record := StudyRecord.new(plan.identity, plan.named)).fields)
        difference = record.difference(plan.identity) if record else "trials that dqnlab did not make"
        if difference or not record:
            raise InputError(f"the study in {database} has {difference}; choose another --out, or --study name")
        if is_empty:
            study.enqueue_trial(starting_values(plan.space, plan.start), {"start": True})
    return record


def join(search: Search) -> tuple[optuna.Study, RDBStorage]:
    with search.database.turn():
        storage = search.database.open()
    pruner = BehindTheMedian() if search.prune else optuna.pruners.NopPruner()
    return optuna.load_study(study_name=search.name, storage=storage, pruner=pruner), storage


def work(search: Search, control: Control, waits: bool = True) -> None:
    """Run trials until enough have finished, or unless it `waits`, until the last has begun."""
    with search.database.explained():
        study, storage = join(search)
        known = len(study.get_trials(deepcopy=False))
        while not control.should_stop():
            # The turn lasts from counting the trials until the new one has its settings and a heartbeat.
            with ExitStack() as turn:
                turn.enter_context(search.database.turn())
                trials = _tidied(study, storage)
                finished = sum(trial.state in FINISHED for trial in trials)
                control.report("trials", finished, search.trials, _status(search.plan, trials))
                if finished >= search.trials:
                    return
                _check_errors(trials[known - 1 :])  # earlier ones may have been put right since
                if finished + sum(trial.state == TrialState.RUNNING for trial in trials) < search.trials:
                    _run_one(search, study, storage, control, turn, trials)
                    continue
            if not waits:
                return
            time.sleep(0.2)  # the last trials are under way, but their workers may yet die
        raise KeyboardInterrupt


def _tidied(study: optuna.Study, storage: RDBStorage) -> list[FrozenTrial]:
    optuna.storages.fail_stale_trials(study)
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        if storage.get_trial_user_attrs(trial._trial_id).get("begun") != trial.number:
            # Its worker died during its turn, perhaps before the first heartbeat that could go stale.
            storage.record_heartbeat(trial._trial_id)
            storage.set_trial_user_attr(trial._trial_id, "begun", trial.number)
    return study.get_trials(deepcopy=False)


def _check_errors(trials: list[FrozenTrial]) -> None:
    ended = [trial for trial in trials if trial.state in FINISHED or "error" in trial.user_attrs]
    if len(ended) >= _MOST_ERRORS and all("error" in trial.user_attrs for trial in ended[-_MOST_ERRORS:]):
        raise InputError(f"{_MOST_ERRORS} trials in a row failed, the last with: {ended[-1].user_attrs['error']}")


def _status(plan: Plan, trials: list[FrozenTrial]) -> str:
    values = [trial.values[0] for trial in trials if trial.state == TrialState.COMPLETE]
    pruned = sum(trial.state == TrialState.PRUNED for trial in trials)
    return f"best {plan.objective} {(min if plan.minimizes else max)(values):,.6g}; {pruned} pruned" if values else ""


def _run_one(
    search: Search,
    study: optuna.Study,
    storage: RDBStorage,
    control: Control,
    turn: ExitStack,
    earlier: list[FrozenTrial],
) -> None:
    plan = search.plan
    # A seed for each trial: one for each worker would repeat its suggestions when the study goes on.
    seed = (plan.start.seed * 1_000_003 + len(earlier)) % 2**32
    study.sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)

    def objective(trial: optuna.Trial) -> float:
        is_start = trial.user_attrs.get("start", False)
        names = starting_values(plan.space, plan.start) if is_start else plan.space
        params = suggest(trial, {name: plan.space[name] for name in names})
        storage.record_heartbeat(trial._trial_id)
        trial.set_user_attr("start", is_start)
        trial.set_user_attr("begun", trial.number)
        turn.close()

        def report(value: float, number: int) -> None:
            trial.report(value, number)
            if trial.should_prune():
                raise optuna.TrialPruned

        try:
            outcome = measure(plan.runs(params, trial.number), plan.objective, control, report)
        except KeyboardInterrupt:
            study.enqueue_trial(params, {"start": is_start})
            raise
        except InputError as error:
            trial.set_user_attr("error", str(error))
            raise
        for name in ("solved", "diverged", "steps"):
            trial.set_user_attr(name, getattr(outcome, name))
        return outcome.value

    # The error: this worker stalled for so long that the others gave its trial to someone else.
    with suppress(UpdateFinishedTrialError):
        study.optimize(objective, n_trials=1, catch=[InputError])
    gc.collect()  # models and environments hold cycles, and with them their buffers
