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
from dqnlab.backends.base import LossRule, Sample
from dqnlab.backends.encoding import encode, is_flattenable, is_vector
from dqnlab.backends.kernels import network, update
from dqnlab.backends.kernels.batch import Batch, aligned_zeros, empty_batch, padded
from dqnlab.backends.kernels.network import GRADIENT, MEAN, ONLINE, TARGET, VARIANCE, Network
from dqnlab.backends.kernels.simd import SQUARE
from dqnlab.backends.overrides import PolicySnapshot, has_stock_acting, has_stock_forward, is_stock
from dqnlab.backends.threads import ThreadTuner
from dqnlab_envs.jit import Kernel, entry

_WORTH_THREADS = 4_000_000  # parameters × batch size
_LEAST_SHARD = 16  # samples


def _is_plain_mlp(q_net: QNetwork) -> bool:
    if type(q_net) is not QNetwork or type(q_net.features_extractor) not in (FlattenExtractor, CombinedExtractor):
        return False
    kinds, parameters = [type(module) for module in q_net.q_net], list(q_net.parameters())
    flattening = (FlattenExtractor, CombinedExtractor, nn.ModuleDict, nn.Flatten)
    return (
        all(type(module) in flattening for module in q_net.features_extractor.modules())
        and set(kinds[::2]) == {nn.Linear}
        and set(kinds[1::2]) in (set(), {nn.ReLU}, {nn.Tanh})
        and len(parameters) == len(kinds) + 1
        and all(p.is_cpu and p.dtype == torch.float32 for p in parameters)
        and has_stock_forward(q_net)
    )


class CompiledBackend:
    name = "compiled"

    @staticmethod
    def covers(policy: DQNPolicy) -> bool:
        """An MLP with ReLU or tanh and no hook or override, under plain Adam, in float32 on the CPU."""
        online, target = policy.q_net, policy.q_net_target
        return (
            is_flattenable(policy.observation_space)
            and has_stock_acting(policy)
            and is_stock(policy, "set_training_mode")
            and _is_plain_mlp(online)
            and _is_plain_mlp(target)
            and repr(online.q_net) == repr(target.q_net)
            and is_plain_adam(policy.optimizer)
            and list(map(id, policy.optimizer.param_groups[0]["params"])) == list(map(id, online.parameters()))
            and all(parameter.requires_grad for parameter in online.parameters())
        )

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
        self._gradients: list[tuple[torch.Tensor, torch.Tensor]] = []
        for number, start in enumerate(self.net.layers[:, network.WEIGHTS :].ravel()):

            def moved(row: int, tensor: torch.Tensor, start: int = start) -> torch.Tensor:
                return self._view(row, start, tensor).copy_(tensor.detach())

            online[number].data = moved(ONLINE, online[number])
            target[number].data = moved(TARGET, target[number])
            state = moments(self._optimizer, online[number])
            state["exp_avg"] = moved(MEAN, state["exp_avg"])
            state["exp_avg_sq"] = moved(VARIANCE, state["exp_avg_sq"])
            state["step"] = torch.from_numpy(self.net.adam_steps[number, ...]).fill_(float(state["step"]))
            self._gradients.append((online[number], self._view(GRADIENT, start, online[number])))
        self.is_current = PolicySnapshot(self.policy).matches

    def _view(self, row: int, start: int, like: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(self.net.parameters[row, start : start + like.numel()]).view(like.shape)

    def fill_greedy(self, observations: Any, actions: np.ndarray) -> None:
        if self._encoded:
            rows = np.ascontiguousarray(observations, np.float32)
        else:
            rows = encode(self.policy.observation_space, observations)
        if rows.shape != (len(actions), self.features):
            raise ValueError(f"observations have shape {rows.shape[1:]}, not ({self.features},)")
        self._act(self.net, rows, self._scratch, actions)

    def update(self, sample: Sample, rule: LossRule) -> float:
        batch, group = sample.batch, self._optimizer.param_groups[0]
        if sample.raw:
            batch = self._with_room(batch)
            for rows, observations in zip(batch[:2], sample.raw, strict=True):
                rows[: len(batch.actions), : self.features] = encode(self.policy.observation_space, observations)
        numbers = (*rule, group["lr"], *group["betas"], group["eps"])
        if self._gradients[0][0].grad is not self._gradients[0][1]:  # at first, and after `zero_grad`
            for parameter, gradient in self._gradients:
                parameter.grad = gradient
        if batch is not self._batch:
            self._prepare(batch)
        if self._work.shards == 1:
            return self._update(self.net, self._work, batch, numbers)
        work, began = self._work if self._tuner.threaded else self._work._replace(shards=1), time.perf_counter()
        numba.set_num_threads(work.shards)
        loss = self._update(self.net, work, batch, numbers)
        self._tuner.record(time.perf_counter() - began)
        return loss

    def _with_room(self, batch: Batch) -> Batch:
        """The batch, with rows that fit this network's inputs."""
        if self._batch is None or self._batch.actions is not batch.actions:
            return Batch(*empty_batch(len(batch.actions), self.features)[:2], *batch[2:])
        return self._batch

    def _prepare(self, batch: Batch) -> None:
        most = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, len(batch.actions) // _LEAST_SHARD)
        threads = max(1, most) if self.net.size * len(batch.observations) >= _WORTH_THREADS else 1
        self._batch, self._work, self._tuner = batch, update.workspace(self.net, batch, threads), ThreadTuner()
        step = update.update_in_threads if threads > 1 else update.update
        self._update = entry(step, self.net, self._work, batch, (True, True, *[0.0] * 6))

    @cached_property
    def _blend(self) -> Kernel:
        return entry(update.blend_target, self.net, 0.0)

    def blend_target(self, tau: float) -> None:
        self._blend(self.net, tau)
