"""What the dimensions of a grid or a picture stand for. Workers that only step an environment import no SB3."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces


class Layout(NamedTuple):
    channels: int
    height: int
    width: int
    channels_last: bool

    @classmethod
    def of(cls, space: spaces.Space) -> "Layout":
        """The channels are the end that differs from two equal sides, or else the shorter end, or else the last."""
        shape = space.shape or ()
        if not isinstance(space, spaces.Box) or len(shape) not in (2, 3):
            raise ValueError(f"a convolution needs observations that are a Box of 2 or 3 dimensions, not {space}")
        if len(shape) == 2:
            return cls(1, *shape, False)
        first, middle, last = shape
        is_last = last <= first if first != middle != last else first == middle
        return cls(last, first, middle, True) if is_last else cls(first, middle, last, False)


def is_image(space: spaces.Space) -> bool:
    """Whether SB3 takes it for one, and so divides it by 255."""
    is_bytes = isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8
    return is_bytes and space == spaces.Box(0, 255, space.shape, np.uint8)
