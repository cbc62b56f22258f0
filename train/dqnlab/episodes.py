"""Greedy episodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dqnlab.agent.dqn import DQN
from dqnlab.backends.encoding import for_each
from dqnlab.task import maze_of
from dqnlab.training_env import check_finite

Policy = Callable[[Any], int]


class Episode(NamedTuple):
    total: float
    steps: int
    success: bool | None  # None where the environment does not say


def greedy(model: Any) -> Policy:
    if not isinstance(model, DQN) or model.engine.name != "compiled":
        return lambda observation: int(model.predict(observation, deterministic=True)[0])
    fill, action = model.engine.fill_greedy, np.zeros(1, np.int64)

    def one_row(part: Any) -> np.ndarray:
        return np.asarray(part)[None]

    def policy(observation: Any) -> int:
        action[0] = -1
        fill(for_each(observation, one_row), action)
        return action.item()

    return policy


def play(policy: Policy, env: gym.Env, seed: int, until: Callable[[], bool] | None = None) -> Episode:
    """One episode, which in a maze ends on arrival. `until` is called after the reset and each step."""
    observation, info = env.reset(seed=seed)
    total, steps, ended, in_maze = 0.0, 0, False, maze_of(env) is not None
    while not (until and until()) and not ended:
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        total += float(reward)
        steps += 1
        ended = terminated or truncated or (in_maze and info["is_success"])
    check_finite(observation, total)
    return Episode(total, steps, bool(info["is_success"]) if "is_success" in info else None)
