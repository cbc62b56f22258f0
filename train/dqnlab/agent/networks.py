"""The network that trains, and the one that is exported for stock SB3."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.common.errors import InputError

ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


class InputScaling(NamedTuple):
    """The network that trains sees observation × `gain` + `offset`, flattened."""

    gain: np.ndarray
    offset: np.ndarray


@dataclass(frozen=True)
class NetworkSpec:
    """Weights are flat arrays, as `get_weights` gives them. Each field is the setting of the same name."""

    net_arch: tuple[int, ...]
    activation: str

    @classmethod
    def of(cls, policy: DQNPolicy) -> "NetworkSpec":
        names = {kind: name for name, kind in ACTIVATIONS.items()}
        if policy.activation_fn not in names:
            raise InputError(f"its network uses {policy.activation_fn.__name__}; a run needs ReLU or Tanh")
        return cls(tuple(policy.net_arch), names[policy.activation_fn])

    def options(self) -> dict[str, Any]:
        """Arguments of `dqnlab.DQN` for the network that trains."""
        return self.exported_options()

    def exported_options(self) -> dict[str, Any]:
        """Arguments of `dqnlab.DQN` for the network that is scored and saved."""
        return {"policy_kwargs": {"net_arch": list(self.net_arch), "activation_fn": ACTIVATIONS[self.activation]}}

    def memory(self, observations: spaces.Space, actions: int) -> tuple[int, int]:
        """The bytes of one copy of the weights, and those of an update for each sample of its batch."""
        widths = (get_flattened_obs_dim(observations), *self.net_arch, actions)
        return 4 * sum(a * b for a, b in pairwise(widths)), 12 * max(widths) * (len(widths) + 1)

    def export(self, weights: np.ndarray, scaling: InputScaling | None, exported: torch.nn.Module) -> None:
        """Make `exported` act on raw observations as `weights` do on scaled ones."""
        if scaling:
            weight, bias = _first_layer(exported, weights := weights.copy())
            bias += weight @ scaling.offset
            weight *= scaling.gain
        set_weights(exported, weights)

    def imported(self, exported: torch.nn.Module, scaling: InputScaling | None) -> np.ndarray:
        """Weights to train from, which act as `exported` does."""
        weights = get_weights(exported)
        if scaling:
            weight, bias = _first_layer(exported, weights)
            weight /= scaling.gain
            bias -= weight @ scaling.offset
        return weights


def get_weights(network: torch.nn.Module) -> np.ndarray:
    return np.concatenate([parameter.numpy(force=True).ravel() for parameter in network.parameters()])


def set_weights(network: torch.nn.Module, weights: np.ndarray) -> None:
    start = 0
    for parameter in network.parameters():
        parameter.data.copy_(torch.from_numpy(weights[start : start + parameter.numel()]).view(parameter.shape))
        start += parameter.numel()


def _first_layer(network: torch.nn.Module, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of the first layer's weight and bias in `weights`."""
    outputs, inputs = next(network.parameters()).shape
    return weights[: outputs * inputs].reshape(outputs, inputs), weights[outputs * inputs :][:outputs]
