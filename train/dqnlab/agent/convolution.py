"""A small convolution in front of the Q-network, made of parts that plain SB3 can unpickle."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

_MOST_POSITIONS = 12  # along each side, which bounds the dense layer that follows


class Layout(NamedTuple):
    channels: int
    height: int
    width: int
    channels_last: bool

    @classmethod
    def of(cls, space: spaces.Space) -> "Layout":
        """SB3 turns its images channels first. In any other grid, the channels are at the end that is not a side."""
        shape = space.shape or ()
        if not isinstance(space, spaces.Box) or len(shape) not in (2, 3):
            raise ValueError(f"a convolution needs observations that are a Box of 2 or 3 dimensions, not {space}")
        if len(shape) == 2:
            return cls(1, *shape, False)
        first, middle, last = shape
        is_last = last <= first if first != middle != last or is_image_space(space) else first == middle
        return cls(last, first, middle, True) if is_last else cls(first, middle, last, False)

    @property
    def positions(self) -> int:
        return math.prod((side - _window(side)[0]) // _window(side)[1] + 1 for side in (self.height, self.width))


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
    layers.features_dim = filters * layout.positions  # type: ignore[assignment]
    # A class of ours would make the zip need dqnlab. SB3 passes the space, which `next` takes as an unused default.
    return partial(next, iter(partial(copy.deepcopy, layers), None))


def is_extractor_class(given: Any) -> bool:
    return isinstance(given, partial) and given.func is next


def convolution_of(q_net: Any) -> nn.Conv2d:
    return q_net.features_extractor[2]
