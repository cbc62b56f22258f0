"""What a study and a sweep give back. Their tables are lists of rows, which `pandas.DataFrame` takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqnlab.common.notebooks import shown_inline

Rows = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class _Outcome:
    folder: Path
    text: str
    pictures: list[Path]

    def __str__(self) -> str:
        return self.text

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        return shown_inline(self.text, self.pictures)


@dataclass(frozen=True, repr=False)
class StudyResult(_Outcome):
    best: dict[str, Any]  # the winner's value of each setting in the space
    is_better: bool  # than the start, beyond the noise
    config: Path  # all of the winner's settings
    trials: Rows

    def __repr__(self) -> str:
        return f"<StudyResult in {self.folder}: {'better' if self.is_better else 'no better'} than the start>"


@dataclass(frozen=True, repr=False)
class SweepResult(_Outcome):
    runs: Rows  # as in runs.csv
    summary: Rows
    history: Rows  # every evaluation of every run

    def __repr__(self) -> str:
        return f"<SweepResult in {self.folder}: {len(self.runs)} runs of {len(self.summary)} combinations>"
