"""The maze's rules, compiled once for the single and the vector environment."""

import math

import numpy as np

from dqnlab_envs.geometry import FreeSpace, free_fraction, is_free
from dqnlab_envs.jit import kernel

STRIDE = 0.02
GOAL_RADIUS = 0.03
RAY_RANGE = 0.5
SHAPING = 0.2
STEP_COST = 0.4  # the shaping's maximum, so that lingering never pays
BUMP_COST = 0.005
REWARDS = ("shaped", "course", "sparse")
OBSERVATIONS = ("position", "fourier", "sensors")
_SHAPED, _COURSE, _SPARSE = range(3)
_POSITION, _FOURIER, _SENSORS = range(3)

# The columns of an agent's state. One with sensors also keeps its last moves, newest first:
# a push's x and y, and 1 if it was blocked.
X, Y, GOAL_X, GOAL_Y, MOVES = range(5)
KEPT_MOVES = 3
STATE_SIZE = MOVES + 3 * KEPT_MOVES
FIRST_RAY = 2 + 3 * KEPT_MOVES  # in a sensor observation


@kernel
def move(space: FreeSpace, state: np.ndarray, push_x: float, push_y: float, reward: int) -> tuple[float, bool]:
    """Apply one action to `state`. Returns the reward, and whether the agent is at the goal."""
    length = math.sqrt(push_x * push_x + push_y * push_y)
    if length > 1:
        push_x, push_y = push_x / length, push_y / length
    blocked = free_fraction(space, state[X], state[Y], STRIDE * push_x, STRIDE * push_y) < 1
    if not blocked:
        # Rounding makes a place the same number by whichever route it is reached.
        state[X] = np.rint((state[X] + STRIDE * push_x) * 1e12) / 1e12 + 0.0
        state[Y] = np.rint((state[Y] + STRIDE * push_y) * 1e12) / 1e12 + 0.0
    if len(state) > MOVES:
        for column in range(STATE_SIZE - 1, MOVES + 2, -1):
            state[column] = state[column - 3]
        state[MOVES], state[MOVES + 1], state[MOVES + 2] = push_x, push_y, blocked
    to_x, to_y = state[GOAL_X] - state[X], state[GOAL_Y] - state[Y]
    distance = math.sqrt(to_x * to_x + to_y * to_y)
    arrived = distance < GOAL_RADIUS
    if reward == _SPARSE:
        return 1.0 if arrived else 0.0, arrived
    nearness = math.sqrt(2.0) - distance
    shaped = SHAPING * nearness * nearness - (BUMP_COST if blocked else 0.0)
    return shaped if reward == _COURSE else shaped - STEP_COST, arrived


@kernel
def observe(space: FreeSpace, state: np.ndarray, kind: int, vectors: np.ndarray, out: np.ndarray) -> None:
    """Write an observation. `vectors` are the Fourier frequencies, or the rays' directions."""
    x, y = state[X], state[Y]
    if kind == _SENSORS:
        out[0], out[1] = state[GOAL_X] - x, state[GOAL_Y] - y
        for i in range(3 * KEPT_MOVES):
            out[2 + i] = state[MOVES + i]
        for i in range(len(vectors)):
            out[FIRST_RAY + i] = RAY_RANGE * free_fraction(
                space, x, y, RAY_RANGE * vectors[i, 0], RAY_RANGE * vectors[i, 1]
            )
    elif kind == _FOURIER:
        out[0], out[1] = 2 * x - 1, 2 * y - 1
        for i in range(len(vectors)):
            phase = vectors[i, 0] * x + vectors[i, 1] * y
            out[2 + 2 * i], out[3 + 2 * i] = math.sin(phase), math.cos(phase)
    else:
        out[0], out[1] = x, y


@kernel
def count_footholds(space: FreeSpace, x: float, y: float) -> int:
    """The free points that lie a whole number of strides from (x, y) along each axis."""
    count = 0
    for i in range(int(1 / STRIDE) + 1):
        for j in range(int(1 / STRIDE) + 1):
            count += is_free(space, x % STRIDE + i * STRIDE, y % STRIDE + j * STRIDE)
    return count
