"""A replay buffer for pictures, which stores each frame once."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from dqnlab.common.layout import Layout
from dqnlab.common.packing import pack, unpack

_LEAST_BYTES = 2048  # of a picture; the kernels copy smaller ones from SB3's arrays faster


def is_worth_frames(space: spaces.Space) -> bool:
    is_picture = isinstance(space, spaces.Box) and len(space.shape) in (2, 3)
    return is_picture and math.prod(space.shape or ()) * np.dtype(space.dtype).itemsize >= _LEAST_BYTES


def planes_in(space: spaces.Space) -> int:
    """How many pieces an observation is stored in: its channels if they come first, and otherwise one."""
    layout = Layout.of(space)
    return 1 if layout.channels_last else layout.channels


class FrameBuffer(ReplayBuffer):
    """Its `observations` and `next_observations` hold each plane as `bytes`, which `pictures` puts together.

    A plane that the last observation had too is the same object, so stacked frames and the observation that two
    transitions share take no more room. Python frees a plane with the last transition that holds it.
    """

    def __init__(self, buffer_size: int, observation_space: spaces.Space, *args: Any, **kwargs: Any) -> None:
        planes = planes_in(observation_space)
        super().__init__(buffer_size, spaces.MultiBinary(planes), *args, **kwargs)
        if self.optimize_memory_usage:
            raise ValueError("a FrameBuffer needs no optimize_memory_usage")
        self.observation_space = observation_space
        self.observations, self.next_observations = np.full((2, self.buffer_size, self.n_envs, planes), None, object)

    def add(self, obs: Any, next_obs: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        known = {plane: plane for plane in self.next_observations[self.pos - 1].flat}

        def planes_of(pictures: np.ndarray) -> np.ndarray:
            rows = np.asarray(pictures, self.observation_space.dtype).reshape(self.observations[0].size, -1)
            planes = [known.setdefault(plane, plane) for plane in map(np.ndarray.tobytes, rows)]
            return np.array(planes, object).reshape(self.n_envs, -1)

        super().add(planes_of(obs), planes_of(next_obs), *args, **kwargs)

    def pictures(self, planes: np.ndarray) -> np.ndarray:
        """The observations that these rows of planes make."""
        space: Any = self.observation_space
        return np.frombuffer(bytearray().join(planes.flat), space.dtype).reshape(-1, *space.shape)

    def _normalize_obs(self, obs: Any, env: VecNormalize | None = None) -> Any:  # type: ignore[override]
        return ReplayBuffer._normalize_obs(self.pictures(obs), env)  # SB3 passes each sample through this

    def planes_state(self) -> dict[str, Any]:
        rows = np.stack([self.observations[: self.size()], self.next_observations[: self.size()]], axis=2)
        numbers = {plane: number for number, plane in enumerate(dict.fromkeys(rows.flat))}
        indices = np.fromiter(map(numbers.__getitem__, rows.flat), np.uint32, rows.size).reshape(rows.shape)
        return {"planes": pack(numbers), "indices": indices}

    def load_planes_state(self, state: Mapping[str, Any]) -> None:
        space: Any = self.observation_space
        size, indices = math.prod(space.shape) * space.dtype.itemsize // self.observations.shape[2], state["indices"]
        cut = ([chunk[at : at + size] for at in range(0, len(chunk), size)] for chunk in unpack(state["planes"]))
        rows = np.fromiter(chain.from_iterable(cut), object)[indices]
        self.observations[: len(rows)], self.next_observations[: len(rows)] = rows[:, :, 0], rows[:, :, 1]


def pictures_in(buffer: ReplayBuffer, stored: Any) -> Any:
    """Some of any buffer's stored observations, as the environment gave them."""
    return buffer.pictures(stored) if isinstance(buffer, FrameBuffer) else stored
