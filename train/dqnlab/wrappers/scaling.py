"""Observations scaled to about [-1, 1]."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from dqnlab.agent.networks import InputScaling

_WIDEST_BOUNDS = 1e4  # wider ones stand for "unbounded"


def unscaled(space: gym.spaces.Box) -> InputScaling:
    return InputScaling(np.ones(space.low.size, np.float32), np.zeros(space.low.size, np.float32))


def scaled_to_bounds(space: gym.spaces.Box, known: Mapping[int, Sequence[float]]) -> InputScaling:
    """`known` gives a gain and an offset for some features, in place of those that their bounds give."""
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    bounded = (low > -_WIDEST_BOUNDS) & (high < _WIDEST_BOUNDS) & (low < high)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    gain, offset = 2 / (high - low), (low + high) / (low - high)
    for feature, pair in known.items():
        gain[feature], offset[feature] = pair
    return InputScaling(gain.astype(np.float32), offset.astype(np.float32))


class ScaleObservation(gym.ObservationWrapper):
    """It also flattens them into float32, which is what the compiled learner stores fastest."""

    def __init__(self, env: gym.Env, scaling: InputScaling) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, scaling.gain.shape)
        self._gain = scaling.gain if (scaling.gain != 1).any() else None
        self._offset = scaling.offset if scaling.offset.any() else None

    def observation(self, observation: Any) -> np.ndarray:
        observation = np.asarray(observation, np.float32).ravel()
        if self._gain is not None:
            observation = observation * self._gain
        return observation if self._offset is None else observation + self._offset
