"""The network that trains, and the one that is exported for stock SB3."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.agent.convolution import convolution_of, is_extractor_class, positions_in
from dqnlab.backends.encoding import row_width
from dqnlab.backends.layers import HeadShape, head_of, without_layer_norm
from dqnlab.common.errors import InputError
from dqnlab.common.layout import Layout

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
    layer_norm: bool = False
    dueling: bool = False
    quantiles: int = 0
    filters: int = 0
    nature_cnn: bool = False
    tabular: bool = False

    @classmethod
    def of(cls, policy: DQNPolicy) -> "NetworkSpec":
        """The spec of a policy's layers. Whether they were trained as a table, they do not show."""
        names, activation = {kind: name for name, kind in ACTIVATIONS.items()}, without_layer_norm(policy.activation_fn)
        if activation not in names:
            raise InputError(
                f"its network uses {getattr(activation, '__name__', activation)}; a run needs ReLU or Tanh"
            )
        shape = head.shape if (head := head_of(policy.q_net)) else HeadShape(0)
        layer_norm, nature_cnn = activation is not policy.activation_fn, policy.features_extractor_class is NatureCNN
        filters = (
            convolution_of(policy.q_net).out_channels if is_extractor_class(policy.features_extractor_class) else 0
        )
        return cls(
            tuple(policy.net_arch), names[activation], layer_norm, shape.dueling, shape.quantiles, filters, nature_cnn
        )

    def options(self) -> dict[str, Any]:
        """Arguments of `dqnlab.DQN` for the network that trains."""
        return self.exported_options() | {"dueling": self.dueling, "quantiles": self.quantiles}

    def exported_options(self) -> dict[str, Any]:
        """Arguments of `dqnlab.DQN` for the network that is scored and saved. Its last layer is a plain one."""
        layers = {"net_arch": list(self.net_arch), "activation_fn": ACTIVATIONS[self.activation]}
        return {
            "policy_kwargs": layers,
            "layer_norm": self.layer_norm,
            "tabular": self.tabular,
            "filters": self.filters,
        }

    def memory(self, observations: spaces.Space, actions: int) -> tuple[int, int]:
        """The bytes of one copy of the weights, and those of an update for each sample of its batch."""
        inputs, features = int(get_flattened_obs_dim(observations)), []
        if self.filters:
            inputs = self.filters * positions_in(observations)
        elif self.nature_cnn:  # its last convolution has 64 filters, 8 pixels apart
            inputs, features = 64 * math.prod((side - 28) // 8 for side in Layout.of(observations)[1:3]), [512]
        widths = (*features, *self.net_arch, HeadShape(actions, self.dueling, self.quantiles).outputs)
        weights = sum(a * b for a, b in pairwise((inputs, *widths)))
        widest = max(row_width(observations), inputs if self.filters else 0, *widths)
        return 4 * weights, 12 * widest * (len(widths) + 2)

    def export(self, weights: np.ndarray, scaling: InputScaling | None, exported: torch.nn.Module) -> None:
        """Make `exported` act on raw observations as `weights` do on scaled ones."""
        if self.dueling or self.quantiles:
            shape, inputs = self._head_for(exported)
            weights = _with_last_layer(weights, shape.outputs, inputs, shape.fold)
        if scaling:
            weight, bias = _first_layer(weights := weights.copy(), *next(exported.parameters()).shape)
            bias += weight @ scaling.offset
            weight *= scaling.gain
        set_weights(exported, weights)

    def imported(self, exported: torch.nn.Module, scaling: InputScaling | None) -> np.ndarray:
        """Weights to train from, which act as `exported` does."""
        weights, (shape, inputs) = get_weights(exported), self._head_for(exported)
        if scaling:
            weight, bias = _first_layer(weights, *next(exported.parameters()).shape)
            weight /= scaling.gain
            bias -= weight @ scaling.offset
        given = head.shape if (head := head_of(exported)) else HeadShape(shape.actions)
        if given == shape:
            return weights
        return _with_last_layer(weights, given.outputs, inputs, lambda parameter: shape.unfold(given.fold(parameter)))

    def _head_for(self, network: Any) -> tuple[HeadShape, int]:
        """This spec's head for the actions of a Q-network, and its number of inputs."""
        return HeadShape(int(network.action_space.n), self.dueling, self.quantiles), network.q_net[-1].in_features


def get_weights(network: torch.nn.Module) -> np.ndarray:
    return np.concatenate([parameter.numpy(force=True).ravel() for parameter in network.parameters()])


def set_weights(network: torch.nn.Module, weights: np.ndarray) -> None:
    start = 0
    for parameter in network.parameters():
        parameter.detach().copy_(torch.from_numpy(weights[start : start + parameter.numel()]).view(parameter.shape))
        start += parameter.numel()


def _first_layer(weights: np.ndarray, outputs: int, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of the first layer's weight and bias in `weights`."""
    return weights[: outputs * inputs].reshape(outputs, inputs), weights[outputs * inputs :][:outputs]


def _with_last_layer(
    weights: np.ndarray, outputs: int, inputs: int, change: Callable[[torch.Tensor], torch.Tensor]
) -> np.ndarray:
    start = len(weights) - outputs * (inputs + 1)
    changed = (change(torch.tensor(part)).numpy().ravel() for part in _first_layer(weights[start:], outputs, inputs))
    return np.concatenate([weights[:start], *changed])
