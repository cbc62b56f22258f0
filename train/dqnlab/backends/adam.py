"""torch's Adam, without the import of its compiler that would double a short run's time."""

import inspect
from typing import Any

import torch
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.backends.overrides import is_stock, optimizer_hooks


class Adam(torch.optim.Adam):
    # torch wraps these three only to hide them from torch.compile, which it imports to do so.
    add_param_group = inspect.unwrap(torch.optim.Adam.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Adam.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Adam.load_state_dict)


def is_plain_adam(optimizer: torch.optim.Optimizer) -> bool:
    group, *others = optimizer.param_groups
    extras = group.get("weight_decay"), group.get("amsgrad"), group.get("maximize")
    return (
        type(optimizer) in (Adam, torch.optim.Adam)
        and not (others or any(extras) or any(optimizer_hooks(optimizer)))
        and is_stock(optimizer, "step", "zero_grad")
    )


def trains_with_plain_adam(policy: DQNPolicy) -> bool:
    """Whether its optimiser is one, and holds just the online network's parameters, in their order."""
    optimizer, online = policy.optimizer, list(map(id, policy.q_net.parameters()))
    return is_plain_adam(optimizer) and list(map(id, optimizer.param_groups[0]["params"])) == online


def moments(optimizer: torch.optim.Optimizer, parameter: Any) -> dict[str, torch.Tensor]:
    """Adam's state for one parameter, which torch itself creates only at the first step."""
    state = optimizer.state[parameter]
    if not state:
        state["step"] = torch.zeros(())
        state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(parameter), torch.zeros_like(parameter)
    return state
