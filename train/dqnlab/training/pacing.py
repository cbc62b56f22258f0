"""Schedules that go by the rewards seen so far, so that one preset suits both sparse and dense ones."""

from typing import NamedTuple

from dqnlab.config.settings import LearnerSettings
from dqnlab.training.experience import RewardStatistics

_FIRST_HORIZON = 15  # steps
_REWARDS_TO_HALVE_EPSILON, _REWARDS_FOR_FULL_HORIZON, _REWARDS_FOR_ONE_STEP = 5, 850, 20_000
_STEPS_FOR_FULL_HORIZON = 200_000  # however few the rewards


class Pace(NamedTuple):
    least_epsilon: float
    gamma: float
    n_steps: int
    hold_random: int


def pace(settings: LearnerSettings, steps: int, seen: RewardStatistics) -> Pace:
    # Until some rewards have come, the greedy action is no better than any other.
    epsilon = settings.exploration_initial_eps / (1 + seen.rewarded / _REWARDS_TO_HALVE_EPSILON)
    # With few rewards, a long horizon leaves the gaps between actions smaller than the network's errors.
    growth = min(1.0, seen.rewarded / _REWARDS_FOR_FULL_HORIZON + (steps / _STEPS_FOR_FULL_HORIZON) ** 2)
    horizon = _FIRST_HORIZON + growth * (1 / max(1 - settings.gamma, 1e-3) - _FIRST_HORIZON)
    gamma = settings.gamma if growth == 1 else min(settings.gamma, 1 - 1 / horizon)
    # Long returns spread news quickly, but blame an action for the exploring that follows it.
    n_steps = max(1, settings.n_steps - (settings.n_steps - 1) * seen.rewarded // _REWARDS_FOR_ONE_STEP)
    # A random action is worth holding for about as long as the task takes to answer one.
    hold = max(1, int(growth * min(settings.hold_random, steps / (seen.events + 1))))
    return Pace(epsilon, gamma, n_steps, hold)
