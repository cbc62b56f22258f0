"""Which policies the kernels compute exactly, and which of those torch trains sooner."""

import torch
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from dqnlab.backends.adam import is_plain_adam
from dqnlab.backends.encoding import is_categorical, is_flattenable
from dqnlab.backends.kernels.simd import LANES
from dqnlab.backends.layers import Head
from dqnlab.backends.overrides import has_stock_acting, has_stock_forward, is_stock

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


def _is_mlp(q_net: QNetwork) -> bool:
    if type(q_net) is not QNetwork or type(q_net.q_net) is not nn.Sequential or len(q_net.q_net) % 2 == 0:
        return False
    modules, parameters = list(q_net.q_net), list(q_net.parameters())
    activations = set(map(activation_of, modules[1::2]))
    return (
        all(type(module) in _FLATTENING for module in q_net.features_extractor.modules())
        and all(type(module) is nn.Linear for module in modules[:-1:2])
        and type(modules[-1]) in (nn.Linear, Head)
        and len(activations) <= 1
        and all(kind in (nn.ReLU, nn.Tanh) for kind, _ in activations)
        and len(parameters) == len(modules) + 1
        and all(p.device.type == "cpu" and p.dtype == torch.float32 for p in parameters)
        and has_stock_forward(q_net)
    )


def is_compilable(policy: DQNPolicy) -> bool:
    """An MLP with ReLU or tanh and no hook or override, under plain Adam, in float32 on the CPU."""
    online, target = policy.q_net, policy.q_net_target
    return (
        is_flattenable(policy.observation_space)
        and has_stock_acting(policy)
        and is_stock(policy, "set_training_mode")
        and _is_mlp(online)
        and _is_mlp(target)
        and repr(online.q_net) == repr(target.q_net)
        and set(map(id, online.parameters())).isdisjoint(map(id, target.parameters()))
        and is_plain_adam(policy.optimizer)
        and list(map(id, policy.optimizer.param_groups[0]["params"])) == list(map(id, online.parameters()))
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
