"""Stopping where episodes differ: a quick screen, and then a confirmation on fresh episodes."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import lru_cache, partial
from statistics import fmean
from typing import Any

import numpy as np

from dqnlab.common.text import number
from dqnlab.config.settings import StoppingSettings
from dqnlab.evaluation.rule import Measurement, Player, Snapshot, StoppingRule, Training, given_target
from dqnlab.evaluation.scores import Evaluation
from dqnlab.evaluation.sharing import Sharing
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.profile import TaskProfile
from dqnlab.wrappers.checks import repeats

_SHORTLIST = 5
_SURE = 2.5  # standard errors
# Steps of evaluation for each step of training.
_CURVE_SHARE, _RACE_SHARE = 1 / 4, 1 / 8
_LEAST_HEAT = 4  # episodes for each policy in a round of the race


def _bound(scores: list[float], errors: float) -> float:
    """Their mean, plus so many standard errors."""
    return fmean(scores) + errors * float(np.std(scores, ddof=1)) / math.sqrt(len(scores))


class TargetRule(StoppingRule):
    def __init__(self, settings: StoppingSettings, player: Player, task: TaskProfile) -> None:
        super().__init__(settings, player)
        self.measure, self._score, self._sharing = task.measure, task.score, Sharing(partial(repeats, task.env))
        self.target = task.default_target() if (given := given_target(settings)) is None else given
        self._evaluated_at, self._episode_steps = 0, 0.0  # the latest evaluation's step, and its episodes' length
        self._least_episodes = math.ceil(settings.screen_episodes / 10)
        self._recent: list[float] = []  # the scores of the latest screens' episodes

    def evaluate(self, snapshot: Snapshot, training: Training) -> Measurement:
        play, counted, most = (
            self._player(snapshot),
            self._curve_episodes(snapshot.steps),
            self._settings.screen_episodes,
        )
        target = self.target if self.met_at is None and self._settings.stop_rule == "greedy" else None
        # What a confirmation will ask for above the target, in standard deviations.
        margin = _SURE * (2 / self._settings.eval_episodes) ** 0.5

        def is_short(scores: list[float]) -> bool:
            # Episodes cost more than learning does, so a screen gives a policy no benefit of the doubt.
            return len(scores) >= counted and (target is None or fmean(scores) - margin * np.std(scores) < target)

        screen = self._play_until(
            partial(play, f"screen {snapshot.steps}"), counted if target is None else most, is_short, counted
        )
        scores = list(map(self._score, screen))
        recent, (score, total) = [*self._recent, *scores][-most:], self._rank(screen)
        # A few lucky episodes should not hold a place on the shortlist, so the policies just before have a say.
        rank = min(score, fmean(recent)), total
        is_met = self.is_due(training)  # a rule asks for an evaluation only when it is met
        if target is not None and not is_short(scores):
            is_met, rank = self._confirm(partial(play, f"confirm {snapshot.steps}"), target)
        if is_met:
            self.met_at, self.shortlist = snapshot.steps, []
        listed = [*self.shortlist, snapshot._replace(rank=rank)]
        self.shortlist = sorted(listed, key=lambda one: (one.rank, one.steps), reverse=True)[:_SHORTLIST]
        self._evaluated_at, self._episode_steps = snapshot.steps, fmean(one.steps for one in screen[:counted])
        self._recent, score = recent, fmean(scores[:counted])
        return Measurement(score, counted, score)

    def _curve_episodes(self, steps: int) -> int:
        """How many of a screen's episodes make the curve's point.

        The number is fixed before any is played, which keeps their mean unbiased, and the same for any target.
        """
        affordable = self._affordable(_CURVE_SHARE * (steps - self._evaluated_at))
        return min(self._settings.screen_episodes, max(self._least_episodes, affordable))

    @property
    def least_steps(self) -> int:
        return int(self._least_episodes * self._episode_steps)

    def _affordable(self, steps: float) -> int:
        return int(steps / self._episode_steps) if self._episode_steps else 0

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
        self, play: Callable[[int], Episode], most: int, is_decided: Callable[[list[float]], bool], least: int = 1
    ) -> list[Episode]:
        episodes: list[Episode] = []
        scores: list[float] = []
        with closing(self._sharing.in_order(play, most, least)) as series:
            for episode in series:
                episodes.append(episode)
                scores.append(self._score(episode))
                if is_decided(scores):
                    break
        return episodes

    def _rank(self, episodes: list[Episode]) -> tuple[float, float]:
        return fmean(map(self._score, episodes)), fmean(episode.total for episode in episodes)

    def select(self, last: Snapshot) -> Snapshot:
        """The screens were short, so their leaders and the last policy race, and each round drops the worse half."""
        if self.met_at is not None and self._settings.early_stop:
            return self.shortlist[0]
        entrants = [last, *(one for one in self.shortlist if one.steps != last.steps)]
        field: list[tuple[Snapshot, list[Episode]]] = [(one, []) for one in entrants]
        rounds = math.ceil(math.log2(len(field)))
        for _ in range(rounds):
            affordable = self._affordable(_RACE_SHARE * self._evaluated_at / rounds / len(field))
            self._race(field, max(_LEAST_HEAT, min(affordable, self._settings.eval_episodes // rounds)))
            field = sorted(field, key=lambda one: self._rank(one[1]), reverse=True)[: math.ceil(len(field) / 2)]
        return field[0][0]

    def _race(self, field: list[tuple[Snapshot, list[Episode]]], heat: int) -> None:
        """Add the same episodes to those of each policy."""
        player, first = lru_cache(1)(lambda place: self._player(field[place][0])), len(field[0][1])
        count = heat * len(field)
        played = self._play_until(
            lambda number: player(number // heat)("select", first + number % heat), count, lambda _: False, count
        )
        for place, (_, episodes) in enumerate(field):
            episodes += played[place * heat :][:heat]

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
        own = {"evaluated_at": self._evaluated_at, "episode_steps": self._episode_steps, "recent": self._recent}
        return super().state_dict() | own

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._evaluated_at, self._episode_steps = state["evaluated_at"], state["episode_steps"]
        self._recent = state.get("recent", [])  # earlier checkpoints have none


class TrainingReturnsRule(TargetRule):
    """The classic rule, which goes by the returns of the last 100 training episodes."""

    def is_due(self, training: Training) -> bool:
        last, target = training.returns[-100:], math.inf if self.target is None else self.target
        is_ready = self.met_at is None and len(last) == 100 and training.epsilon < 0.1
        return is_ready and fmean(last) >= target and sum(total >= target for total in last) >= 90
