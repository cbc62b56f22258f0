"""What studies and sweeps have in common: a folder, and a database at which workers on any hosts take turns."""

import gc
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from dqnlab.common.errors import InputError
from dqnlab.common.system import file_name
from dqnlab.config.settings import Settings
from dqnlab.storage.owned import make_folder
from dqnlab.tasks.registry import env_id
from dqnlab_tune.database import Database
from dqnlab_tune.folder import DATABASE, DATABASE_FILES, StudyFolder
from dqnlab_tune.record import ATTRIBUTE, StudyRecord
from dqnlab_tune.requests import Request

Direction = Literal["minimize", "maximize"]
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


class SharedStudy(NamedTuple):
    """All that a worker needs to find it."""

    database: Database
    name: str

    def join(self, retries: bool = True) -> tuple[optuna.Study, RDBStorage]:
        with self.database.turn():
            storage = self.database.open(retries)
        return optuna.load_study(
            study_name=self.name, storage=storage, sampler=optuna.samplers.RandomSampler()
        ), storage

    def read_record(self) -> StudyRecord | None:
        if not self.database.may_exist():
            return None
        with self.database.turn(patient=False):
            storage = self.database.open()
        with suppress(KeyError):
            attributes = storage.get_study_user_attrs(storage.get_study_id_from_name(self.name))
            return StudyRecord.read(attributes, str(self.database))
        return None

    def create(
        self, record: StudyRecord, direction: Direction, first_trial: dict[str, Any] | None = None
    ) -> StudyRecord:
        """Create the study, or check that the stored one is the same, and give its record."""
        with self.database.turn():
            study = optuna.create_study(
                storage=self.database.open(), study_name=self.name, direction=direction, load_if_exists=True
            )
            stored, is_empty = StudyRecord.read(study.user_attrs, str(self.database)), not study.get_trials(False)
            if not stored and is_empty:
                study.set_user_attr(ATTRIBUTE, (stored := record).fields)
            difference = stored.difference(record.fields) if stored else "trials that dqnlab did not make"
            if difference or not stored:
                kind = stored.kind if stored else "study"
                raise InputError(
                    f"the {kind} in {self.database} has {difference}; choose another --out, or --study name"
                )
            if is_empty and first_trial is not None:
                study.enqueue_trial(first_trial, {"start": True})
        return stored


class Home:
    """The folder and the database of a "study" or a "sweep"."""

    def __init__(self, request: Request, kind: str) -> None:
        self._request, is_sweep = request, kind == "sweep"
        self.folder = StudyFolder(
            request.out or Path("sweeps" if is_sweep else "studies", file_name(request.study or request.title))
        )
        # In a file of its own a study needs no name, so another task is refused and not added beside it.
        name = request.study or request.title + "-sweep" * is_sweep if request.storage else "dqnlab"
        self.shared = SharedStudy(Database(request.storage or self.folder.path / DATABASE), name)
        self._own_files = () if request.storage else DATABASE_FILES
        self._kind = kind
        self.record: StudyRecord | None = None  # the stored one, once it is known to be for this task and preset
        self._stored: StudyRecord | None = None

    @property
    def is_new(self) -> bool:
        return self._stored is None

    def read_start(self) -> Settings:
        """The request's start, with what it leaves to the preset taken from the stored study if there is one."""
        self.folder.check(self._own_files)
        start, stored = self._request.start, self.shared.read_record()
        if stored and stored.kind != self._kind:
            raise InputError(f"{self.shared.database} holds a {stored.kind}; choose another --out, or --study name")
        self._stored = stored
        if stored and stored.fields["task"]["id"] == env_id(start.env) and stored.settings["preset"] == start.preset:
            self.record = stored
            return stored.start(start, self._request.named)
        return start

    def check(self, outputs: Sequence[str]) -> None:
        self.folder.check_for(outputs, self._stored)

    def begin(self, identity: dict[str, Any], direction: Direction, first_trial: dict[str, Any] | None = None) -> None:
        """Create the study or match the stored one, once `check` has passed."""
        make_folder(self.folder.path)
        with self.folder.locked(wait=True):
            for file in self._own_files:
                self.folder.reserve(file)
            record = StudyRecord.new(identity, self._request.named)
            self.folder.owner = self.shared.create(record, direction, first_trial).key
            self.folder.save_manifest()


def tidied(study: optuna.Study, storage: RDBStorage) -> list[FrozenTrial]:
    """All trials, once those of dead workers have been given up. Call it during a turn."""
    optuna.storages.fail_stale_trials(study)
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        if storage.get_trial_user_attrs(trial._trial_id).get("begun") != trial.number:
            # Its worker died during its turn, perhaps before the first heartbeat that could go stale.
            storage.record_heartbeat(trial._trial_id)
            storage.set_trial_user_attr(trial._trial_id, "begun", trial.number)
    return study.get_trials(deepcopy=False)


def begin(trial: optuna.Trial, storage: RDBStorage, turn: ExitStack) -> None:
    """A turn lasts from counting the trials until the new one has its settings and a heartbeat."""
    storage.record_heartbeat(trial._trial_id)
    trial.set_user_attr("begun", trial.number)
    turn.close()


def run_trial(study: optuna.Study, objective: Callable[[optuna.Trial], float], *caught: type[Exception]) -> None:
    # The error: this worker stalled for so long that the others gave its trial to someone else.
    with suppress(UpdateFinishedTrialError):
        study.optimize(objective, n_trials=1, catch=caught)
    gc.collect()  # models and environments hold cycles, and with them their buffers
