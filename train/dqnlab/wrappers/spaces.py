"""An environment in the spaces that SB3's DQN can take."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqnlab.common.errors import InputError

_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def fit_spaces(env: gym.Env, name: str) -> gym.Env:
    actions, observations = env.action_space, env.observation_space
    if not isinstance(actions, spaces.Discrete):
        wrapper = "gymnasium.wrappers.DiscretizeAction(env, bins=5)"
        advice = f"register it wrapped in {wrapper}" if isinstance(actions, spaces.Box) else "wrap it to number them"
        raise InputError(f"DQN needs discrete actions, and {name} has {actions}; {advice}")
    if not all(map(_is_plain, observations.values() if isinstance(observations, spaces.Dict) else [observations])):
        if not _is_flattenable(observations):
            raise InputError(f"{name}'s observations are not numbers of a fixed size: {observations!s:.300}")
        env = gym.wrappers.FlattenObservation(env)
    return env


def with_first_action(env: gym.Env, first: int) -> gym.Env:
    """The environment with its actions numbered from `first`."""
    actions = env.action_space
    assert isinstance(actions, spaces.Discrete)
    if not (shift := int(actions.start) - first):
        return env
    return gym.wrappers.TransformAction(env, lambda action: action + shift, spaces.Discrete(actions.n, start=first))


def _is_plain(space: spaces.Space) -> bool:
    if not isinstance(space, _LEAVES) or np.any(getattr(space, "start", 0)):
        return False
    if isinstance(space, spaces.Box):
        return len(space.shape) > 0 and not (space.dtype == np.uint8 and len(space.shape) == 3)
    return len(space.shape or ()) <= 1


def _is_flattenable(space: spaces.Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a space of the user's own need not say
        return False
