"""Choosing between the CPU and a GPU."""

import torch

from dqnlab.common.errors import InputError

# Parameters × batch size at which a compiled update takes about as long as launching a GPU's kernels.
_WORTH_A_GPU = 20_000_000


def checked(device: torch.device | str) -> torch.device | str:
    """SB3 would fall back to the CPU in silence."""
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        cause = "finds no CUDA device" if torch.version.cuda else "is built without CUDA"
        raise InputError(f"device {str(device)!r} was asked for, but torch {torch.__version__} {cause}")
    return device


def is_small(parameters: int, batch_size: int, compiles: bool) -> bool:
    return compiles and parameters * batch_size < _WORTH_A_GPU
