"""Rewards as training sees them."""

from typing import Any

import gymnasium as gym
import numpy as np

from dqnlab.common.errors import InputError
from dqnlab.config.settings import AidSettings


class ShapeReward(gym.Wrapper):
    """(reward + shift − the action's cost) × scale, where a clipped reward is its sign."""

    def __init__(self, env: gym.Env, settings: AidSettings) -> None:
        super().__init__(env)
        actions = int(env.action_space.n)  # type: ignore[attr-defined]
        if len(settings.action_costs) not in (0, actions):
            raise InputError(f"action_costs needs a number for each of the {actions} actions")
        self._shifts = [settings.reward_shift - cost for cost in settings.action_costs or [0.0] * actions]
        self._scale, self._clips = settings.reward_scale, settings.clip_rewards

    def step(self, action: int) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward = float(np.sign(float(reward)) if self._clips else reward)
        return observation, (reward + self._shifts[action]) * self._scale, terminated, truncated, info
