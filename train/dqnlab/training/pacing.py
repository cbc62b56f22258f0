"""Schedules that go by the rewards seen so far, so that one preset suits both sparse and dense ones."""

from typing import NamedTuple

from dqnlab.config.settings import LearnerSettings, Settings
from dqnlab.training.experience import RewardStatistics

_SIGNALS_TO_HALVE_EPSILON, _SEARCH_EPSILON = 5, 0.2
_FIRST_HORIZON, _USUAL_HORIZON = 15, 100  # steps
USUAL_GAMMA = 1 - 1 / _USUAL_HORIZON
_REWARDS_FOR_USUAL_HORIZON, _STEPS_FOR_USUAL_HORIZON = 1500, 200_000  # either is enough
_EPISODES_IN_HORIZON = 6
_STEPS_PER_STEP_OF_HORIZON = 100
_LEAST_SHARE_OF_HORIZON = 0.3  # of the one that gamma allows, so that raising gamma always tells
_REWARDS_FOR_SHORT_RETURNS, _STEPS_FOR_SHORT_RETURNS = 2000, 20_000  # both are needed
_REWARDS_PER_STEP_OF_RETURN = 75  # in one episode
_EVENTS_TO_HALVE_HOLD = 10
_USUAL_EPISODE, _MOST_EPSILON_FACTOR = 200, 3
_STEPS_FOR_WHOLE_BATCH = 15_000
_SIGNALS_FOR_DECAY, _SIGNAL_SHARE_FOR_DECAY = 50, 0.5  # in one episode, and of the steps; both are needed
_AVERAGED_SHARE = 1 / 25  # of the steps so far


class Pace(NamedTuple):
    least_epsilon: float
    gamma: float
    n_steps: int
    hold_random: int
    batch_size: int
    weight_decay: float


def searches(settings: LearnerSettings) -> bool:
    """Whether a paced run seeks new observations and avoids idle steps. A zip that it starts from keeps its values."""
    return settings.normalize and not (settings.convolves or settings.init)


def pace(settings: LearnerSettings, steps: int, seen: RewardStatistics) -> Pace:
    growth = seen.rewarded / _REWARDS_FOR_USUAL_HORIZON + (steps / _STEPS_FOR_USUAL_HORIZON) ** 2
    # Held actions reach new ground in a task that answers every action alike, and elsewhere only waste steps.
    hold = max(1, int(min(1.0, growth) * settings.hold_random / (1 + seen.events / _EVENTS_TO_HALVE_HOLD)))
    gamma, n_steps = _gamma(settings.gamma, growth, steps, seen), _n_steps(settings.n_steps, steps, seen)
    # Until some rewards have come, the greedy action is no better than any other, unless it leads to new observations.
    epsilon = settings.exploration_initial_eps / (1 + seen.signals / _SIGNALS_TO_HALVE_EPSILON)
    epsilon = min(epsilon, _SEARCH_EPSILON) if searches(settings) else epsilon
    # A sum of many varying rewards holds much chance, which decay keeps out of the network. Elsewhere it blurs rules.
    is_noisy = seen.signals > max(_SIGNALS_FOR_DECAY * seen.episodes, _SIGNAL_SHARE_FOR_DECAY * steps)
    decay = settings.weight_decay * is_noisy
    # A steady task needs precision more than search, and the presets for pictures explore for long anyway.
    if seen.is_steady or settings.convolves:
        return Pace(epsilon, gamma, n_steps, hold, settings.batch_size, decay)
    # A short episode would seldom hold a random action at all.
    factor = min(_MOST_EPSILON_FACTOR, _USUAL_EPISODE / seen.mean_length) if seen.mean_length else 1
    epsilon = max(epsilon, min(settings.exploration_initial_eps, factor * settings.exploration_final_eps))
    # Noisy updates do no harm while there is much to learn, and later hide the small gaps between actions.
    batch = settings.batch_size if steps >= _STEPS_FOR_WHOLE_BATCH else (settings.batch_size + 1) // 2
    return Pace(epsilon, gamma, n_steps, hold, batch, decay)


def average_steps(settings: Settings, steps: int) -> float:
    """A long run improves ever more slowly, so its weights can be averaged over more steps."""
    grows = settings.paced and settings.average_steps and not settings.convolves
    return max(settings.average_steps, _AVERAGED_SHARE * steps) if grows else settings.average_steps


def _gamma(most: float, growth: float, steps: int, seen: RewardStatistics) -> float:
    # With few rewards, a long horizon leaves the gaps between actions smaller than the network's errors.
    grown = _FIRST_HORIZON + growth * (_USUAL_HORIZON - _FIRST_HORIZON)
    # An episode's own end bounds the sum, so there a discount only bends the choices towards haste.
    # But dense rewards with no baseline would add up to values that drown those gaps.
    episodes = _EPISODES_IN_HORIZON if seen.is_steady or not seen.is_dense else 0
    needed = min(episodes * seen.steps_to_end, steps / _STEPS_PER_STEP_OF_HORIZON)
    least = max(_USUAL_HORIZON, _LEAST_SHARE_OF_HORIZON / max(1 - most, 1e-4))
    return min(most, 1 - 1 / min(grown, max(least, needed)))


def _n_steps(most: int, steps: int, seen: RewardStatistics) -> int:
    # Long returns spread a reward quickly, but blame an action for the exploring that follows it.
    if seen.is_steady:
        return 1
    settled = min(1.0, seen.rewarded / _REWARDS_FOR_SHORT_RETURNS, steps / _STEPS_FOR_SHORT_RETURNS)
    first = (most + 1) // 2
    # Over hundreds of small rewards they are still the lesser evil, since each estimate in a chain adds its own bias.
    needed = min(most, seen.rewarded // (seen.episodes + 1) // _REWARDS_PER_STEP_OF_RETURN)
    return max(needed, first - int((first - 1) * settled))
