"""Refusing a run that cannot fit in memory, before it begins."""

import math

import numpy as np
import psutil
from gymnasium import spaces

from dqnlab.agent.frames import is_worth_frames, planes_in
from dqnlab.agent.networks import NetworkSpec
from dqnlab.common.errors import InputError
from dqnlab.config.settings import LearnerSettings

_COPIES_OF_WEIGHTS = 20  # the networks, the optimiser's moments, the average and the shortlist
_BYTES_BESIDE_OBSERVATIONS, _BYTES_FOR_A_PRIORITY = 26, 32  # in each transition
_BYTES_FOR_A_PLANE = 24
_ROOM_TO_WORK = 250e6  # for the compiler, which aborts the process if it runs out


def has_frames(settings: LearnerSettings, observations: spaces.Space) -> bool:
    return settings.convolves and is_worth_frames(observations)


def check_memory(settings: LearnerSettings, network: NetworkSpec, observations: spaces.Space, actions: int) -> None:
    parts = observations.values() if isinstance(observations, spaces.Dict) else [observations]
    stored: float = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
    if has_frames(settings, observations):  # one new frame, which an episode's first step doubles, and its references
        stored = 0.51 * stored / settings.frame_stack + _BYTES_FOR_A_PLANE * planes_in(observations)
    transition = 2 * int(stored) + _BYTES_BESIDE_OBSERVATIONS + _BYTES_FOR_A_PRIORITY * bool(settings.priority_exponent)
    weights, sample = network.memory(observations, actions)
    needs = {
        "buffer_size": settings.buffer_size * transition,
        "net_arch": _COPIES_OF_WEIGHTS * weights,
        "batch_size": settings.batch_size * sample,
    }
    total, free = sum(needs.values()) + _ROOM_TO_WORK, _free_bytes()
    if total > free:
        name = max(needs, key=needs.__getitem__)
        cause = f"{name} {getattr(settings, name)}" if free > _ROOM_TO_WORK else "a run"
        advice = ""
        if (fitting := int(free - total + needs["buffer_size"]) // transition) >= 1000 and name == "buffer_size":
            advice = f"; a buffer_size of {int(0.9 * fitting) // 100 * 100} would fit"
        raise InputError(
            f"{cause} cannot fit in memory: it needs {total / 1e9:,.2f} GB, and {free / 1e9:,.2f} GB is free{advice}"
        )


def _free_bytes() -> int:
    free, process = psutil.virtual_memory().available, psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free = min(free, limit - process.memory_info().vms)  # `ulimit -v`, as on many clusters
    return free
