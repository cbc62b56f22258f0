"""What the network expects of the transitions that it learns from. It draws no random number and changes nothing."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dqnlab.agent.frames import pictures_in
from dqnlab.backends.encoding import for_each

if TYPE_CHECKING:
    from dqnlab.training.learner import Learner

_MOST_ROWS, _LEAST_ROWS = 64, 4
_MOST_PRODUCTS = 2_000_000  # which keeps a large network's answer far cheaper than an evaluation


@torch.no_grad()
def predicted_value(model: "Learner", positions: np.ndarray | None = None) -> float:
    """The mean of Q(s, a) over transitions spread evenly through the replay buffer, or through these positions of it.

    It takes the stored action and not the best, because nothing trains the value of an action that is masked.
    """
    buffer: Any = model.replay_buffer
    if not buffer.size():
        return math.nan
    weights = sum(parameter.numel() for parameter in model.q_net.parameters())
    count = _MOST_ROWS if model.tabular else min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_PRODUCTS // weights))
    first, last = (0, buffer.size() - 1) if positions is None else positions[[0, -1]]
    rows = np.linspace(first, last, count).astype(int)
    stored, units = (
        pictures_in(buffer, for_each(buffer.observations, lambda part: part[rows, 0])),
        model.normalizer and model.normalizer.units,
    )
    seen = units.convert(stored) if units else stored
    observations = for_each(seen, lambda part: torch.as_tensor(part, device=model.device))
    if model.tabular:  # through the network, each state would become a row as wide as the table
        table: Any = model.q_net.q_net[0]
        values = table.weight.T[observations.long().ravel()] + table.bias
    else:
        values = model.q_net(observations)
    mean = float(values.numpy(force=True)[np.arange(count), buffer.actions[rows, 0, 0]].mean())
    if not model.normalizer:
        return mean
    return mean / (model.normalizer.units.reward_gain or math.inf) + model.normalizer.value_offset
