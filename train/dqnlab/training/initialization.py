"""The weights that a network starts from when its inputs are standardised."""

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.backends.normalized import Units

_LEAST_UNITS = 3  # for each input; fewer would hide a part of its range
_REACH, _SLOPE = 1.5, 2.0  # in standard deviations


@torch.no_grad()
def initialize(policy: DQNPolicy, units: Units) -> None:
    """Where there are few inputs, each unit of the first layer starts at a threshold on one of them.

    A random mixture of all inputs takes long to learn that a count of 3 is unlike 2 and 4.
    Such a network, and one with a convolution, starts with all values at 0.
    """
    for network in (policy.q_net, policy.q_net_target):
        weight, bias, *later = network.parameters()
        if later and (weight.ndim > 2 or _set_thresholds(weight, bias, units)):
            for parameter in later[-2:]:
                parameter.zero_()


def _set_thresholds(weight: torch.Tensor, bias: torch.Tensor, units: Units) -> bool:
    if (each := len(weight) // weight.shape[1]) < _LEAST_UNITS:
        return False
    numbers = [i for columns in units.columns.values() for i in range(columns.start, columns.stop)]
    for unit, (rank, column) in enumerate(np.ndindex(each, len(numbers))):
        slope = _SLOPE if rank % 2 else -_SLOPE
        weight[unit] = 0
        weight[unit, numbers[column]], bias[unit] = slope, -slope * _REACH * ((2 * rank + 1) / each - 1)
    return True
