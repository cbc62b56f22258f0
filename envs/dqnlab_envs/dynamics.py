"""The maze's rules, written once for the single and the vector environment.

`trail` is the column of a state at which its trail begins. Where it or `vectors` is None, numba leaves their code out.
"""

import math

import numpy as np

from dqnlab_envs.geometry import free_fraction, is_clear
from dqnlab_envs.jit import inner, kernel
from dqnlab_envs.rules import Rules, tile_at
from dqnlab_envs.trail import NEW, lay, sense

STRIDE = 0.02  # these two hold unless a maze brings its own
GOAL_RADIUS = 0.03
RAY_RANGE = 0.5
SHAPING = 0.2
STEP_COST = 0.4  # the shaping's maximum, so that lingering never pays
BUMP_COST = 0.005
REWARDS = ("shaped", "course", "sparse", "exploring")
OBSERVATIONS = ("position", "fourier", "sensors", "tiles", "trail")
_SHAPED, _COURSE, _SPARSE, _EXPLORING = range(4)
_POSITION, _FOURIER, _SENSORS, _TILES, _TRAIL = range(5)

# The columns of an agent's state. One with sensors also keeps its last moves, newest first:
# a push's x and y, and 1 if it was blocked. One that keeps a trail has it after those.
X, Y, GOAL_X, GOAL_Y, MOVES = range(5)
KEPT_MOVES = 3
STATE_SIZE = MOVES + 3 * KEPT_MOVES
FIRST_RAY = 2 + 3 * KEPT_MOVES  # in a sensor observation
FIRST_TRAIL = FIRST_RAY + 3  # in a trail observation, after the goal's direction and nearness


@inner(forceinline=True)  # a call would copy every field of `rules`
def _find_goal(rules: Rules, state: np.ndarray) -> tuple[float, float, float, bool]:
    """The offset and distance to the nearest goal, and whether the agent is at any.

    A state that holds the maze's first goal stands for all its goals.
    """
    goals, x, y = rules.goals, state[X], state[Y]
    has_all = state[GOAL_X] == goals[0, 0] and state[GOAL_Y] == goals[0, 1]
    nearest_x, nearest_y, nearest, arrived = 0.0, 0.0, np.inf, False
    for i in range(len(goals) if has_all else 1):
        to_x, to_y = (goals[i, 0] - x, goals[i, 1] - y) if has_all else (state[GOAL_X] - x, state[GOAL_Y] - y)
        distance = math.sqrt(to_x * to_x + to_y * to_y)
        if distance < nearest:
            nearest_x, nearest_y, nearest = to_x, to_y, distance
        if distance < rules.goal_radius and not arrived:
            arrived = is_clear(rules.space, x, y, to_x, to_y)
    return nearest_x, nearest_y, nearest, arrived


@inner
def _exploring_reward(staleness: float, visits: float, progress: float) -> float:
    """Any step on to new ground beats any other. The goal draws only there, or it would hold the agent in a trap."""
    if staleness == NEW:
        return 0.15 * (min(progress, 1.0) - 1)
    return 1.2 * staleness - 1.3 - 0.25 * math.log(visits)


@inner(forceinline=True)
def move(
    rules: Rules, state: np.ndarray, trail: int | None, push_x: float, push_y: float, reward: int
) -> tuple[float, bool]:
    """Apply one action to `state`. Returns the reward, and whether the agent is at a goal."""
    length = math.sqrt(push_x * push_x + push_y * push_y)
    if length > 1:
        push_x, push_y = push_x / length, push_y / length
    dx, dy = rules.stride * push_x, rules.stride * push_y
    blocked = free_fraction(rules.space, state[X], state[Y], dx, dy) < 1
    if not blocked:
        # Rounding makes a place the same number by whichever route it is reached.
        state[X] = np.rint((state[X] + dx) * 1e12) / 1e12 + 0.0
        state[Y] = np.rint((state[Y] + dy) * 1e12) / 1e12 + 0.0
    if len(state) > MOVES:
        for column in range(STATE_SIZE - 1, MOVES + 2, -1):
            state[column] = state[column - 3]
        state[MOVES], state[MOVES + 1], state[MOVES + 2] = push_x, push_y, blocked
    to_x, to_y, distance, arrived = _find_goal(rules, state)
    if trail is not None:
        staleness, visits = lay(rules, state[trail:], state[X], state[Y])
        if reward == _EXPLORING:
            progress = (math.hypot(to_x + dx, to_y + dy) - distance) / rules.stride
            return _exploring_reward(staleness, visits, progress), arrived
    if reward == _SPARSE:
        return 1.0 if arrived else 0.0, arrived
    nearness = math.sqrt(2.0) - distance
    shaped = SHAPING * nearness * nearness - (BUMP_COST if blocked else 0.0)
    return shaped if reward == _COURSE else shaped - STEP_COST, arrived


@kernel(forceinline=True)
def observe(
    rules: Rules, state: np.ndarray, trail: int | None, kind: int, vectors: np.ndarray | None, out: np.ndarray
) -> int:
    """Write an observation's features, or return its tile. `vectors` are Fourier frequencies or rays' directions."""
    x, y = state[X], state[Y]
    if kind == _TILES:
        return tile_at(rules, x, y)
    if vectors is None:
        out[0], out[1] = x, y
    elif kind == _FOURIER:
        out[0], out[1] = 2 * x - 1, 2 * y - 1
        for i in range(len(vectors)):
            phase = vectors[i, 0] * x + vectors[i, 1] * y
            out[2 + 2 * i], out[3 + 2 * i] = math.sin(phase), math.cos(phase)
    else:
        to_x, to_y, distance, _ = _find_goal(rules, state)
        out[0], out[1] = to_x, to_y
        for i in range(3 * KEPT_MOVES):
            out[2 + i] = state[MOVES + i]
        if trail is not None and kind == _TRAIL:
            out[FIRST_RAY], out[FIRST_RAY + 1] = to_x / (distance + rules.stride), to_y / (distance + rules.stride)
            out[FIRST_RAY + 2] = 4 * rules.stride / (distance + 4 * rules.stride)
            sense(rules, state[trail:], x, y, vectors, out[FIRST_TRAIL:])
            return 0
        for i in range(len(vectors)):
            out[FIRST_RAY + i] = RAY_RANGE * free_fraction(
                rules.space, x, y, RAY_RANGE * vectors[i, 0], RAY_RANGE * vectors[i, 1]
            )
    return 0


@kernel(forceinline=True)
def step(
    rules: Rules,
    state: np.ndarray,
    trail: int | None,
    push_x: float,
    push_y: float,
    reward_kind: int,
    observation_kind: int,
    vectors: np.ndarray | None,
    out: np.ndarray,
) -> tuple[float, bool, int]:
    """`move` and `observe` in one call, since a call costs more than either."""
    reward, arrived = move(rules, state, trail, push_x, push_y, reward_kind)
    return reward, arrived, observe(rules, state, trail, observation_kind, vectors, out)


@kernel
def begin_trail(rules: Rules, state: np.ndarray) -> None:
    lay(rules, state[STATE_SIZE:], state[X], state[Y])
