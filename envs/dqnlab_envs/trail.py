"""An agent's memory of its own trail: when it last passed each tile, and how often it has stood there.

The memory holds no wall. It is written and read only at places that the agent can see from where it stands.
Lengths are in strides, so that they mean the same in a fine maze. Saved agents depend on every number here.
"""

import math

import numpy as np

from dqnlab_envs.geometry import free_fraction
from dqnlab_envs.jit import inner
from dqnlab_envs.rules import Rules, tile_at

# A trail is a clock, and then for each tile the time of the last pass (0 for never) and the count of visits.
_CLOCK, _PASSED, _VISITS = range(3)
NEW = 1.0  # the staleness of a place that was never passed
_STALEST = 0.8  # of one that was
RAY_STRIDES = 25
_AHEAD, _NEAR, _FAR = 3, 4, 12  # how far the trail is read: along an axis, and twice along a ray
_AXES = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0))
_SLACK = 1e-7  # a place on the edge of free space is free
PER_AXIS, PER_RAY = 4, 3  # features


def trail_size(rules: Rules) -> int:
    return 1 + 2 * rules.tiles_per_side**2


def visited_places(rules: Rules, trail: np.ndarray) -> np.ndarray:
    """The centres of the tiles on which the agent has stood."""
    rows, columns = np.divmod(np.flatnonzero(trail[_VISITS::2]), rules.tiles_per_side)
    return (np.stack([columns, rows], axis=1) + 0.5) * rules.stride + (rules.tile_x, rules.tile_y)


@inner
def _slot(rules: Rules, x: float, y: float) -> int:
    return 2 * tile_at(rules, x, y)


@inner
def _staleness(trail: np.ndarray, passed: float) -> float:
    """Logarithmic, because a wrong turn between two old branches costs about the difference in their ages."""
    return min(_STALEST, 0.1 * math.log(1 + trail[_CLOCK] - passed)) if passed else NEW


@inner
def lay(rules: Rules, trail: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """Note a visit here, and a pass at each place in sight within about two strides.

    One walk thus covers a passage's whole width. Returns the staleness that the stalest of those places had,
    and the number of visits here.
    """
    trail[_CLOCK] += 1
    oldest = trail[_CLOCK]
    for i in range(-2, 3):
        for j in range(-2, 3):
            dx, dy = i * rules.stride, j * rules.stride
            if abs(i * j) < 4 and free_fraction(rules.space, x, y, dx, dy) == 1:
                slot = _slot(rules, x + dx, y + dy) + _PASSED
                oldest = min(oldest, trail[slot])
                trail[slot] = trail[_CLOCK]
    here = _slot(rules, x, y) + _VISITS
    trail[here] += 1
    return _staleness(trail, oldest), trail[here]


@inner
def sense(rules: Rules, trail: np.ndarray, x: float, y: float, rays: np.ndarray, out: np.ndarray) -> None:
    """Write the visits here, and then the features of each axis and of each ray. All lie between -1 and 1."""
    visits = trail[_slot(rules, x, y) + _VISITS]
    out[0] = min(1.0, math.log(max(visits, 1.0)) / 3)
    at = 1
    for unit_x, unit_y in _AXES:
        dx, dy = rules.stride * unit_x, rules.stride * unit_y
        room = int(_AHEAD * free_fraction(rules.space, x, y, _AHEAD * dx, _AHEAD * dy) + _SLACK)
        if room:
            next_visits = trail[_slot(rules, x + dx, y + dy) + _VISITS]
            out[at], out[at + 1] = 0, (next_visits - visits) / (abs(next_visits - visits) + 2)
            out[at + 2] = next_visits == 0
            out[at + 3] = _staleness(trail, trail[_slot(rules, x + room * dx, y + room * dy) + _PASSED])
        else:
            out[at], out[at + 1], out[at + 2], out[at + 3] = 1, 0, 0, 0
        at += PER_AXIS
    for ray in range(len(rays)):
        dx, dy = rules.stride * rays[ray, 0], rules.stride * rays[ray, 1]
        length = RAY_STRIDES * free_fraction(rules.space, x, y, RAY_STRIDES * dx, RAY_STRIDES * dy)
        oldest = oldest_near = trail[_CLOCK]
        for strides in range(1, min(int(length + _SLACK), _FAR) + 1):
            oldest = min(oldest, trail[_slot(rules, x + strides * dx, y + strides * dy) + _PASSED])
            if strides <= _NEAR:
                oldest_near = oldest
        out[at] = 2 * length / (length + _NEAR) - 0.8  # near walls matter most
        out[at + 1], out[at + 2] = _staleness(trail, oldest_near), _staleness(trail, oldest)
        at += PER_RAY
