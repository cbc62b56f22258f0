"""A small convolution in front of the Q-network, made of parts that plain SB3 can unpickle."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium import spaces
from torch import nn

from dqnlab.common.layout import Layout

_MOST_POSITIONS = 12  # along each side, which bounds the dense layer that follows


def positions_along(space: spaces.Space) -> list[int]:
    """The rows and the columns of the convolution's output."""
    return [(side - _window(side)[0]) // _window(side)[1] + 1 for side in Layout.of(space)[1:3]]


def positions_in(space: spaces.Space) -> int:
    return math.prod(positions_along(space))


def _window(side: int) -> tuple[int, int]:
    """The filters' size and stride along a side: 3 and 1 for a small grid. The last window ends on the edge."""
    stride = math.ceil(side / _MOST_POSITIONS)
    size = min(side, max(3, 2 * stride))
    return size + (side - size) % stride, stride


def extractor_class(space: spaces.Space, filters: int, activation: Callable[[], nn.Module]) -> Callable[..., Any]:
    """A `features_extractor_class`. Each extractor that it makes begins with the same weights."""
    layout = Layout.of(space)
    (tall, down), (wide, across) = _window(layout.height), _window(layout.width)
    # torch has no layer that moves channels. Where they come last, a row's cells lie side by side in one channel.
    depth = layout.channels if layout.channels_last else 1
    shape = layout.channels // depth, layout.height, layout.width * depth
    convolution = nn.Conv2d(shape[0], filters, (tall, wide * depth), (down, across * depth))
    layers = nn.Sequential(nn.Flatten(), nn.Unflatten(1, shape), convolution, nn.Flatten(), activation())
    layers.features_dim = filters * positions_in(space)  # type: ignore[assignment]
    # A class of ours would make the zip need dqnlab. SB3 passes the space, which `next` takes as an unused default.
    return partial(next, iter(partial(copy.deepcopy, layers), None))


def is_extractor_class(given: Any) -> bool:
    return isinstance(given, partial) and given.func is next


def convolution_of(q_net: Any) -> nn.Conv2d:
    return q_net.features_extractor[2]
