"""Learning the units of a task's observations and rewards as a run goes.

When a unit changes, the first or the last layer is corrected, so that the network's answers stay as they were.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.backends.normalized import Units
from dqnlab.training.experience import InputStatistics, reached

_LARGEST_RETURN = 3.0
_FARTHEST = 6.0  # no input seen so far lies further from 0, so a rare flag or an outlier stays moderate
_TOTAL_VARIANCE = 16.0  # at most, over all inputs: Adam moves a unit by the sum of their sizes
_RESOLUTION = 1e-6  # of a feature's mean; float32 holds no finer change
_MOST_GROWTH = 2.0  # of a weight in one correction; what was learned on a sliver of a range says little of the rest


class Normalizer:
    def __init__(self, policy: DQNPolicy) -> None:
        """Until an input has varied, the network sees 0 for it."""
        self._networks = [list(network.parameters()) for network in (policy.q_net, policy.q_net_target)]
        self.is_pretrained = False
        self.value_offset = 0.0  # what the rewards' baseline takes from a value, in the task's units
        self.units = units = Units(policy.observation_space)
        self._inputs = InputStatistics(len(units.gain))
        units.reward_gain = 0.0
        for columns in units.columns.values():
            units.gain[columns] = 0

    def keep_network(self) -> None:
        """The weights have been set to ones that work in the task's own units, and no correction may spoil them."""
        self.is_pretrained, self.units.gain[:], self.units.reward_gain = True, 1, 1.0

    def fit_inputs(self, buffer: ReplayBuffer, positions: np.ndarray, has_learned: bool) -> None:
        units, seen = self.units, self._inputs
        if not units.columns:
            return
        rows = np.zeros((len(positions) * buffer.n_envs, len(units.gain)))
        for key, columns in units.columns.items():
            rows[:, columns] = reached(buffer, key, positions)
        seen.add(rows)
        centre, gain = seen.mean.astype(np.float32), np.where(seen.low < seen.high, _gains(seen), units.gain)
        if has_learned or self.is_pretrained:
            growth = np.divide(units.gain, gain, np.ones_like(gain), where=units.gain > 0)
            growth = growth if self.is_pretrained else np.minimum(growth, _MOST_GROWTH)
            shift = (centre - units.centre) * units.gain
            for weight, bias, *_ in self._networks:
                bias.detach().addmv_(weight.detach(), torch.from_numpy(shift).to(weight.device))
                weight.detach().mul_(torch.from_numpy(growth).to(weight.device))
        units.centre[:], units.gain[:] = centre, gain

    def fit_rewards(self, largest_return: float, has_learned: bool) -> None:
        old = self.units.reward_gain
        self.units.reward_gain = new = _LARGEST_RETURN / largest_return if largest_return else old
        if old not in (0, new) and (has_learned or self.is_pretrained):
            for network in self._networks:
                for parameter in network[-2:]:
                    parameter.detach().mul_(new / old)

    def raw_weights(self) -> np.ndarray:
        """Flat weights that take raw observations, and give values in the rewards' own units."""
        units = self.units
        parameters = [parameter.numpy(force=True).astype(np.float64) for parameter in self._networks[0]]
        parameters[0] *= units.gain
        parameters[1] -= parameters[0] @ units.centre
        for parameter in parameters[-2:]:
            parameter *= 1 / units.reward_gain if units.reward_gain else 0  # with no reward yet, every value is 0
        parameters[-1] += self.value_offset
        return np.concatenate([parameter.ravel() for parameter in parameters])

    def state_dict(self) -> dict[str, Any]:
        units = {"centre": self.units.centre, "gain": self.units.gain, "reward_gain": self.units.reward_gain}
        others = {"inputs": self._inputs.state_dict(), "is_pretrained": self.is_pretrained}
        return units | others | {"baseline": self.units.baseline, "value_offset": self.value_offset}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.units.centre[:], self.units.gain[:] = state["centre"], state["gain"]
        self.units.reward_gain, self.is_pretrained = state["reward_gain"], state["is_pretrained"]
        self.units.baseline, self.value_offset = state.get("baseline", 0.0), state.get("value_offset", 0.0)
        self._inputs.load_state_dict(state["inputs"])


def _gains(seen: InputStatistics) -> np.ndarray:
    farthest = np.maximum(seen.high - seen.mean, seen.mean - seen.low)
    spread = np.maximum(np.sqrt(seen.variance), farthest / _FARTHEST)
    gains = 1 / np.maximum(spread, _RESOLUTION * np.abs(seen.mean) + 1e-30)
    return (gains / max(1.0, np.sqrt(seen.variance @ gains**2 / _TOTAL_VARIANCE))).astype(np.float32)
