"""Noticing a user's overrides and hooks, which a fast path must not skip."""

import inspect
from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from stable_baselines3.dqn.policies import DQNPolicy
from torch.nn.modules import module as torch_module
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

_LIBRARIES = ("stable_baselines3.", "torch.", "gymnasium.", "dqnlab.agent.", "dqnlab.backends.")
_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_MODULE_HOOKS = [getattr(torch_module, f"_global{name}") for name in _MODULE_HOOKS]
_parameter_hooks = attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")
_trainability = attrgetter("requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks")
_data_pointer = torch.Tensor.data_ptr


def is_stock(owner: Any, *methods: str) -> bool:
    """Whether these methods are still the libraries' own: not overridden, patched, or set on the instance."""
    if not vars(owner).keys().isdisjoint(methods):
        return False
    functions = [getattr(type(owner), name) for name in methods]
    return all(
        getattr(function, "__globals__", {}).get("__name__", "").startswith(_LIBRARIES)
        for function in (*functions, *map(inspect.unwrap, functions))
    )


def has_stock_acting(policy: DQNPolicy) -> bool:
    """Whether the policy's action is the one of highest value."""
    return is_stock(policy, "predict", "_predict", "obs_to_tensor") and is_stock(policy.q_net, "_predict")


def has_stock_forward(network: torch.nn.Module) -> bool:
    return (
        not any(_GLOBAL_MODULE_HOOKS)
        and is_stock(network, "extract_features")
        and all(
            (isinstance(module, torch.nn.ModuleDict) or is_stock(module, "forward", "__call__", "train"))
            and not any(getattr(module, name) for name in _MODULE_HOOKS)
            for module in network.modules()
        )
        and not any(any(_parameter_hooks(parameter)) for parameter in network.parameters())
    )


def optimizer_hooks(optimizer: torch.optim.Optimizer) -> list[Any]:
    own = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    return [*own, _global_optimizer_pre_hooks, _global_optimizer_post_hooks]


class PolicySnapshot:
    """Tells within microseconds whether a policy has gained a hook or an attribute, or had a part replaced."""

    def __init__(self, policy: DQNPolicy) -> None:
        modules = list(policy.modules())
        hooks = [getattr(module, name) for module in modules for name in _MODULE_HOOKS]
        hooks += _GLOBAL_MODULE_HOOKS + optimizer_hooks(policy.optimizer)
        self._policy, self._optimizer_state = policy, policy.optimizer.state
        hooks += [kept for parameter in policy.parameters() for kept in _parameter_hooks(parameter) if kept is not None]
        self._no_hooks = [registered for registered in hooks if not registered]
        self._sized = [*map(vars, (*modules, policy.optimizer)), policy.optimizer.param_groups]
        self._children = [module._modules for module in modules if module._modules]
        self._parameters = [module._parameters.values() for module in modules if module._parameters]
        self._online = list(policy.q_net.parameters())
        self._taken = self._fingerprint()
        self._children_taken = [dict(children) for children in self._children]

    def _fingerprint(self) -> tuple[Any, ...]:
        parameters = chain.from_iterable(self._parameters)
        addresses = [parameter is None or _data_pointer(parameter) for parameter in parameters]
        return sum(map(len, self._sized)), addresses, list(map(_trainability, self._online))

    def matches(self, policy: DQNPolicy) -> bool:
        return (
            policy is self._policy
            and policy.optimizer.state is self._optimizer_state
            and not any(self._no_hooks)
            and self._children == self._children_taken
            and self._fingerprint() == self._taken
        )
