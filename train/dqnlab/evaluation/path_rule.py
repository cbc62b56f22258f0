"""Stopping where one episode tells all. The rule never sees the shortest path."""

import math
from collections.abc import Mapping
from typing import Any

from dqnlab.common.errors import InputError
from dqnlab.config.settings import StoppingSettings
from dqnlab.evaluation.rule import Measurement, Player, Snapshot, StoppingRule, Training, given_target
from dqnlab.evaluation.scores import Evaluation
from dqnlab.tasks.profile import SinglePath

PATH_MEASURE = "steps to the goal"
_CLASSIC_STEPS = 100


class PathRule(StoppingRule):
    """It is met once the greedy path arrives, and has stopped getting shorter."""

    measure = PATH_MEASURE

    def __init__(self, settings: StoppingSettings, player: Player, path: SinglePath) -> None:
        super().__init__(settings, player)
        if given_target(settings) is not None:
            raise InputError("this task has no target score: it is solved when its one greedy path arrives")
        self._path = path
        self._episodes = 0  # of training, at the latest evaluation

    def is_due(self, training: Training) -> bool:
        return self._settings.stop_rule == "classic" and len(training.returns) > self._episodes

    def _ranked(self, snapshot: Snapshot) -> Snapshot:
        episode = self._player(snapshot)("path", 0)
        return snapshot._replace(rank=(1, -episode.steps) if episode.success else (0, -episode.shortfall))

    def evaluate(self, snapshot: Snapshot, training: Training) -> Measurement:
        snapshot = self._ranked(snapshot)
        arrived, closeness = snapshot.rank
        if not self.shortlist or snapshot.rank > self.shortlist[0].rank:
            self.shortlist = [snapshot]
        if self.met_at is None and self._is_met(snapshot, training):
            self.met_at = snapshot.steps
        self._episodes = len(training.returns)
        if arrived:
            return Measurement(-closeness, 1, closeness)
        return Measurement(math.nan, 1, closeness * self._path.farthest - self._path.step_limit)

    def _is_met(self, latest: Snapshot, training: Training) -> bool:
        if self._settings.stop_rule == "classic":
            return self.is_due(training) and latest.rank >= (1, -_CLASSIC_STEPS)
        best = self.shortlist[0]
        # A path that took longer to find gets longer to straighten.
        patience = max(self._settings.patience, best.steps // 4)
        return bool(best.rank[0]) and latest.steps - best.steps >= patience

    def select(self, last: Snapshot) -> Snapshot:
        return max([*self.shortlist, self._ranked(last)], key=lambda one: one.rank)

    def verdict(self, scored: Evaluation) -> tuple[bool, str]:
        arrives = scored.success_rate == 1
        return arrives, f"the greedy path {'reaches' if arrives else 'does not reach'} the goal"

    def shortfall(self, quality: float) -> float:
        return max(0.0, -quality - self._path.step_limit) / self._path.farthest

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"episodes": self._episodes}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._episodes = state["episodes"]
