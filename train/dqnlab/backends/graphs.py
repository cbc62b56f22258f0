"""The torch back end with its work captured in CUDA graphs, which a GPU replays without Python between its kernels."""

import copy
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from dqnlab.backends.adam import trains_with_plain_adam
from dqnlab.backends.base import LossRule
from dqnlab.backends.encoding import for_each
from dqnlab.backends.overrides import has_stock_forward
from dqnlab.backends.pytorch import Inputs, TorchBackend
from dqnlab.backends.uploads import Inbox

_CALLS_BEFORE_CAPTURE = 3  # in which cuBLAS and cuDNN set themselves up
# Their layers do the same each time, whether training or not.
_PLAIN_MODULES = (
    *(f"torch.nn.modules.{name}" for name in ("activation", "container", "conv", "flatten", "linear", "normalization")),
    *("stable_baselines3.common.torch_layers", "stable_baselines3.dqn.policies", "dqnlab.backends.layers"),
)


class Graph:
    """Calls `work` on inputs that it has uploaded, and replays that while the constants and the shapes stay the same.

    Each replay writes over the tensors that the last one returned.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._key: Any = None

    def run(self, work: Callable[[Inputs], Any], inputs: Inputs, constants: Any = None) -> Any:
        arrays: list[Any] = []
        layout = {name: for_each(given, lambda one: _noted(one, arrays)) for name, given in inputs.items()}
        if (key := (constants, layout)) != self._key:
            self._key, self._graph, self._calls, self._inbox = key, None, 0, Inbox(arrays, self._device)
            tensors = iter(self._inbox.tensors)
            self._inputs = {name: for_each(given, lambda _: next(tensors)) for name, given in inputs.items()}
        self._inbox.fill(arrays)
        if self._graph is None:
            self._calls += 1
            with torch.cuda.device(self._device):
                if self._calls <= _CALLS_BEFORE_CAPTURE:
                    return self._warm_up(work)
                self._capture(work)
        self._graph.replay()  # type: ignore[attr-defined]
        return self._outputs

    def _warm_up(self, work: Callable[[Inputs], Any]) -> Any:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = work(self._inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def _capture(self, work: Callable[[Inputs], Any]) -> None:
        graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # freeing another graph meanwhile would end the capture
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._outputs = work(self._inputs)
        finally:
            if was_collecting:
                gc.enable()
        self._graph = graph  # type: ignore[assignment]


def _noted(array: Any, arrays: list[Any]) -> tuple[Any, ...]:
    arrays.append(array)
    return array.shape, array.dtype


class GraphBackend(TorchBackend):
    @staticmethod
    def covers(policy: DQNPolicy) -> bool:
        """A replay runs no Python, so the networks may hold no code of the user's."""
        networks = policy.q_net, policy.q_net_target
        return (
            policy.device.type == "cuda"
            and all(map(has_stock_forward, networks))
            and all(
                type(module).__module__ in _PLAIN_MODULES and not isinstance(module, nn.RReLU)
                for network in networks
                for module in network.modules()
            )
            and trains_with_plain_adam(policy)
        )

    def __init__(self, policy: DQNPolicy) -> None:
        super().__init__(policy)
        self._acting, self._learning = Graph(self.device), Graph(self.device)
        # The same weights as new leaves: an output that a user has kept ties the old ones to another stream.
        self._leaves = [nn.Parameter(parameter.detach(), parameter.requires_grad) for parameter in self._online]
        self._trained = copy.deepcopy(policy.q_net, dict(zip(map(id, self._online), self._leaves, strict=True)))

    def _act(self, inputs: Inputs) -> torch.Tensor:
        return self._acting.run(self._greedy, inputs)

    def _learn(self, inputs: Inputs, rule: LossRule) -> tuple[torch.Tensor, torch.Tensor]:
        optimizer = self.policy.optimizer
        group, moments = optimizer.param_groups[0], optimizer.state.values()
        constants = rule, tuple(group["betas"]), group["eps"], [t.data_ptr() for one in moments for t in one.values()]
        inputs["rate"] = np.array(float(group["lr"]), np.float32)
        return self._learning.run(lambda there: self._step(there, rule), inputs, constants)

    def _differentiated(self) -> QNetwork:
        return self._trained

    def _backward(self, loss: torch.Tensor) -> None:
        self._trained.zero_grad()
        loss.backward()
        for parameter, leaf in zip(self._online, self._leaves, strict=True):
            parameter.grad = leaf.grad
