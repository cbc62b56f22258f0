"""Copies to a GPU that do not wait for it. They leave from contiguous, pinned memory, which torch keeps until done."""

from typing import Any

import numpy as np
import torch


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
