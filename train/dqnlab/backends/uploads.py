"""Copies to a GPU that do not wait for it. They leave from contiguous, pinned memory, which torch keeps until done."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch

_ALIGNMENT = 256  # bytes; the quickest kernels need aligned inputs


def upload(array: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def pinned(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def typed(memory: torch.Tensor, dtype: Any) -> torch.Tensor:
    """Bytes as numbers of a numpy type."""
    return memory.view(torch.from_numpy(np.empty(0, dtype)).dtype)


class Inbox:
    """A fixed place on a GPU for each of some arrays. One copy fills them all."""

    def __init__(self, arrays: Sequence[Any], device: torch.device) -> None:
        sizes = [
            -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT if isinstance(array, np.ndarray) else 0 for array in arrays
        ]
        *self._starts, size = accumulate(sizes, initial=0)
        self._memory = torch.empty(size, dtype=torch.uint8, device=device)
        self.tensors = [
            typed(self._memory[start : start + array.nbytes], array.dtype).view(array.shape)
            if isinstance(array, np.ndarray)
            else torch.empty_like(array)
            for array, start in zip(arrays, self._starts, strict=True)
        ]

    def fill(self, arrays: Sequence[Any]) -> None:
        """With arrays of the shapes and types that it was made for. Those that are tensors are on the GPU already."""
        host = (packed := pinned(len(self._memory))).numpy()
        for array, start, tensor in zip(arrays, self._starts, self.tensors, strict=True):
            if isinstance(array, np.ndarray):
                np.ndarray(array.shape, array.dtype, host, start)[...] = array
            else:
                tensor.copy_(array)
        self._memory.copy_(packed, non_blocking=True)
