"""Actions as the consecutive numbers that DQN chooses from."""

import math
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqnlab.agent.masks import read_mask
from dqnlab.common.errors import InputError

MOST_COMBINATIONS = 1024


def with_first_action(env: gym.Env, first: int) -> gym.Env:
    """The environment with its Discrete actions numbered from `first`."""
    actions = env.action_space
    assert isinstance(actions, spaces.Discrete)
    if not (shift := int(actions.start) - first):
        return env
    return gym.wrappers.TransformAction(env, lambda action: action + shift, spaces.Discrete(actions.n, start=first))


class NumberCombinations(gym.Wrapper):
    """One number for each combination of a MultiDiscrete or MultiBinary action. The last part counts fastest."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space: Any = env.action_space
        self._sizes = np.broadcast_to(getattr(space, "nvec", 2), space.shape).ravel().tolist()
        if (count := math.prod(self._sizes)) > MOST_COMBINATIONS:
            raise InputError(f"{space} has {count:,} combinations of actions; the limit is {MOST_COMBINATIONS:,}")
        parts = np.array(list(np.ndindex(*self._sizes))).reshape(count, *space.shape)
        self.combinations = (parts + getattr(space, "start", 0)).astype(space.dtype)
        self.action_space = spaces.Discrete(count)
        self._mask: np.ndarray | None = None

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._mask = self._joint(read_mask(self.env, observation, info))
        return observation, info

    def step(self, action: Any) -> Any:
        result = self.env.step(self.combinations[action].copy())
        self._mask = self._joint(read_mask(self.env, result[0], result[4]))
        return result

    def action_masks(self) -> np.ndarray | None:
        return self._mask

    def _joint(self, mask: np.ndarray | None) -> np.ndarray | None:
        """From the parts' masks one after another, as sb3-contrib takes them."""
        if mask is None:
            return None
        if mask.size != sum(self._sizes):
            raise InputError(f"a mask for {self.env.action_space} needs {sum(self._sizes)} entries, not {mask.size}")
        return reduce(np.logical_and.outer, np.split(mask.ravel(), np.cumsum(self._sizes)[:-1])).ravel()


def with_discrete_actions(env: gym.Env) -> gym.Env:
    """Other spaces of actions are left as they are."""
    return NumberCombinations(env) if isinstance(env.action_space, spaces.MultiDiscrete | spaces.MultiBinary) else env
