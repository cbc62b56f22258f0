"""Rewards as training sees them."""

from typing import Any

import gymnasium as gym

from dqnlab.common.errors import InputError
from dqnlab.config.settings import AidSettings


class ShapeReward(gym.Wrapper):
    """(reward + shift − the action's cost) × scale."""

    def __init__(self, env: gym.Env, settings: AidSettings) -> None:
        super().__init__(env)
        actions = int(env.action_space.n)  # type: ignore[attr-defined]
        if len(settings.action_costs) not in (0, actions):
            raise InputError(f"action_costs needs a number for each of the {actions} actions")
        self._shifts = [settings.reward_shift - cost for cost in settings.action_costs or [0.0] * actions]
        self._scale = settings.reward_scale

    def step(self, action: int) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, (float(reward) + self._shifts[action]) * self._scale, terminated, truncated, info
