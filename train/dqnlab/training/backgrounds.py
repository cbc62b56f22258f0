"""The units of a convolution's inputs, in which a picture's background is 0 and what stands out from it is near 1."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.agent.convolution import is_extractor_class
from dqnlab.agent.frames import pictures_in
from dqnlab.agent.networks import get_weights
from dqnlab.common.layout import Layout
from dqnlab.training.normalization import Normalizer

_MOST_PICTURES = 200


class PictureNormalizer(Normalizer):
    """Filters are shared between places, so a channel has one unit. It is settled once there is a reward to learn."""

    def __init__(self, policy: DQNPolicy) -> None:
        super().__init__(policy)
        space: Any = policy.observation_space
        layout, self._q_net, self.units.gain[:] = Layout.of(space), policy.q_net, 1
        self._scale = 1 / 255 if is_image_space(space) else 1.0  # SB3's own
        self._channels, self._tap_channels = (
            np.arange(count) % layout.channels if layout.channels_last else np.arange(count) * layout.channels // count
            for count in (len(self.units.gain), self._networks[0][0][0].numel())
        )
        if space.dtype == bool or not is_extractor_class(policy.features_extractor_class):
            self.units.columns.clear()

    def fit_inputs(self, buffer: ReplayBuffer, positions: np.ndarray, has_learned: bool) -> None:
        if (has_learned and self.units.reward_gain) or self.is_pretrained or not self.units.columns:
            return
        stored = buffer.next_observations[: buffer.size() : buffer.size() * buffer.n_envs // _MOST_PICTURES + 1]
        rows = pictures_in(buffer, stored).reshape(-1, len(self._channels))
        centres, spreads = np.array([_units(rows[:, self._channels == one]) for one in np.unique(self._channels)]).T
        # A channel that has not yet varied may come to hold anything that the others do.
        spreads[spreads == 0] = spreads.max() or 1 / self._scale
        self.units.centre[:], self.units.gain[:] = centres[self._channels], 1 / (self._scale * spreads[self._channels])

    def raw_weights(self) -> np.ndarray:
        units, weights, (kernel, *_, last, biases) = self.units, get_weights(self._q_net), self._networks[0]
        if units.columns:
            inputs = np.unique(self._channels, return_index=True)[1][self._tap_channels]
            by_filter = weights[: kernel.numel()].reshape(len(kernel), -1)
            by_filter *= units.gain[inputs]
            weights[kernel.numel() :][: len(kernel)] -= by_filter @ (self._scale * units.centre[inputs])
        weights[-last.numel() - len(biases) :] *= 1 / units.reward_gain if units.reward_gain else 0
        weights[-len(biases) :] += self.value_offset
        return weights


def _units(numbers: np.ndarray) -> tuple[float, float]:
    """The most common value, and the usual distance of the others from it."""
    values, counts = np.unique(numbers, return_counts=True)
    distances = values.astype(np.float64) - float(values[counts.argmax()])
    return values[counts.argmax()], math.sqrt(distances**2 @ counts / max(1, counts.sum() - counts.max()))
