"""What all stopping rules share. A rule evaluates a run's policies, keeps the best, and says when to stop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dqnlab.config.settings import StoppingSettings
from dqnlab.evaluation.scores import Evaluation
from dqnlab.tasks.episodes import Episode


class Snapshot(NamedTuple):
    """A policy as it was at some step."""

    rank: tuple[float, ...]  # higher is better; empty until it has been evaluated
    steps: int
    weights: np.ndarray
    statistics: Sequence[dict[str, Any]] = ()  # of the environment's normalising wrappers


class Training(NamedTuple):
    """What the classic rules go by."""

    returns: Sequence[float]
    epsilon: float


class Measurement(NamedTuple):
    score: float  # a point of the learning curve
    episodes: int  # behind that score
    quality: float  # the same, but never nan, and higher is better


# Given a snapshot, a function that plays its greedy episode for a purpose and a number.
Player = Callable[[Snapshot], Callable[[str, int], Episode]]


class StoppingRule(ABC):
    """An evaluation may be interrupted, so a rule changes its state only once all episodes are played."""

    measure: str
    target: float | None = None

    def __init__(self, settings: StoppingSettings, player: Player) -> None:
        self._settings, self._player = settings, player
        self.shortlist: list[Snapshot] = []  # best first
        self.met_at: int | None = None

    @property
    def least_steps(self) -> int:
        """About how many steps the shortest evaluation now plays. It must not depend on the target."""
        return 0

    def is_due(self, training: Training) -> bool:
        """Whether to evaluate now, ahead of the timetable."""
        return False

    @abstractmethod
    def evaluate(self, snapshot: Snapshot, training: Training) -> Measurement: ...

    @abstractmethod
    def select(self, last: Snapshot) -> Snapshot:
        """The policy to save. The `last` one may have been evaluated, or not."""

    @abstractmethod
    def verdict(self, scored: Evaluation) -> tuple[bool, str]:
        """Whether the saved zip, with this score, solves the task, and why."""

    @abstractmethod
    def shortfall(self, quality: float) -> float:
        """From 0 for a quality that solves the task towards 1 for a hopeless one."""

    def state_dict(self) -> dict[str, Any]:
        return {"shortlist": self.shortlist, "met_at": self.met_at}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.shortlist = [Snapshot(tuple(rank), *rest) for rank, *rest in state["shortlist"]]
        self.met_at = state["met_at"]


def given_target(settings: StoppingSettings) -> float | None:
    return None if math.isnan(settings.target) else settings.target
