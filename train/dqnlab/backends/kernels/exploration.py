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
