"""The shortest four-direction path: a yardstick for reports, never an input to learning."""

import math

import numpy as np

from dqnlab_envs.dynamics import GOAL_X, GOAL_Y, STATE_SIZE, STRIDE, X, Y, move
from dqnlab_envs.jit import entry
from dqnlab_envs.maze import Maze
from dqnlab_envs.wrappers import PUSHES

Point = tuple[float, float]


def shortest_path_length(maze: Maze, start: Point | None = None, goal: Point | None = None) -> int | None:
    """The fewest steps to the goal, or None if its passages are too fine for whole strides."""
    origin_x, origin_y = start or maze.start
    state = np.zeros(STATE_SIZE)
    state[GOAL_X], state[GOAL_Y] = goal or maze.goal
    step = entry(move, maze.space, state, 0.0, 0.0, 0)
    frontier, seen, steps = [(origin_x, origin_y)], {(0, 0)}, 0
    while frontier:
        steps += 1
        places, frontier = frontier, []
        for x, y in places:
            for push in PUSHES[:4]:
                state[X], state[Y] = x, y
                if step(maze.space, state, *push, 0)[1]:
                    return steps
                new_x, new_y = state.item(X), state.item(Y)
                cell = (math.floor((new_x - origin_x) / STRIDE + 0.5), math.floor((new_y - origin_y) / STRIDE + 0.5))
                if cell not in seen:
                    seen.add(cell)
                    frontier.append((new_x, new_y))
    return None
