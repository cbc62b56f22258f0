"""The changes to a batch's returns, which are made in the network's units. The replay buffer never holds them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from dqnlab.backends.kernels.batch import Batch
from dqnlab.training.experience import RewardStatistics
from dqnlab.training.shaping.idling import IdleSteps
from dqnlab.training.shaping.novelty import VisitCounts

_MOST_BONUS, _TRUNCATIONS_WITH_BONUS = 1.5, 50  # times the worst penalty; episodes
_NOVELTY_VALUE = 6.0  # of reaching new observations for ever; twice the largest return
_SIGNALS_TO_HALVE_NOVELTY, _SIGNALS_WITH_NOVELTY = 50, 600


def ending_bonus(seen: RewardStatistics) -> float:
    """An agent that fears a penalty can idle to the time limit, and never find the ending that pays beside it.

    The bonus makes it try endings again. It fades for good, since to last may be the whole task.
    """
    if not seen.is_dense or seen.is_steady or seen.mean > 0:
        return 0.0
    left = max(0.0, 1 - (seen.truncations / _TRUNCATIONS_WITH_BONUS) ** 2)
    return _MOST_BONUS * max(0.0, seen.mean - seen.worst_ending) * seen.truncated_share * left


class Shaping:
    def __init__(self, buffer: ReplayBuffer, searches: bool) -> None:
        self._idle = IdleSteps(buffer) if searches else None
        self._visits = VisitCounts(buffer) if searches else None
        self._size, self._ending_bonus, self._novelty_bonus = buffer.buffer_size, 0.0, 0.0

    def review(self, positions: np.ndarray, seen: RewardStatistics) -> None:
        """Take account of the latest transitions."""
        if seen.signals >= _SIGNALS_WITH_NOVELTY:
            self._visits = None
        # The next ones overwrite as many, and may be drawn before they are reviewed.
        coming = (positions + len(positions)) % self._size
        if self._idle:
            self._idle.add(positions)
            self._idle.forget(coming)
        if self._visits:
            self._visits.add(positions, seen.steps)
            self._visits.forget(coming)

    def follow(self, seen: RewardStatistics, reward_gain: float, gamma: float) -> None:
        """Set the bonuses for the next chunk of steps."""
        self._ending_bonus = reward_gain * ending_bonus(seen)
        if self._visits:
            # Where every observation is new, a bonus would only pay for lasting.
            left = self._visits.familiarity / (1 + (seen.signals / _SIGNALS_TO_HALVE_NOVELTY) ** 2)
            self._novelty_bonus = _NOVELTY_VALUE * (1 - gamma) * left

    def apply(self, batch: Batch) -> None:
        rewards, discounts = batch.rewards, batch.discounts
        if self._ending_bonus:
            np.add(rewards, self._ending_bonus, rewards, where=discounts == 0)
        if self._visits:
            rewards += self._novelty_bonus * self._visits.rarity(batch.slots)
        if self._idle and self._idle.any_sticks:
            # A greedy policy would repeat such a step for ever, and earn 0. By the usual target it would fall short of
            # the best action by a single discount, which is less than the network's error.
            stuck = self._idle.are_stuck(batch.slots, batch.actions)
            rewards[stuck] = discounts[stuck] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"idle": self._idle and self._idle.state_dict(), "visits": self._visits and self._visits.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._idle and state.get("idle"):
            self._idle.load_state_dict(state["idle"])
        if self._visits and state.get("visits"):
            self._visits.load_state_dict(state["visits"])
        else:
            self._visits = None
