"""The two back ends of `tabular`: each (state, action) in a batch moves by the rate times its mean TD error."""

from functools import cached_property
from typing import Any

import torch
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from dqnlab.backends.base import LossRule, Sample
from dqnlab.backends.compiled import CompiledBackend
from dqnlab.backends.kernels import table
from dqnlab.backends.overrides import has_stock_forward
from dqnlab.backends.pytorch import Inputs, TorchBackend
from dqnlab_envs.jit import Kernel, entry

# torch counts a user's writes to the table, except those through `.data`. Those wait for a whole copy.
_BLENDS_PER_WHOLE_COPY = 64


class CompiledTable(CompiledBackend):
    def __init__(self, policy: DQNPolicy) -> None:
        super().__init__(policy)
        self._changes = table.changes(self._online[0].numel())
        self._parameters, self._blends, self._writes = list(policy.parameters()), 0, -1

    def _bind_optimizer(self) -> None:
        self._optimizer = self.policy.optimizer  # it only holds the learning rate

    def update(self, sample: Sample, rule: LossRule) -> float:
        batch = self._encoded(sample) if sample.raw else sample.batch
        if batch is not self._batch:
            self._batch, self._room = batch, table.workspace(self._online[0].numel(), len(batch.actions))
            self._update = entry(table.update, self.net, self._room, self._changes, batch, (True, True, *[0.0] * 3))
        numbers = *rule[:4], self._optimizer.param_groups[0]["lr"]
        return self._update(self.net, self._room, self._changes, batch, numbers)

    @cached_property
    def _blend(self) -> Kernel:
        return entry(table.blend_target, self.net, self._changes, 0.0, True)

    def blend_target(self, tau: float) -> None:
        writes = sum([parameter._version for parameter in self._parameters])
        self._blends += 1
        self._blend(self.net, self._changes, tau, writes != self._writes or self._blends % _BLENDS_PER_WHOLE_COPY == 0)
        self._writes = writes


class TorchTable(TorchBackend):
    def __init__(self, policy: DQNPolicy) -> None:
        super().__init__(policy)
        self._looks_up = has_stock_forward(policy.q_net) and has_stock_forward(policy.q_net_target)

    def _distributions(self, network: QNetwork, observations: Any) -> torch.Tensor:
        if not self._looks_up:
            return super()._distributions(network, observations)
        weight, bias = network.parameters()  # one-hot rows of a large table would fill the memory
        return (weight.index_select(1, observations.long().view(-1)).T + bias)[:, :, None]

    @torch.no_grad()
    def _step(self, inputs: Inputs, rule: LossRule) -> tuple[torch.Tensor, torch.Tensor]:
        loss, errors = self._loss(inputs, (*rule[:3], 0.0, 0.0, 0.0))
        rate, weight = self.policy.optimizer.param_groups[0]["lr"], self._online[0]
        states, steps = inputs["before"].long().view(-1), rate * inputs.get("weights", 1) * errors
        self._move(inputs["actions"] * weight.shape[1] + states, steps, torch.ones_like(errors))
        if rule[3] and (illegal := inputs.get("illegal")) is not None:
            excess = self._illegal_excess(self._distributions(self.policy.q_net, states), illegal)
            cells = torch.arange(len(weight), device=self.device) * weight.shape[1] + states[:, None]
            self._move(cells.view(-1), min(1, rate * rule[3]) * excess.reshape(-1), illegal.view(-1).float())
        return loss, errors

    def _move(self, cells: torch.Tensor, steps: torch.Tensor, counts: torch.Tensor) -> None:
        """Lower each cell by the mean of its steps."""
        values = self._online[0].view(-1)
        totals = [torch.zeros_like(values).index_add_(0, cells, terms) for terms in (steps, counts)]
        values -= totals[0] / totals[1].clamp(min=1)
