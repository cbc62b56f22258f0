"""Which policies the kernels compute exactly, and which of those torch trains sooner."""

from typing import Any

import torch
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from dqnlab.backends.adam import trains_with_plain_adam
from dqnlab.backends.encoding import is_categorical, is_flattenable
from dqnlab.backends.kernels.simd import LANES
from dqnlab.backends.layers import Head
from dqnlab.backends.overrides import has_stock_acting, has_stock_forward, is_stock
from dqnlab.backends.tracing import trace

_FLATTENING = (FlattenExtractor, CombinedExtractor, nn.ModuleDict, nn.Flatten)
# Weights × batch size past which torch's AVX beats kernels without it. ReLU's zeros are skipped.
_MOST_WITHOUT_AVX = {nn.Tanh: 4_000_000, nn.ReLU: 40_000_000}


def activation_of(module: nn.Module) -> tuple[type, float | None]:
    """The class of an activation, and the eps of the layer norm before it, if it has one."""
    if type(module) is nn.Sequential and len(module) == 2:
        norm, activation = module
        if type(norm) is nn.GroupNorm and norm.num_groups == 1 and not norm.affine:
            return type(activation), float(norm.eps)
    return type(module), None


def _layers_of(q_net: QNetwork) -> tuple[Any, ...] | None:
    """What two networks must share to be computed alike, or None for one that the kernels cannot compute."""
    if type(q_net) is not QNetwork or type(q_net.q_net) is not nn.Sequential or len(q_net.q_net) % 2 == 0:
        return None
    modules, parameters, space = list(q_net.q_net), list(q_net.parameters()), q_net.observation_space
    extractor, activations = list(q_net.features_extractor.modules()), set(map(activation_of, modules[1::2]))
    convolution: tuple[Any, ...]
    if all(type(module) in _FLATTENING for module in extractor):
        if not (is_flattenable(space) and has_stock_forward(q_net)):
            return None
        layers, convolution = modules[::2], ()
    elif has_stock_forward(q_net, traced=extractor) and (convolved := trace(q_net)):
        layers, convolution = convolved.layers + modules[::2], (convolved.patches.tobytes(), convolved.scale)
        activations.add(convolved.activation)
    else:
        return None
    is_covered = (
        all(type(module) is nn.Linear for module in modules[:-1:2])
        and type(modules[-1]) in (nn.Linear, Head)
        and len(activations) <= 1
        and all(kind in (nn.ReLU, nn.Tanh) for kind, _ in activations)
        and list(map(id, parameters)) == [id(part) for layer in layers for part in (layer.weight, layer.bias)]
        and all(p.device.type == "cpu" and p.dtype == torch.float32 for p in parameters)
    )
    return (repr(layers), activations, *convolution) if is_covered else None


def is_compilable(policy: DQNPolicy) -> bool:
    """An MLP, perhaps after one convolution, with ReLU or tanh and no hook, under plain Adam, in float32 on the CPU."""
    online, target = policy.q_net, policy.q_net_target
    return (
        has_stock_acting(policy)
        and is_stock(policy, "set_training_mode")
        and (layers := _layers_of(online)) is not None
        and layers == _layers_of(target)
        and set(map(id, online.parameters())).isdisjoint(map(id, target.parameters()))
        and trains_with_plain_adam(policy)
        and all(parameter.requires_grad for parameter in online.parameters())
    )


def is_faster_in_torch(policy: DQNPolicy, batch_size: int) -> bool:
    """For a compilable policy. It can be so where numba is told to compile for a lesser CPU than torch finds."""
    modules = policy.q_net.q_net
    if LANES > 4 or len(modules) == 1 or not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    multiplied = modules[2:] if is_categorical(policy.observation_space) else modules
    weights = sum(parameter.numel() for parameter in multiplied.parameters())
    return weights * batch_size > _MOST_WITHOUT_AVX[activation_of(modules[1])[0]]
