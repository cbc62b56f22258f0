"""The compiled back end: SB3's parameters and Adam state become views of the kernels' arrays."""

import time
from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from dqnlab.backends.adam import is_plain_adam, moments
from dqnlab.backends.encoding import encode, is_flattenable, is_vector
from dqnlab.backends.kernels import network, update
from dqnlab.backends.kernels.batch import Batch, aligned_zeros, padded
from dqnlab.backends.kernels.network import MEAN, ONLINE, TARGET, VARIANCE, Network
from dqnlab.backends.kernels.simd import SQUARE
from dqnlab.backends.sample import Sample
from dqnlab.backends.threads import Pace
from dqnlab_envs.jit import Kernel, entry

_WORTH_THREADS = 4_000_000  # parameters × batch size
_LEAST_SHARE = 16  # samples
_data_pointer = torch.Tensor.data_ptr


def covers(policy: DQNPolicy) -> bool:
    """Whether this is an MLP with ReLU or tanh, under plain Adam, in float32 on the CPU."""
    q_net = policy.q_net
    if type(q_net) is not QNetwork or type(q_net.features_extractor) not in (FlattenExtractor, CombinedExtractor):
        return False
    kinds, parameters = [type(module) for module in q_net.q_net], list(q_net.parameters())
    return (
        is_flattenable(policy.observation_space)
        and set(kinds[::2]) == {nn.Linear}
        and set(kinds[1::2]) in (set(), {nn.ReLU}, {nn.Tanh})
        and len(parameters) == len(kinds) + 1
        and is_plain_adam(policy.optimizer)
        and len(policy.optimizer.param_groups[0]["params"]) == len(parameters)
        and all(p.requires_grad and p.is_cpu and p.dtype == torch.float32 for p in parameters)
    )


class CompiledBackend:
    name = "compiled"

    def __init__(self, policy: DQNPolicy) -> None:
        self.policy = policy
        self._encoded = is_vector(policy.observation_space)
        layers, size = [], 0
        for linear in (module for module in policy.q_net.q_net if isinstance(module, nn.Linear)):
            biases = size + padded(linear.weight.numel())
            layers.append((linear.in_features, linear.out_features, size, biases))
            size = biases + padded(linear.out_features)
        self.features, widest = layers[0][0], max(max(layer[:2]) for layer in layers)
        self.net = Network(
            np.array(layers, np.int64),
            # Rows that are a whole number of pages apart would evict each other from the cache.
            aligned_zeros(network.PARAMETER_ROWS, (size + SQUARE * padded(widest)) | 16),
            size,
            np.zeros(2 * len(layers), np.float32),
            any(isinstance(module, nn.Tanh) for module in policy.q_net.q_net),
        )
        self._scratch = aligned_zeros(2, widest)
        self._act = entry(network.act, self.net, self._scratch, self._scratch, np.zeros(1, np.int64))
        self._batch: Batch | None = None
        self._bind()

    def _bind(self) -> None:
        online, target = list(self.policy.q_net.parameters()), list(self.policy.q_net_target.parameters())
        self._optimizer = self.policy.optimizer
        for number, start in enumerate(self.net.layers[:, network.WEIGHTS :].ravel()):

            def moved(row: int, tensor: torch.Tensor, start: int = start) -> torch.Tensor:
                view = torch.from_numpy(self.net.parameters[row, start : start + tensor.numel()])
                return view.view(tensor.shape).copy_(tensor.detach())

            online[number].data = moved(ONLINE, online[number])
            target[number].data = moved(TARGET, target[number])
            state = moments(self._optimizer, online[number])
            state["exp_avg"] = moved(MEAN, state["exp_avg"])
            state["exp_avg_sq"] = moved(VARIANCE, state["exp_avg_sq"])
            state["step"] = torch.from_numpy(self.net.adam_steps[number, ...]).fill_(float(state["step"]))
        self._tensors, self._state = online + target, self._optimizer.state
        self._addresses = list(map(_data_pointer, self._tensors))

    def is_current(self, policy: DQNPolicy) -> bool:
        """False once something has replaced the tensors that this back end shares."""
        return (
            policy is self.policy
            and policy.optimizer.state is self._state
            and list(map(_data_pointer, self._tensors)) == self._addresses
        )

    def fill_greedy(self, observations: Any, actions: np.ndarray) -> None:
        if self._encoded:
            rows = np.ascontiguousarray(observations, np.float32)
        else:
            rows = encode(self.policy.observation_space, observations)
        if rows.shape != (len(actions), self.features):
            raise ValueError(f"observations have shape {rows.shape[1:]}, not ({self.features},)")
        self._act(self.net, rows, self._scratch, actions)

    def update(self, sample: Sample, loss_rule: tuple[bool, bool, float, float]) -> float:
        batch, group = sample.batch, self._optimizer.param_groups[0]
        if sample.raw:
            for rows, observations in zip(batch[:2], sample.raw, strict=True):
                rows[: len(batch.actions), : self.features] = encode(self.policy.observation_space, observations)
        numbers = (*loss_rule, group["lr"], *group["betas"], group["eps"])
        if batch is not self._batch:
            self._prepare(batch)
        if self._work.shares == 1:
            return self._update(self.net, self._work, batch, numbers)
        work, began = self._work if self._pace.threaded else self._work._replace(shares=1), time.perf_counter()
        numba.set_num_threads(work.shares)
        loss = self._update(self.net, work, batch, numbers)
        self._pace.note(time.perf_counter() - began)
        return loss

    def _prepare(self, batch: Batch) -> None:
        most = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, len(batch.actions) // _LEAST_SHARE)
        threads = max(1, most) if self.net.size * len(batch.observations) >= _WORTH_THREADS else 1
        self._batch, self._work, self._pace = batch, update.workspace(self.net, batch, threads), Pace()
        step = update.update_in_threads if threads > 1 else update.update
        self._update = entry(step, self.net, self._work, batch, (True, True, *[0.0] * 6))

    @cached_property
    def _blend(self) -> Kernel:
        return entry(update.blend_target, self.net, 0.0)

    def blend_target(self, tau: float) -> None:
        self._blend(self.net, tau)
