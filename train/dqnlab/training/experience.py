"""Running statistics of what a learner has seen, read from its replay buffer a chunk of steps at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

_RECENT_STEPS, _RECENT_EPISODES, _LAST_FEW_EPISODES = 2000, 30, 5
_DENSE_SHARE = 0.1  # of the steps, that have a reward
_VALUE_IN_BASELINE = 0.1  # the mean alone lags behind the greedy policy's rewards


def reached(buffer: ReplayBuffer, key: str | None, positions: np.ndarray) -> np.ndarray:
    """A row for each transition there: its next observation, or that part of a Dict's."""
    stored: Any = buffer.next_observations
    return (stored if key is None else stored[key])[positions].reshape(len(positions) * buffer.n_envs, -1)


def recent_share(latest: int, steps: int) -> float:
    """The weight of the latest steps in a mean over the recent ones."""
    return min(1.0, latest / min(steps, _RECENT_STEPS))


class _Statistics:
    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)


class InputStatistics(_Statistics):
    """Of each of a network's inputs."""

    def __init__(self, inputs: int) -> None:
        self.count, self.mean, self.variance = 0, np.zeros(inputs), np.zeros(inputs)
        self.low, self.high = np.full(inputs, np.inf), np.full(inputs, -np.inf)

    def add(self, rows: np.ndarray) -> None:
        self.count += len(rows)
        share, shift = len(rows) / self.count, rows.mean(axis=0) - self.mean
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * rows.var(axis=0)
        self.mean = self.mean + share * shift
        self.low, self.high = np.minimum(self.low, rows.min(axis=0)), np.maximum(self.high, rows.max(axis=0))


class RewardStatistics(_Statistics):
    def __init__(self, envs: int) -> None:
        self.steps = self.episodes = 0
        self.rewarded = 0  # steps whose reward was not 0
        self.events = 0  # steps whose reward differed from the one before, or that terminated an episode
        self.mean = 0.0  # of the recent rewards
        self.has_varied = False  # whether two rewards have differed
        self.longest, self.lengths_differ = 0, False  # of the episodes
        self.mean_length = 0.0  # of the recent episodes
        self.steps_to_end = 0.0  # a running mean of their lengths too, in which a truncated one counts as 0
        self.truncations, self.truncated_share = 0, 0.0  # of all episodes, and of the last few
        self.worst_ending = 0.0  # the lowest reward that terminated an episode, if any was negative
        self.largest_return = 0.0  # in size, of the discounted sums so far
        self.last_rewards, self.open_steps, self.open_returns = [0.0] * envs, [0] * envs, [0.0] * envs

    @property
    def signals(self) -> int:
        """The rewards that told the agent something. The same cost at every step does not."""
        return min(self.rewarded, self.events)

    @property
    def is_dense(self) -> bool:
        return self.rewarded >= _DENSE_SHARE * self.steps

    @property
    def is_steady(self) -> bool:
        """Whether the task runs for a fixed time and pays as it goes, as a shop or a queue does."""
        return self.has_varied and self.is_dense and not self.lengths_differ

    def baseline(self, value: float = 0.0) -> float:
        """What to take from each reward of a steady task, to bring the recent actions' mean `value` towards 0.

        No action changes how many rewards there are, so the best policy stays the same.
        """
        level = self.mean + _VALUE_IN_BASELINE * value
        # With no end seen yet there may be a goal to find, and costs are what drives the search for it.
        return level if self.steps_to_end else max(0.0, level)

    def steps_ahead(self, gamma: float) -> float:
        """The discounted number of rewards that are still to come in a steady task, on average over an episode."""
        cut_off = gamma * (1 - gamma**self.longest) / (self.longest * (1 - gamma)) if self.steps_to_end else 0.0
        return (1 - cut_off) / (1 - gamma)

    def add(self, rewards: np.ndarray, dones: np.ndarray, timeouts: np.ndarray) -> None:
        """Each is [step, environment]."""
        self.has_varied |= bool((rewards != (self.last_rewards if self.steps else rewards[0])).any())
        self.steps += rewards.size
        self.mean += recent_share(rewards.size, self.steps) * (float(rewards.mean(dtype=np.float64)) - self.mean)
        for env, steps in enumerate(zip(rewards.T.tolist(), dones.T.tolist(), timeouts.T.tolist(), strict=True)):
            last, length = self.last_rewards[env], self.open_steps[env]
            for reward, done, timeout in zip(*steps, strict=True):
                self.rewarded += reward != 0
                self.events += reward != last or done > timeout
                last, length = reward, length + 1
                if done:
                    self._end_episode(length, not timeout, reward)
                    length = 0
            self.last_rewards[env], self.open_steps[env] = last, length

    def _end_episode(self, length: int, terminated: bool, reward: float) -> None:
        self.episodes += 1
        self.truncations += not terminated
        self.truncated_share += ((not terminated) - self.truncated_share) / _LAST_FEW_EPISODES
        self.worst_ending = min(self.worst_ending, reward * terminated)
        self.lengths_differ |= self.longest not in (0, length)
        self.longest = max(self.longest, length)
        self.mean_length += (length - self.mean_length) / min(self.episodes, _RECENT_EPISODES)
        self.steps_to_end += (length * terminated - self.steps_to_end) / _RECENT_EPISODES

    def add_returns(self, rewards: np.ndarray, dones: np.ndarray, gamma: float) -> None:
        """Of the rewards as the network is to learn them."""
        for env, steps in enumerate(zip(rewards.T.tolist(), dones.T.tolist(), strict=True)):
            total = self.open_returns[env]
            for reward, done in zip(*steps, strict=True):
                total = reward + gamma * total
                if abs(total) > self.largest_return:
                    self.largest_return = abs(total)
                if done:
                    total = 0.0
            self.open_returns[env] = total

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        known = dict(state)
        if latest := known.pop("latest", None):  # format 3, whose runs have learned with no baseline
            self.last_rewards, self.open_returns = map(list, zip(*latest, strict=True))
            self.lengths_differ = True
        super().load_state_dict(known)
