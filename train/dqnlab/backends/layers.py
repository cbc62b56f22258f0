"""The torch layers behind `layer_norm`, `dueling` and `quantiles`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn


def with_layer_norm(activation: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
    """An `activation_fn` that normalises first. It names only torch's classes, so plain SB3 can unpickle it.

    One group with no parameters is a layer norm of any width, so all layers can share the two modules.
    """
    return partial(nn.Sequential, nn.GroupNorm(1, 1, affine=False), activation())


def without_layer_norm(activation: Any) -> Any:
    """The activation that `with_layer_norm` was given, or else the argument itself."""
    is_ours = isinstance(activation, partial) and activation.func is nn.Sequential and len(activation.args) == 2
    return type(activation.args[1]) if is_ours and type(activation.args[0]) is nn.GroupNorm else activation


class HeadShape(NamedTuple):
    """The outputs are [action, quantile]. Dueling makes them advantages, and adds a last row for the state's value."""

    actions: int
    dueling: bool = False
    quantiles: int = 0

    @property
    def width(self) -> int:
        return max(1, self.quantiles)

    @property
    def outputs(self) -> int:
        return (self.actions + self.dueling) * self.width

    def distributions(self, outputs: torch.Tensor) -> torch.Tensor:
        """[..., action, quantile] from [..., output]."""
        rows = outputs.unflatten(-1, (-1, self.width))
        if not self.dueling:
            return rows
        advantages, value = rows[..., :-1, :], rows[..., -1:, :]
        return advantages + (value - advantages.mean(dim=-2, keepdim=True))

    def fold(self, parameter: torch.Tensor) -> torch.Tensor:
        """The weight or bias of the plain Linear layer that gives the same Q-values."""
        return self.distributions(parameter.detach().movedim(0, -1)).mean(dim=-1).movedim(-1, 0).contiguous()

    def unfold(self, parameter: torch.Tensor) -> torch.Tensor:
        """A weight or bias that `fold` turns into this one."""
        rows = torch.cat([parameter, parameter.mean(dim=0, keepdim=True)]) if self.dueling else parameter
        return rows.repeat_interleave(self.width, dim=0)


class Head(nn.Linear):
    """A last layer that gives Q-values, as a plain one does."""

    def __init__(self, inputs: int, shape: HeadShape) -> None:
        super().__init__(inputs, shape.outputs)
        self.shape = shape

    def distributions(self, features: torch.Tensor) -> torch.Tensor:
        return self.shape.distributions(super().forward(features))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.distributions(features).mean(dim=-1)


def head_of(q_net: nn.Module) -> Head | None:
    return next((module for module in q_net.modules() if isinstance(module, Head)), None)
