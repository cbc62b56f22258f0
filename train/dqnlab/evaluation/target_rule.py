"""Stopping where episodes differ: a quick screen, and then a confirmation on fresh episodes."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from dqnlab.common.text import number
from dqnlab.config.settings import StoppingSettings
from dqnlab.evaluation.rule import Measurement, Player, Snapshot, StoppingRule, Training, given_target
from dqnlab.evaluation.scores import Evaluation
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.profile import TaskProfile

_SHORTLIST = 5
_SURE = 2.5  # standard errors


def _bound(scores: list[float], errors: float) -> float:
    """Their mean, plus so many standard errors."""
    return fmean(scores) + errors * float(np.std(scores, ddof=1)) / math.sqrt(len(scores))


def _is_behind(bar: float, scores: list[float]) -> bool:
    return len(scores) >= 10 and _bound(scores, 1.5) < bar


class TargetRule(StoppingRule):
    def __init__(self, settings: StoppingSettings, player: Player, task: TaskProfile) -> None:
        super().__init__(settings, player)
        self.measure, self._score = task.measure, task.score
        self.target = task.default_target() if (given := given_target(settings)) is None else given
        self._evaluated_at, self._episode_steps = 0, 0.0  # the latest evaluation's step, and its episodes' length

    def evaluate(self, snapshot: Snapshot, training: Training) -> Measurement:
        play, bar = self._player(snapshot), -math.inf if self.target is None else self.target
        counted = self._curve_episodes(snapshot.steps)
        is_seeking = self.met_at is None and self._settings.stop_rule == "greedy"
        # What a confirmation will ask for above the target, in standard deviations.
        margin = _SURE * (2 / self._settings.eval_episodes) ** 0.5 if is_seeking else 0

        def is_short(scores: list[float]) -> bool:
            # Episodes cost more than learning does, so a screen gives a policy no benefit of the doubt.
            return len(scores) >= counted and fmean(scores) - margin * float(np.std(scores)) < bar

        screen = self._play_until(partial(play, f"screen {snapshot.steps}"), self._settings.screen_episodes, is_short)
        has_passed = not is_short(list(map(self._score, screen)))
        rank, is_met = self._rank(screen), self.is_due(training)  # a rule asks for an evaluation only when it is met
        if is_seeking and has_passed and self.target is not None:
            is_met, rank = self._confirm(partial(play, f"confirm {snapshot.steps}"), self.target)
        if is_met:
            self.met_at, self.shortlist = snapshot.steps, []
        listed = [*self.shortlist, snapshot._replace(rank=rank)]
        self.shortlist = sorted(listed, key=lambda one: (one.rank, one.steps), reverse=True)[:_SHORTLIST]
        self._evaluated_at, self._episode_steps = snapshot.steps, fmean(one.steps for one in screen[:counted])
        score = fmean(map(self._score, screen[:counted]))
        return Measurement(score, counted, score)

    def _curve_episodes(self, steps: int) -> int:
        """How many of a screen's episodes make the curve's point: about half the steps that training took meanwhile.

        The number is fixed before any is played, which keeps their mean unbiased, and the same for any target.
        """
        most = self._settings.screen_episodes
        affordable = int((steps - self._evaluated_at) / 2 / self._episode_steps) if self._episode_steps else 0
        return min(most, max(math.ceil(most / 10), affordable))

    def _confirm(self, play: Callable[[int], Episode], target: float) -> tuple[bool, tuple[float, float]]:
        """Whether the policy clears the target on fresh episodes, and its rank by those."""
        full = self._settings.eval_episodes

        def is_proven(scores: list[float]) -> bool:
            # The margin covers the noise of these episodes, and of as many that a user plays later.
            # Half way it is twice as wide: so few episodes may have missed the rare disasters.
            errors = _SURE * (2 * full / len(scores)) ** 0.5
            return len(scores) in (max(10, full // 2), full) and _bound(scores, -errors) >= target

        def is_hopeless(scores: list[float]) -> bool:
            return len(scores) >= 5 and _bound(scores, 1 - _SURE * (2 * len(scores) / full) ** 0.5) < target

        episodes = self._play_until(play, full, lambda scores: is_proven(scores) or is_hopeless(scores))
        return is_proven(list(map(self._score, episodes))), self._rank(episodes)

    def _play_until(
        self, play: Callable[[int], Episode], most: int, is_decided: Callable[[list[float]], bool]
    ) -> list[Episode]:
        episodes: list[Episode] = []
        scores: list[float] = []
        while not scores or not (len(scores) == most or is_decided(scores)):
            episodes.append(play(len(episodes)))
            scores.append(self._score(episodes[-1]))
        return episodes

    def _rank(self, episodes: list[Episode]) -> tuple[float, float]:
        return fmean(map(self._score, episodes)), fmean(episode.total for episode in episodes)

    def select(self, unseen: Snapshot | None) -> Snapshot:
        """The screens were short, so their leaders and the last policy meet on the same longer one."""
        if self.met_at is not None and self._settings.early_stop:
            return self.shortlist[0]
        candidates, full, best = [*self.shortlist, *([unseen] if unseen else [])], self._settings.eval_episodes, None
        if len(candidates) == 1:
            return candidates[0]
        for candidate in candidates:
            is_out = partial(_is_behind, best.rank[0] if best else -math.inf)
            episodes = self._play_until(partial(self._player(candidate), "select"), full, is_out)
            if not best or (len(episodes) == full and self._rank(episodes) > best.rank):
                best = candidate._replace(rank=self._rank(episodes))
        assert best
        return best

    def verdict(self, scored: Evaluation) -> tuple[bool, str]:
        if self.target is None:
            return False, "the environment has no target score"
        is_return = scored.threshold is not None
        margin = (scored.mean if is_return else scored.success_rate or 0.0) - self.target
        side = f"{number(abs(margin), 3)} {'above' if margin > 0 else 'below'}" if margin else "equal to"
        reason = f"the {'mean ' * is_return}{self.measure} is {side} the target of {number(self.target, 6)}"
        if is_return and scored.interval and scored.interval[0] < self.target < scored.interval[1]:
            reason += ", which is within the noise of these episodes"
        return margin >= 0, reason

    def shortfall(self, quality: float) -> float:
        gap = max(0.0, (self.target or 0) - quality)
        return gap / (gap + (abs(self.target or 0) or 1))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"evaluated_at": self._evaluated_at, "episode_steps": self._episode_steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._evaluated_at, self._episode_steps = state["evaluated_at"], state["episode_steps"]


class TrainingReturnsRule(TargetRule):
    """The classic rule, which goes by the returns of the last 100 training episodes."""

    def is_due(self, training: Training) -> bool:
        last, target = training.returns[-100:], math.inf if self.target is None else self.target
        is_ready = self.met_at is None and len(last) == 100 and training.epsilon < 0.1
        return is_ready and fmean(last) >= target and sum(total >= target for total in last) >= 90
