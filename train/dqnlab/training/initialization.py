"""The weights that a network starts from when its inputs are standardised."""

import math

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.agent.convolution import is_extractor_class, positions_along
from dqnlab.backends.normalized import Units

_LEAST_UNITS = 3  # for each input; fewer would hide a part of its range
_REACH, _SLOPE = 1.5, 2.0  # in standard deviations
_GRADIENT = 0.2  # the size of a weight that varies smoothly over a picture


@torch.no_grad()
def initialize(policy: DQNPolicy, units: Units) -> None:
    """Where there are few inputs, each unit of the first layer starts at a threshold on one of them.

    A random mixture of all inputs takes long to learn that a count of 3 is unlike 2 and 4.
    Such a network, and one with a convolution, starts with all values at 0.
    """
    weight, bias, *later = policy.q_net.parameters()
    if is_extractor_class(policy.features_extractor_class):
        bias.zero_()  # so that the background gives no output
        _add_gradients(later[0], *positions_along(policy.observation_space))
    if later and (weight.ndim > 2 or _set_thresholds(weight, bias, units)):
        for parameter in later[-2:]:
            parameter.zero_()
    policy.q_net_target.load_state_dict(policy.q_net.state_dict())


def _add_gradients(weight: torch.Tensor, rows: int, columns: int) -> None:
    """Let the layer after a convolution see where things are. Independent weights make neighbouring places unalike."""
    down, across = torch.meshgrid(*(torch.linspace(0, math.pi, n).cos() for n in (rows, columns)), indexing="ij")
    shapes = torch.stack([torch.ones_like(down), across, down]).flatten(1)
    mixtures = torch.randn(len(weight), weight.shape[1] // (rows * columns), len(shapes))
    weight += (_GRADIENT / math.sqrt(len(shapes)) * mixtures @ shapes).flatten(1).to(weight.device)


def _set_thresholds(weight: torch.Tensor, bias: torch.Tensor, units: Units) -> bool:
    if (each := len(weight) // weight.shape[1]) < _LEAST_UNITS:
        return False
    numbers = [i for columns in units.columns.values() for i in range(columns.start, columns.stop)]
    for unit, (rank, column) in enumerate(np.ndindex(each, len(numbers))):
        slope = _SLOPE if rank % 2 else -_SLOPE
        weight[unit] = 0
        weight[unit, numbers[column]], bias[unit] = slope, -slope * _REACH * ((2 * rank + 1) / each - 1)
    return True
