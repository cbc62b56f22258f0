"""Random numbers (SplitMix64) whose whole state is one array element, and exploration."""

import numpy as np

from dqnlab_envs.jit import inner, kernel

HELD_ACTION, HELD_FOR, HOLD_ROWS = range(3)


@inner
def uniform(stream: np.ndarray) -> float:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def explore(
    stream: np.ndarray, holds: np.ndarray, cumulative: np.ndarray, epsilon: float, longest: int, actions: np.ndarray
) -> None:
    """Give each environment a random action, or -1 for a greedy one."""
    for env in range(len(actions)):
        if holds[HELD_FOR, env] == 0 and uniform(stream) < epsilon:
            chance, action = uniform(stream), 0
            while action < len(cumulative) - 1 and cumulative[action] <= chance:
                action += 1
            holds[HELD_ACTION, env] = action
            holds[HELD_FOR, env] = min(longest, int(1 / (1 - uniform(stream))))  # P(n or more) = 1/n
        random = holds[HELD_FOR, env] > 0
        holds[HELD_FOR, env] -= random
        actions[env] = holds[HELD_ACTION, env] if random else -1
