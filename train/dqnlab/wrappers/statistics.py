"""The running statistics of Gymnasium's normalising wrappers, which are as much a part of an agent as its weights."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from dqnlab.wrappers.layers import layers_of

Statistics = list[dict[str, Any]]  # plain JSON, with an entry for each such wrapper


class RunningStatistics:
    """Those of one environment, or of several copies, which then share them."""

    def __init__(self, envs: Sequence[gym.Env]) -> None:
        kinds = NormalizeObservation, NormalizeReward
        copies = [[layer for layer in layers_of(env) if isinstance(layer, kinds)] for env in envs]
        self._wrappers, self._first = [wrapper for copy in copies for wrapper in copy], copies[0]
        for copy in copies[1:]:
            for wrapper, first in zip(copy, self._first, strict=True):
                setattr(wrapper, _attribute(wrapper), getattr(first, _attribute(first)))

    @property
    def normalizes_observations(self) -> bool:
        return any(isinstance(wrapper, NormalizeObservation) for wrapper in self._first)

    def fits(self, state: Statistics) -> bool:
        return [np.shape(entry["mean"]) for entry in state] == [np.shape(entry["mean"]) for entry in self.state_dict()]

    def state_dict(self) -> Statistics:
        moments = [getattr(wrapper, _attribute(wrapper)) for wrapper in self._first]
        return [
            {"mean": one.mean.tolist(), "var": one.var.tolist(), "count": one.count, "dtype": one.var.dtype.name}
            for one in moments
        ]

    def load_state_dict(self, state: Statistics) -> None:
        for wrapper, entry in zip(self._first, state, strict=False):
            moments = getattr(wrapper, _attribute(wrapper))
            moments.mean, moments.var = (np.array(entry[name], entry["dtype"]) for name in ("mean", "var"))
            moments.count = entry["count"]

    def set_updating(self, updating: bool) -> None:
        for wrapper in self._wrappers:
            wrapper.update_running_mean = updating

    def freeze_for_scoring(self, state: Statistics) -> None:
        """Observations are normalised as the agent learned them, and rewards keep the task's own units."""
        self.load_state_dict(state)
        self.set_updating(False)
        for wrapper in self._first:
            if isinstance(wrapper, NormalizeReward):
                wrapper.return_rms.var, wrapper.epsilon = np.ones(()), 0.0


def _attribute(wrapper: gym.Wrapper) -> str:
    return "obs_rms" if isinstance(wrapper, NormalizeObservation) else "return_rms"
