"""Noticing a user's overrides and hooks, which a fast path must not skip."""

import inspect
from collections.abc import Container
from itertools import chain
from operator import attrgetter, is_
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
    return vars(owner).keys().isdisjoint(methods) and are_stock([getattr(type(owner), name) for name in methods])


def are_stock(functions: list[Any]) -> bool:
    return all(
        getattr(function, "__globals__", {}).get("__name__", "").startswith(_LIBRARIES)
        for function in (*functions, *map(inspect.unwrap, functions))
    )


def has_stock_acting(policy: DQNPolicy) -> bool:
    """Whether the policy's action is the one of highest value."""
    return is_stock(policy, "predict", "_predict", "obs_to_tensor") and is_stock(policy.q_net, "_predict")


def has_stock_forward(network: torch.nn.Module, traced: Container[torch.nn.Module] = ()) -> bool:
    """The `traced` modules may have a `forward` of their own."""
    return (
        not any(_GLOBAL_MODULE_HOOKS)
        and is_stock(network, "extract_features")
        and all(
            (isinstance(module, torch.nn.ModuleDict) or module in traced or is_stock(module, "forward"))
            and is_stock(module, "__call__", "train")
            and not any(getattr(module, name) for name in _MODULE_HOOKS)
            for module in network.modules()
        )
        and not any(any(_parameter_hooks(parameter)) for parameter in network.parameters())
    )


def optimizer_hooks(optimizer: torch.optim.Optimizer) -> list[Any]:
    own = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    return [*own, _global_optimizer_pre_hooks, _global_optimizer_post_hooks]


class _ModuleSnapshot:
    def __init__(self, modules: list[torch.nn.Module]) -> None:
        hooks = [getattr(module, name) for module in modules for name in _MODULE_HOOKS] + _GLOBAL_MODULE_HOOKS
        self._no_hooks = [registered for registered in hooks if not registered]
        self._attributes = list(map(vars, modules))
        self._children = [module._modules for module in modules if module._modules]
        self._held = [module._parameters.values() for module in modules if list(module.parameters(recurse=False))]
        self._values = list(chain.from_iterable(self._held))
        self._parameters = [parameter for parameter in self._values if parameter is not None]
        self._count, self._addresses = sum(map(len, self._attributes)), list(map(_data_pointer, self._parameters))
        self._children_taken = [dict(children) for children in self._children]

    def matches(self) -> bool:
        return (
            not any(self._no_hooks)
            and sum(map(len, self._attributes)) == self._count
            and self._children == self._children_taken
            and all(map(is_, chain.from_iterable(self._held), self._values))
            and list(map(_data_pointer, self._parameters)) == self._addresses
        )


class PolicySnapshot:
    """Tells within microseconds whether a policy has gained a hook or an attribute, or had a part replaced."""

    def __init__(self, policy: DQNPolicy) -> None:
        self._policy, self._online, self._state = policy, list(policy.q_net.parameters()), policy.optimizer.state
        self._acting = _ModuleSnapshot([policy, *policy.q_net.modules()])
        self._target = _ModuleSnapshot(list(policy.q_net_target.modules()))
        hooks = [kept for parameter in self._online for kept in _parameter_hooks(parameter) if kept is not None]
        self._no_hooks = [registered for registered in hooks + optimizer_hooks(policy.optimizer) if not registered]
        self._training = self._how_it_trains(policy.optimizer)

    def _how_it_trains(self, optimizer: torch.optim.Optimizer) -> tuple[Any, ...]:
        return len(vars(optimizer)), len(optimizer.param_groups), list(map(_trainability, self._online))

    def acts_the_same(self, policy: DQNPolicy) -> bool:
        return policy is self._policy and self._acting.matches()

    def matches(self, policy: DQNPolicy) -> bool:
        return (
            self.acts_the_same(policy)
            and self._target.matches()
            and policy.optimizer.state is self._state
            and not any(self._no_hooks)
            and self._how_it_trains(policy.optimizer) == self._training
        )
