"""A back end that sees observations and rewards in other units than the replay buffer holds them in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim

from dqnlab.backends.base import Backend, LossRule, Sample
from dqnlab.backends.encoding import is_categorical
from dqnlab.backends.kernels.batch import Batch
from dqnlab.backends.kernels.standardizing import standardize
from dqnlab.backends.uploads import upload
from dqnlab_envs.jit import entry


class Units:
    """The network sees (input − `centre`) × `gain` unless it is one-hot, and (reward − `baseline`) × `reward_gain`."""

    def __init__(self, space: spaces.Space) -> None:
        self.columns: dict[str | None, slice] = {}  # of the first layer, for each part that is numbers
        inputs = 0
        for key, part in space.items() if isinstance(space, spaces.Dict) else [(None, space)]:
            first, inputs = inputs, inputs + int(get_flattened_obs_dim(part))
            if not is_categorical(part):
                self.columns[key] = slice(first, inputs)
        self.centre, self.gain = np.zeros(inputs, np.float32), np.ones(inputs, np.float32)
        self.baseline, self.reward_gain = 0.0, 1.0

    def convert(self, observations: Any, key: str | None = None) -> Any:
        """A batch of raw observations, as the network sees them."""
        if isinstance(observations, dict):
            return {key: self.convert(part, key) for key, part in observations.items()}
        if (columns := self.columns.get(key)) is None:
            return observations
        rows, units = observations.reshape(len(observations), -1), (self.centre[columns], self.gain[columns])
        if isinstance(rows, np.ndarray):
            rows, (centre, gain) = rows.astype(np.float32, copy=False), units
        else:  # frames that are kept on a GPU
            rows, (centre, gain) = rows.float(), upload(np.stack(units), rows.device)
        return ((rows - centre) * gain).reshape(observations.shape)


class NormalizedBackend:
    def __init__(self, backend: Backend, units: Units, shape: Callable[[Batch], None] | None = None) -> None:
        """`shape` may change a batch's returns, once they are in the network's units."""
        self._backend, self._units, self._shape = backend, units, shape
        self.name, self.is_current, self.blend_target = backend.name, backend.is_current, backend.blend_target
        self._standardize = entry(standardize, np.zeros((1, 1), np.float32), 0, units.centre, units.gain)

    def fill_greedy(self, observations: Any, actions: np.ndarray, illegal: np.ndarray | None = None) -> None:
        self._backend.fill_greedy(self._units.convert(observations), actions, illegal)

    def greedy_filler(self, observation: np.ndarray, actions: np.ndarray) -> Callable[[], None]:
        if not (units := self._units).columns:
            return self._backend.greedy_filler(observation, actions)
        seen = np.zeros(observation.shape, np.float32)
        row, fill = seen.reshape(1, -1), self._backend.greedy_filler(seen, actions)

        def standardize_and_fill() -> None:
            seen[...] = observation
            self._standardize(row, 1, units.centre, units.gain)
            fill()

        return standardize_and_fill

    def update(self, sample: Sample, rule: LossRule) -> Any:
        units, batch = self._units, sample.batch
        if units.baseline:
            np.subtract(batch.rewards, units.baseline, batch.rewards)
        np.multiply(batch.rewards, units.reward_gain, batch.rewards)
        if self._shape:
            self._shape(batch)
        if sample.raw:
            sample = sample._replace(raw=(units.convert(sample.raw[0]), units.convert(sample.raw[1])))
        elif units.columns:
            self._standardize(batch.observations, len(batch.actions), units.centre, units.gain)
            self._standardize(batch.next_observations, len(batch.actions), units.centre, units.gain)
        return self._backend.update(sample, rule)
