"""Random numbers (SplitMix64) whose whole state is one array element."""

import numpy as np

from dqnlab_envs.jit import inner

_INCREMENT = 0x9E3779B97F4A7C15


@inner(inline="always")
def uniform_ahead(state: np.uint64, draws: int) -> float:
    """What `uniform` would give after so many other draws. Loops over this vectorise."""
    bits = state + np.uint64(draws + 1) * np.uint64(_INCREMENT)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner(inline="always")
def skip(rng: np.ndarray, draws: int) -> None:
    rng[0] += np.uint64(draws) * np.uint64(_INCREMENT)


@inner
def uniform(rng: np.ndarray) -> float:
    drawn = uniform_ahead(rng[0], 0)
    skip(rng, 1)
    return drawn
