"""Choosing between the CPU and a GPU."""

import torch

from dqnlab.common.errors import InputError

# Parameters × batch size from which a GPU is clearly faster than the kernels. `benchmarks/gpu.py` measures it.
_WORTH_A_GPU = 8_000_000
workers = 1  # of a study or a group of seeds: each has its own core, but they would take turns at the GPU


def checked(device: torch.device | str) -> torch.device | str:
    """SB3 would fall back to the CPU in silence."""
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        cause = "finds no CUDA device" if torch.version.cuda else "is built without CUDA"
        raise InputError(f"device {str(device)!r} was asked for, but torch {torch.__version__} {cause}")
    return device


def is_small(parameters: int, batch_size: int, compiles: bool) -> bool:
    return compiles and parameters * batch_size < _WORTH_A_GPU * workers
