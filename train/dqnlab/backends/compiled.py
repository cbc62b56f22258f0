"""The compiled back end: SB3's parameters, gradients and Adam state become views of the kernels' arrays."""

import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numba
import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from dqnlab.backends.adam import moments
from dqnlab.backends.base import LossRule, Sample
from dqnlab.backends.coverage import activation_of, is_compilable
from dqnlab.backends.encoding import encode, is_categorical, one_hot_offsets, row_width
from dqnlab.backends.kernels import convolution, indirect, network, update
from dqnlab.backends.kernels.batch import Batch, aligned_zeros, empty_batch, padded
from dqnlab.backends.kernels.network import GRADIENT, MEAN, ONLINE, TARGET, VARIANCE, Network
from dqnlab.backends.kernels.simd import SQUARE
from dqnlab.backends.layers import Head, HeadShape
from dqnlab.backends.overrides import PolicySnapshot
from dqnlab.backends.threads import ThreadTuner
from dqnlab.backends.tracing import trace
from dqnlab_envs.jit import Kernel, entry

_WORTH_THREADS = 4_000_000  # multiplications in a batch's forward pass
_LEAST_SHARD = 16  # samples


def _empty_network(policy: DQNPolicy) -> Network:
    modules: list[Any] = list(policy.q_net.q_net)
    layers: list[tuple[int, ...]] = []
    space, size, convolved = policy.observation_space, 0, trace(policy.q_net)
    for layer in (*(convolved.layers if convolved else ()), *modules[::2]):
        units, inputs = len(layer.weight), layer.weight[0].numel()
        positions = convolved.patches.shape[1] if convolved and not layers else 1
        biases = size + padded(units * inputs)
        layers.append((inputs, units * positions, size, biases))
        size = biases + padded(units)
    activation, eps = convolved.activation if convolved else activation_of(modules[1] if modules[1:] else nn.ReLU())
    head = modules[-1].shape if isinstance(modules[-1], Head) else HeadShape(modules[-1].out_features)
    return Network(
        np.array(layers, np.int64),
        # Rows that are a whole number of pages apart would evict each other from the cache.
        aligned_zeros(network.PARAMETER_ROWS, (size + SQUARE * padded(max(max(layer[:2]) for layer in layers))) | 16),
        size,
        np.zeros(2 * len(layers), np.float32),
        activation is nn.Tanh,
        head.actions,
        one_hot_offsets(space) if is_categorical(space) else None,
        eps,
        head.width if head.dueling else None,
        head.quantiles or None,
        convolved and convolution.uses_of(convolved.patches, row_width(space)),
        len(convolved.layers[0].weight) if convolved else 1,
        convolved.scale if convolved else 1.0,
    )


class CompiledBackend:
    name = "compiled"
    covers = staticmethod(is_compilable)

    def __init__(self, policy: DQNPolicy) -> None:
        self.policy, self.net, self._space = policy, _empty_network(policy), policy.observation_space
        self.row_width = row_width(self._space)
        self._one_row = np.zeros((1, self.row_width), np.float32)
        self._one = self._one_row.reshape(1, *self._space.shape) if self._space.shape is not None else self._one_row
        self._scratch = aligned_zeros(
            4, max(self.net.layers[:, network.OUTPUTS].max(), network.convolution_room(self.net))
        )
        self._batch: Any = None
        self._online = list(policy.q_net.parameters())
        for row, parameters in ((ONLINE, self._online), (TARGET, list(policy.q_net_target.parameters()))):
            for parameter, view in zip(parameters, self._views(row), strict=True):
                parameter.data = view.copy_(parameter.detach())
        self._bind_optimizer()
        snapshot = PolicySnapshot(policy)
        self.is_current, self.acts_for = snapshot.matches, snapshot.acts_the_same

    def _views(self, row: int) -> list[torch.Tensor]:
        """One row of the kernels' array, in the shapes of the parameters."""
        starts, numbers = self.net.layers[:, network.WEIGHTS :].ravel(), self.net.parameters[row]
        pairs = zip(starts, self._online, strict=True)
        return [torch.from_numpy(numbers[start : start + like.numel()]).view(like.shape) for start, like in pairs]

    def _bind_optimizer(self) -> None:
        self._optimizer, self._gradients = self.policy.optimizer, self._views(GRADIENT)
        states = [moments(self._optimizer, parameter) for parameter in self._online]
        for key, row in (("exp_avg", MEAN), ("exp_avg_sq", VARIANCE)):
            for state, view in zip(states, self._views(row), strict=True):
                state[key] = view.copy_(state[key])
        for number, state in enumerate(states):
            state["step"] = torch.from_numpy(self.net.adam_steps[number, ...]).fill_(float(state["step"]))

    def _act_entry(self, illegal: np.ndarray | None) -> Kernel:
        return entry(network.act, self.net, self._scratch, self._scratch, np.zeros(1, np.int64), illegal)

    @cached_property
    def _act(self) -> Kernel:
        return self._act_entry(None)

    @cached_property
    def _act_legally(self) -> Kernel:
        return self._act_entry(np.zeros((1, 1), bool))

    def fill_greedy(self, observations: Any, actions: np.ndarray, illegal: np.ndarray | None = None) -> None:
        if type(observations) is np.ndarray and observations.shape == self._one.shape and len(actions) == 1:
            self._one[...], rows = observations, self._one_row  # quicker than making an array
        else:
            rows = encode(self._space, observations)
            if rows.shape != (len(actions), self.row_width):
                raise ValueError(f"observations have shape {rows.shape[1:]}, not ({self.row_width},)")
        if illegal is None:
            self._act(self.net, rows, self._scratch, actions, None)
        else:
            illegal = np.ascontiguousarray(illegal, bool).reshape(len(actions), self.net.actions)
            self._act_legally(self.net, rows, self._scratch, actions, illegal)

    def greedy_filler(self, observation: np.ndarray, actions: np.ndarray) -> Callable[[], None]:
        if observation.dtype == np.float32:
            return partial(self._act, self.net, observation.reshape(1, -1), self._scratch, actions, None)
        one, act = self._one, self.greedy_filler(self._one, actions)

        def convert_and_act() -> None:
            one[...] = observation
            act()

        return convert_and_act

    def _encoded(self, sample: Sample) -> Batch:
        """The sample's batch, with its raw observations written in."""
        batch, size = self._batch, len(sample.batch.actions)
        if batch is None or batch.actions is not sample.batch.actions:
            room = empty_batch(size, self.row_width, is_categorical(self._space))
            batch = sample.batch._replace(observations=room.observations, next_observations=room.next_observations)
        for rows, observations in zip(batch[:2], sample.observations, strict=True):
            rows[:size, : self.row_width] = encode(self._space, observations)
        return batch

    def update(self, sample: Sample, rule: LossRule) -> float:
        batch, group = self._encoded(sample) if sample.raw else sample.batch, self._optimizer.param_groups[0]
        numbers = (*rule, group["lr"], *group["betas"], group["eps"])
        if self._online[0].grad is not self._gradients[0]:  # at first, and after `zero_grad`
            for parameter, gradient in zip(self._online, self._gradients, strict=True):
                parameter.grad = gradient
        if batch is not self._batch:
            self._prepare(batch)
        if self._work.shards == 1:
            return self._update(self.net, *self._alone, batch, numbers, update.WHOLE, 0)
        began = time.perf_counter()
        if self._tuner.threaded:
            numba.set_num_threads(self._work.shards)
            loss = self._update_in_threads(self.net, self._work, *self._alone[1:], batch, numbers)
        else:
            loss = self._update(self.net, *self._alone, batch, numbers, update.WHOLE, 0)
        self._tuner.record(time.perf_counter() - began)
        return loss

    def _prepare(self, batch: Batch) -> None:
        most = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS, len(batch.actions) // _LEAST_SHARD)
        threads = max(1, most) if self.products * len(batch.observations) >= _WORTH_THREADS else 1
        self._work, *others = update.workspace(self.net, batch, threads)
        self._alone = self._work._replace(shards=1), *others
        example = self.net, *self._alone, batch, (True, True, *[0.0] * 8)
        self._update = entry(update.update, *example, 0, 0)
        if threads > 1:
            address, self._tuner = indirect.address_of(update.update, *example, 0, 0), ThreadTuner()
            self._update_in_threads = partial(entry(update.update_in_threads, address, *example), address)
        self._batch = batch

    @cached_property
    def products(self) -> int:
        """About how many multiplications one observation takes."""
        inputs, units = self.net.layers[0, : network.WEIGHTS].tolist()
        return self.net.size - (0 if self.net.one_hot is None else (inputs - self.row_width) * units)

    @cached_property
    def _blend(self) -> Kernel:
        return entry(update.blend_target, self.net.parameters, 0, 0.0)

    def blend_target(self, tau: float) -> None:
        self._blend(self.net.parameters, self.net.size, tau)
