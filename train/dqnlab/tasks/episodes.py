"""Playing one episode."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import gymnasium as gym

Policy = Callable[[Any, dict[str, Any]], int]  # from an observation and its info
OnStep = Callable[[], bool | None]  # called after the reset and after each step; True ends the episode


class Episode(NamedTuple):
    total: float
    steps: int
    success: bool | None  # None where the environment does not say
    shortfall: float = math.nan  # how far from its goal it ended, from 0 to 1, where the task can tell


def play_episode(
    policy: Policy, env: "gym.Env", seed: int, on_step: OnStep | None = None, ends_on_success: bool = False
) -> Episode:
    from dqnlab.wrappers.checks import check_finite  # it imports numpy, which `--help` does without

    observation, info = env.reset(seed=seed)
    total, steps, ended = 0.0, 0, False
    while not (on_step and on_step()) and not ended:
        observation, reward, terminated, truncated, info = env.step(policy(observation, info))
        total += float(reward)
        steps += 1
        ended = terminated or truncated or (ends_on_success and info["is_success"])
    check_finite(observation, total)
    return Episode(total, steps, bool(info["is_success"]) if "is_success" in info else None)
