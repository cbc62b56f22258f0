"""Legal-action masks: reading them from an environment, and following them through a vector of environments."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

MASK_KEY = "action_mask"


def _mask_method(env: gym.Env) -> Callable[[], Any] | None:
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None


def _read(method: Callable[[], Any] | None, observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    mask = method() if method else info.get(MASK_KEY)
    if mask is None and isinstance(observation, dict):
        mask = observation.get(MASK_KEY)
    return None if mask is None else np.array(mask, bool)


def read_mask(env: gym.Env, observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    """Which actions are legal after the reset or step that gave `observation` and `info`, if the environment says."""
    return _read(_mask_method(env), observation, info)


class MaskInInfo(gym.Wrapper):
    """Puts the mask in `info["action_mask"]`, from wherever the environment offers it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._method = _mask_method(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, MASK_KEY: _read(self._method, observation, info)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {**info, MASK_KEY: _read(self._method, observation, info)}


def put_masks_in_infos(env: "VecEnv") -> None:
    """A vector resets an ended episode at once, so its last mask has to be read from inside."""
    from stable_baselines3.common.vec_env import DummyVecEnv  # it loads torch, which environments' workers do without

    if isinstance(vector := env.unwrapped, DummyVecEnv):
        vector.envs[:] = [single if isinstance(single, MaskInInfo) else MaskInInfo(single) for single in vector.envs]


def illegal_rows(masks: Any, actions: int) -> np.ndarray:
    """[row, action], true where the action is illegal."""
    illegal = np.logical_not(masks)
    if illegal.shape[-1:] != (actions,):
        raise ValueError(f"an action mask must have {actions} entries, one for each action, not shape {illegal.shape}")
    return illegal.reshape(-1, actions)


def illegal_in(infos: Sequence[Mapping[str, Any]], actions: int) -> np.ndarray:
    masks = []
    for info in infos:
        mask = info.get(MASK_KEY)
        if mask is None and info.get("terminal_observation") is not None and not info.get("TimeLimit.truncated"):
            mask = np.ones(actions, bool)  # nothing follows a terminal state, so it needs no mask
        elif mask is None:
            raise ValueError(
                'mask_actions needs action_masks(), info["action_mask"] or a Dict observation\'s action_mask at each '
                "reset and step; outside a DummyVecEnv, wrap each environment in dqnlab.agent.masks.MaskInInfo"
            )
        masks.append(mask)
    return illegal_rows(masks, actions)
