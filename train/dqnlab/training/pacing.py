"""Schedules that go by the rewards seen so far, so that one preset suits both sparse and dense ones."""

from typing import NamedTuple

from dqnlab.config.settings import LearnerSettings
from dqnlab.training.experience import RewardStatistics

_REWARDS_TO_HALVE_EPSILON = 5
_FIRST_HORIZON = 15  # steps
_REWARDS_FOR_FULL_HORIZON, _STEPS_FOR_FULL_HORIZON = 1500, 200_000  # either is enough
_REWARDS_FOR_SHORT_RETURNS, _STEPS_FOR_SHORT_RETURNS = 2000, 20_000  # both are needed
_REWARDS_PER_STEP_OF_RETURN = 75  # in one episode
_EVENTS_TO_HALVE_HOLD = 10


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
    # Long returns spread a reward quickly, but blame an action for the exploring that follows it.
    # Over hundreds of small rewards they are still the lesser evil, since each estimate in a chain adds its own bias.
    settled = min(1.0, seen.rewarded / _REWARDS_FOR_SHORT_RETURNS, steps / _STEPS_FOR_SHORT_RETURNS)
    first = (settings.n_steps + 1) // 2
    needed = min(settings.n_steps, seen.rewarded // (seen.episodes + 1) // _REWARDS_PER_STEP_OF_RETURN)
    n_steps = max(needed, first - int((first - 1) * settled))
    # Held actions reach new ground in a task that answers every action alike, and elsewhere only waste steps.
    hold = max(1, int(growth * settings.hold_random / (1 + seen.events / _EVENTS_TO_HALVE_HOLD)))
    return Pace(epsilon, gamma, n_steps, hold)
