"""A FrameBuffer's planes on a GPU. Each goes there once, when a batch first needs it."""

from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces

from dqnlab.agent.frames import FrameBuffer
from dqnlab.backends.uploads import pinned, typed, upload

_MOST_OF_FREE_MEMORY = 0.5
_PLANES_PER_TRANSITION = 1.1  # one is new at each step, and a few wait to be written over
_LEAST_BATCHES = 8  # of observations; with room for too few, a batch would displace itself for ever


class FramesOnGpu:
    """Planes never change, so a copy cannot go stale. Where not all fit, the oldest copies make way."""

    def __init__(self, buffer: FrameBuffer, batch_size: int) -> None:
        self._space = cast(spaces.Box, buffer.observation_space)
        planes = buffer.observations.shape[2]
        size = self._space.low.nbytes // planes
        wanted = _PLANES_PER_TRANSITION * buffer.rewards.size
        fitting = _MOST_OF_FREE_MEMORY * torch.cuda.mem_get_info(buffer.device)[0] / size
        count = max(int(min(wanted, fitting)), _LEAST_BATCHES * batch_size * planes)
        self.largest_batch = count // (_LEAST_BATCHES * planes)
        self._memory = torch.empty((count, size), dtype=torch.uint8, device=buffer.device)
        self._held: list[Any] = [None] * count
        self._rows: dict[bytes, int] = {}
        self._next = 0

    def pictures(self, planes: np.ndarray) -> torch.Tensor:
        """The observations that these rows of planes make."""
        wanted, rows = planes.ravel().tolist(), self._rows
        while missing := [plane for plane in wanted if plane not in rows]:
            self._send(list(dict.fromkeys(missing))[: len(self._held) - self._next])
        found = upload(np.fromiter(map(rows.__getitem__, wanted), np.int64), self._memory.device)
        return typed(self._memory.index_select(0, found), self._space.dtype).view(-1, *self._space.shape)

    def _send(self, planes: list[bytes]) -> None:
        place = self._memory[self._next : self._next + len(planes)]
        host = (packed := pinned(place.numel())).numpy().reshape(len(planes), -1)
        for row, (plane, copy) in enumerate(zip(planes, host, strict=True), self._next):
            copy[:] = np.frombuffer(plane, np.uint8)
            self._rows.pop(self._held[row], None)
            self._rows[plane], self._held[row] = row, plane
        place.view(-1).copy_(packed, non_blocking=True)
        self._next = (self._next + len(planes)) % len(self._held)
