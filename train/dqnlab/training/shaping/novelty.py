"""Counts of how often each observation was reached, for a bonus that leads to the rare ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer

from dqnlab.backends.encoding import is_categorical
from dqnlab.training.experience import reached, recent_share

_BUCKET_BITS = 18
_BINS = 16  # over a feature's range
_NUMBERS_AT_ONCE = 1_000_000
_FARTHEST_BIN, _NO_WIDTH = 1e9, 1e-100  # so that a feature which has not varied is only below, at or above its value


class VisitCounts:
    """Observations that fall in the same bin of every feature are hashed to one bucket."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        space, stored = buffer.observation_space, buffer.next_observations
        self._buffer, self._keys = buffer, list(stored) if isinstance(stored, dict) else [None]
        parts: Any = space.values() if isinstance(space, spaces.Dict) else [space]
        self._is_binned = np.hstack([np.full(part.shape or 1, not is_categorical(part)).ravel() for part in parts])
        self._factors = np.random.default_rng(0).integers(2**64, size=len(self._is_binned), dtype=np.uint64)
        self._low, self._width = np.zeros(len(self._factors)), np.ones(len(self._factors))
        self._counts, self._binned_at = np.full(2**_BUCKET_BITS + 1, np.inf, np.float32), 0
        self._buckets = np.zeros(buffer.rewards.shape, np.int32)  # 0 until counted, whose count is infinite
        self.familiarity = 0.0  # of the recent observations: 1 − their mean rarity

    def add(self, positions: np.ndarray, steps: int) -> None:
        """The ranges grow as a run explores, so each time that its steps have doubled, all is counted anew."""
        if steps < 2 * self._binned_at:
            self._count(positions)
        else:
            self._count_anew(steps)
        latest = self._rarity_of(self._buckets[positions])
        self.familiarity += recent_share(latest.size, steps) * (1 - float(latest.mean()) - self.familiarity)

    def _count_anew(self, steps: int) -> None:
        each = max(1, _NUMBERS_AT_ONCE // (self._buffer.n_envs * len(self._factors)))
        blocks = np.split(np.arange(self._buffer.size()), range(each, self._buffer.size(), each))
        self._low, high = np.full((2, len(self._factors)), [[np.inf], [-np.inf]])
        for rows in map(self._rows, blocks):
            self._low, high = np.minimum(self._low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
        self._width = np.where(self._is_binned, np.maximum((high - self._low) / _BINS, _NO_WIDTH), 1)
        self._counts[1:], self._binned_at = 0, steps
        for block in blocks:
            self._count(block)

    def _rows(self, positions: np.ndarray) -> np.ndarray:
        return np.hstack([reached(self._buffer, key, positions) for key in self._keys], dtype=np.float64)

    def _count(self, positions: np.ndarray) -> None:
        places = (self._rows(positions) - self._low) / self._width
        bins = np.ceil(places.clip(-_FARTHEST_BIN, _FARTHEST_BIN)).astype(np.int64)
        buckets = (bins.view(np.uint64) @ self._factors >> (64 - _BUCKET_BITS)).astype(np.int32) + 1
        self._buckets[positions] = buckets.reshape(len(positions), -1)
        np.add.at(self._counts, buckets, 1)

    def forget(self, positions: np.ndarray) -> None:
        self._buckets[positions] = 0

    def rarity(self, slots: np.ndarray) -> np.ndarray:
        """1 for a transition to an observation that was reached once, and less for a common one."""
        return self._rarity_of(self._buckets.take(slots))

    def _rarity_of(self, buckets: np.ndarray) -> np.ndarray:
        return self._counts.take(buckets) ** -0.5

    def state_dict(self) -> dict[str, Any]:
        bins = {"low": self._low, "width": self._width, "binned_at": self._binned_at, "familiarity": self.familiarity}
        return bins | {"counts": self._counts, "buckets": self._buckets[: self._buffer.size()]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._low, self._width, self._binned_at = state["low"], state["width"], state["binned_at"]
        self.familiarity = state["familiarity"]
        self._counts[:], self._buckets[: len(state["buckets"])] = state["counts"], state["buckets"]
