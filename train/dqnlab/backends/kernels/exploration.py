"""Epsilon-greedy exploration, in which a random action may be held for several steps."""

import numpy as np

from dqnlab.backends.kernels.rng import uniform
from dqnlab_envs.jit import kernel

HELD_ACTION, HELD_FOR, HOLD_ROWS = range(3)


@kernel
def explore(
    rng: np.ndarray, holds: np.ndarray, cumulative: np.ndarray, epsilon: float, longest: int, actions: np.ndarray
) -> None:
    """Give each environment a random action, or -1 for a greedy one."""
    for env in range(len(actions)):
        if holds[HELD_FOR, env] == 0 and uniform(rng) < epsilon:
            drawn, action = uniform(rng), 0
            while action < len(cumulative) - 1 and cumulative[action] <= drawn:
                action += 1
            holds[HELD_ACTION, env] = action
            holds[HELD_FOR, env] = min(longest, int(1 / (1 - uniform(rng))))  # P(n or more) = 1/n
        random = holds[HELD_FOR, env] > 0
        holds[HELD_FOR, env] -= random
        actions[env] = holds[HELD_ACTION, env] if random else -1


@kernel
def redraw_illegal(
    rng: np.ndarray, holds: np.ndarray, odds: np.ndarray, illegal: np.ndarray, actions: np.ndarray
) -> None:
    """Draw each illegal action again from the legal ones, which so keep their relative odds."""
    for env in range(len(actions)):
        total, count = 0.0, 0
        for action in range(len(odds)):
            if not illegal[env, action]:
                total, count = total + odds[action], count + 1
        if not count:
            raise ValueError("the action mask allows no action, and the episode has not ended")
        if actions[env] >= 0 and illegal[env, actions[env]]:
            left = uniform(rng) * (total if total else count)
            for action in range(len(odds)):
                if left >= 0 and not illegal[env, action] and (odds[action] or not total):
                    actions[env] = holds[HELD_ACTION, env] = action
                    left -= odds[action] if total else 1.0
