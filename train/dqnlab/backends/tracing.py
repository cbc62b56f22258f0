"""Reading a features extractor as one convolution and some dense layers, however its author spelt them."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.dqn.policies import QNetwork
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from dqnlab.backends.encoding import MOST_CONVOLVED
from dqnlab.backends.overrides import is_stock

_RESHAPING = {"flatten", "unflatten", "view", "reshape", "contiguous", "unsqueeze", "float"}
_REORDERING = {"permute", "movedim", "moveaxis", "transpose"}
_SCALING = {"div", "__truediv__", "mul", "__mul__"}
_SIZES = {"size", "shape", "dim", "ndim"}
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}
_LEAVES = nn.Conv2d, nn.Linear, nn.ReLU, nn.Tanh, nn.GroupNorm, nn.Flatten, nn.Unflatten, nn.Identity
# A `forward` that names anything else may count its calls, or toss a coin, and so has to be run.
_PLAIN_NAMES = {*_RESHAPING, *_REORDERING, *_SIZES, *_ACTIVATIONS, "torch", "th", "nn", "F", "functional"}


class Convolved(NamedTuple):
    layers: list[Any]  # the convolution, and then any Linear layers
    activation: tuple[type, float | None]  # after each, as `coverage.activation_of` gives it
    patches: np.ndarray  # the input under each [tap, position], or -1 on padding
    scale: float  # of the inputs


class _Call(NamedTuple):
    name: str
    args: tuple[Any, ...]
    result: Any


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls: list[_Call] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__
        if name not in _SIZES:
            self.calls.append(_Call(name, args, result))
        return result


def has_plain_forward(module: nn.Module) -> bool:
    code = getattr(type(module).forward, "__code__", None)
    if is_stock(module, "forward") or "forward" in vars(module) or code is None:
        return is_stock(module, "forward")
    return not code.co_freevars and set(code.co_names) <= _PLAIN_NAMES | module._modules.keys()


def trace(q_net: QNetwork) -> Convolved | None:
    """None unless the extractor computes just that, on the CPU."""
    space, modules = q_net.observation_space, list(q_net.features_extractor.modules())
    layers: list[Any] = [module for module in modules if list(module.parameters(recurse=False))]
    if not (
        isinstance(space, spaces.Box)
        and math.prod(space.shape) <= MOST_CONVOLVED
        and list(map(type, layers)) == [nn.Conv2d, *[nn.Linear] * (len(layers) - 1)]
        and layers[0].groups == 1
        and all(layer.bias is not None and layer.weight.device.type == "cpu" for layer in layers)
        and all(layer.weight.dtype == torch.float32 for layer in layers)
        and all(map(has_plain_forward, modules))
        and all(type(module) in _LEAVES or module._modules for module in modules)  # running others could change them
    ):
        return None
    inputs = math.prod(space.shape)
    numbered = torch.arange(1.0, 2 * inputs + 1).view(2, *space.shape)
    with torch.no_grad(), _Recorder() as recorder:
        features = q_net.extract_features(numbered, q_net.features_extractor)
    calls, names = recorder.calls, [call.name for call in recorder.calls]
    chain = [numbered, *(call.result for call in calls)]
    is_chain = chain[-1] is features and all(c.args and c.args[0] is x for c, x in zip(calls, chain, strict=False))
    if not is_chain or "conv2d" not in names or features.ndim != 2:
        return None
    before, after = calls[: names.index("conv2d")], calls[names.index("conv2d") :]
    if (
        not set(names[: len(before)]) <= _RESHAPING | _REORDERING | _SCALING
        or after[0].result[0].numel() > MOST_CONVOLVED
    ):
        return None
    activation, patches = _activation(after, layers, modules), _patches(layers[0], after[0].args[0], inputs)
    return Convolved(layers, activation, *patches) if activation and patches else None


def _activation(calls: list[_Call], layers: list[Any], modules: list[nn.Module]) -> tuple[type, float | None] | None:
    """The one activation that follows each layer, if that is all that these calls do."""
    steps = [call for call in calls if call.name not in _RESHAPING]
    names, norms = [call.name for call in steps], [module for module in modules if type(module) is nn.GroupNorm]
    following = ["group_norm"] * bool(norms) + names[-1:]
    if names != ["conv2d", *following, *["linear", *following] * (len(layers) - 1)] or names[-1] not in _ACTIVATIONS:
        return None
    pairs = zip(steps[:: len(following) + 1], layers, strict=True)
    if not all(call.args[1] is layer.weight and call.args[2] is layer.bias for call, layer in pairs):
        return None
    is_flat = all(len(call.result) == 2 and (call.name != "linear" or call.result.ndim == 2) for call in calls)
    if not is_flat or any(norm.num_groups != 1 or norm.eps != norms[0].eps for norm in norms):
        return None
    return _ACTIVATIONS[names[-1]], float(norms[0].eps) if norms else None


def _patches(convolution: nn.Conv2d, seen: torch.Tensor, inputs: int) -> tuple[np.ndarray, float] | None:
    """From what the convolution saw of two observations whose inputs were numbered from 1."""
    scale = float(seen.max()) / (2 * inputs)
    if scale <= 0 or seen.ndim != 4 or len(seen) != 2:
        return None
    numbers = (seen / scale).round()
    if not torch.equal(numbers[0] + inputs, numbers[1]):
        return None
    padded = functional.pad(numbers[:1], convolution._reversed_padding_repeated_twice)
    patches = functional.unfold(padded, convolution.kernel_size, convolution.dilation, 0, convolution.stride)
    return patches[0].numpy().astype(np.int64) - 1, scale
