"""An environment in the spaces that SB3's DQN can take."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqnlab.agent.masks import MASK_KEY, MaskInInfo
from dqnlab.common.errors import InputError
from dqnlab.wrappers.actions import with_discrete_actions

_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def fit_spaces(env: gym.Env, name: str, numbers_only: bool, flattens_pictures: bool) -> gym.Env:
    env = with_discrete_actions(env)
    if not isinstance(actions := env.action_space, spaces.Discrete):
        wrapper = "--wrappers 'gymnasium.wrappers.DiscretizeAction(bins=5)'"
        advice = f"add {wrapper}" if isinstance(actions, spaces.Box) else "wrap it to number them"
        raise InputError(f"DQN needs discrete actions, and {name} has {actions}; {advice}")
    if numbers_only and _other_parts(env.observation_space) and _has_numbers(env.observation_space):
        env = KeepNumbers(env)
    observations = env.observation_space
    if isinstance(observations, spaces.Box) and observations.shape and not flattens_pictures:
        return env
    if all(map(_is_plain, observations.values() if isinstance(observations, spaces.Dict) else [observations])):
        return env
    if not _is_flattenable(observations):
        raise InputError(f"{name}'s observations are not numbers of a fixed size: {observations!s:.300}")
    has_mask = isinstance(observations, spaces.Dict) and MASK_KEY in observations.keys()  # noqa: SIM118
    return gym.wrappers.FlattenObservation(MaskInInfo(env) if has_mask else env)


class KeepNumbers(gym.ObservationWrapper):
    """Leaves out the parts of a Dict or Tuple observation that are not numbers of a fixed size, such as text."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.left_out = _other_parts(env.observation_space)
        self.observation_space = _numeric(env.observation_space)
        self._kept = _kept(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return _select(self._kept, observation)


def _parts(space: spaces.Space) -> dict[Any, spaces.Space]:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def _has_numbers(space: spaces.Space) -> bool:
    if parts := _parts(space):
        return any(map(_has_numbers, parts.values()))
    return _is_flattenable(space) and not isinstance(space, spaces.Text)


def _other_parts(space: spaces.Space, prefix: str = "") -> list[str]:
    named = [(f"{prefix}{key}", part) for key, part in _parts(space).items()]
    return [
        found for name, part in named for found in (_other_parts(part, f"{name}.") if _has_numbers(part) else [name])
    ]


def _kept(space: spaces.Space) -> dict[Any, Any]:
    return {key: _kept(part) for key, part in _parts(space).items() if _has_numbers(part)}


def _select(kept: dict[Any, Any], observation: Any) -> Any:
    if not kept:
        return observation
    parts = {key: _select(inner, observation[key]) for key, inner in kept.items()}
    return parts if isinstance(observation, dict) else tuple(parts.values())


def _numeric(space: spaces.Space) -> spaces.Space:
    parts = {key: _numeric(part) for key, part in _parts(space).items() if _has_numbers(part)}
    if isinstance(space, spaces.Dict):
        return spaces.Dict(parts, sort_keys=False)
    return spaces.Tuple(parts.values()) if parts else space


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
