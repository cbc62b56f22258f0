"""The weights that a network starts from when its inputs are standardised."""

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.backends.normalized import Units

_LEAST_UNITS = 3  # for each input; fewer would hide a part of its range
_REACH, _SLOPE = 1.5, 2.0  # in standard deviations


@torch.no_grad()
def initialize(policy: DQNPolicy, units: Units) -> None:
    """Values start at 0, and each unit of the first layer at a threshold on one input, where there are few inputs.

    A random mixture of all inputs takes long to learn that a count of 3 is unlike 2 and 4.
    """
    numbers = np.array([i for columns in units.columns.values() for i in range(columns.start, columns.stop)])
    for network in (policy.q_net, policy.q_net_target):
        parameters = list(network.parameters())
        weight, bias = parameters[:2]
        each = len(weight) // weight.shape[1] if weight.ndim == 2 and len(parameters) > 2 else 0
        if each >= _LEAST_UNITS:
            for unit, (rank, column) in enumerate(np.ndindex(each, len(numbers))):
                slope = _SLOPE if rank % 2 else -_SLOPE
                weight[unit] = 0
                weight[unit, numbers[column]], bias[unit] = slope, -slope * _REACH * ((2 * rank + 1) / each - 1)
        for parameter in parameters[-2:]:
            parameter.zero_()
