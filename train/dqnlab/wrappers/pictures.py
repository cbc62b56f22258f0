"""Grids and pictures, in the shape that SB3 would give to a convolution."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from dqnlab.common.layout import Layout, is_image


def with_pictures(env: gym.Env, frames: int) -> gym.Env:
    """What SB3's VecFrameStack and VecTransposeImage make of the environment."""
    space: Any = env.observation_space
    if isinstance(space, spaces.MultiBinary):
        env = TransformObservation(env, np.asarray, spaces.Box(0, 1, space.shape, np.int8))
    if frames > 1:
        env = StackFrames(env, frames)
    space = env.observation_space
    if not (is_image(space) and np.argmin(space.shape)):
        return env
    turned = spaces.Box(0, 255, (space.shape[2], *space.shape[:2]), np.uint8)
    return TransformObservation(env, lambda picture: np.transpose(picture, (2, 0, 1)), turned)


class StackFrames(gym.ObservationWrapper):
    """The latest frames side by side along the channels, with zeros for those before the episode began."""

    def __init__(self, env: gym.Env, frames: int) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        self._axis, self._count = -Layout.of(space).channels_last, frames
        self._shape = space.shape if len(space.shape) == 3 else (1, *space.shape)
        low, high = (self._joined([bound] * frames) for bound in (np.minimum(space.low, 0), space.high))
        self.observation_space = spaces.Box(low, high, dtype=space.dtype.type)

    def _joined(self, frames: list[Any]) -> np.ndarray:
        return np.concatenate([np.reshape(frame, self._shape) for frame in frames], self._axis)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._frames = [np.zeros(self._shape, self.observation_space.dtype)] * self._count
        return super().reset(**kwargs)

    def observation(self, observation: Any) -> np.ndarray:
        self._frames = [*self._frames[1:], np.array(observation, self.observation_space.dtype)]
        return self._joined(self._frames)
