"""A study's folder: the names of its files, and making sure that they are this study's to write."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress

from dqnlab.common.errors import InputError
from dqnlab.storage.owned import OwnedFolder
from dqnlab.storage.run_folder import INIT, MAZE, TENSORBOARD, RunFolder
from dqnlab_tune.record import ATTRIBUTE, StudyRecord

DATABASE, BEST_RUN, BEST_ZIP, BEST_CONFIG = "study.db", "best-run", "best.zip", "best.toml"
REPORT, TRIALS, PICTURES = "report.md", "trials.csv", ("history.png", "importance.png", "slices.png")
DATABASE_FILES = (DATABASE, f"{DATABASE}-journal", f"{DATABASE}.lock")
EARLIER_MARK = ".best-run"  # formats 1 and 2 kept the winner's settings in it
OUTPUTS = (BEST_ZIP, BEST_CONFIG, REPORT, TRIALS, *PICTURES, TENSORBOARD)


class StudyFolder(OwnedFolder):
    def _adopt_earlier_files(self) -> None:
        if self._holds_a_study():
            self.adopt(DATABASE_FILES)
        if (mark := self.path / EARLIER_MARK).is_file() and mark.read_bytes().startswith(b"Settings("):
            inputs = [name for name in (MAZE, INIT) if (self.path / BEST_RUN / name).exists()]
            self.adopt([EARLIER_MARK, *OUTPUTS, *inputs])

    def _holds_a_study(self) -> bool:
        read_only = f"{(self.path / DATABASE).resolve().as_uri()}?mode=ro&immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(read_only, uri=True)) as database:
            return bool(database.execute("select 1 from study_user_attributes where key = ?", [ATTRIBUTE]).fetchone())
        return False

    def check_for(self, names: Sequence[str], record: StudyRecord | None) -> None:
        """Refuse unless every output is missing, or is from the study with this record."""
        if RunFolder(self.path).is_run:
            raise InputError(f"{self.path} holds a run; choose another --out")
        self.check(names)
        is_same_study = record and (self.owner == record.key if self.owner else record.format < 3)
        if not is_same_study and (name := next(filter(self.has, names), None)):
            cause = "another study" if record else "a study that its database no longer holds"
            raise InputError(f"{self.path / name} is from {cause}, and would be overwritten; choose another --out")
