"""Running statistics of what a learner has seen, read from its replay buffer a chunk of steps at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer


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
        self.episodes = 0
        self.rewarded = 0  # steps whose reward was not 0
        self.events = 0  # steps whose reward differed from the one before, or that terminated an episode
        self.largest_return = 0.0  # in size, of the discounted sums so far
        self.latest = [[0.0, 0.0] for _ in range(envs)]  # each environment's last reward, and its discounted sum

    def add(self, buffer: ReplayBuffer, positions: np.ndarray, gamma: float) -> None:
        columns = (column[positions].T.tolist() for column in (buffer.rewards, buffer.dones, buffer.timeouts))
        for latest, *steps in zip(self.latest, *columns, strict=True):
            last, total = latest
            for reward, done, timeout in zip(*steps, strict=True):
                self.rewarded += reward != 0
                self.events += reward != last or done > timeout
                last, total = reward, reward + gamma * total
                if abs(total) > self.largest_return:
                    self.largest_return = abs(total)
                if done:
                    total, self.episodes = 0.0, self.episodes + 1
            latest[:] = last, total
