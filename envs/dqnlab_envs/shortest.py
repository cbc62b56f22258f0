"""The shortest four-direction path: a yardstick for reports, never an input to learning."""

from dqnlab_envs.geometry import Point
from dqnlab_envs.lattice import fewest_steps
from dqnlab_envs.maze import Maze
from dqnlab_envs.rules import make_rules


def shortest_path_length(maze: Maze, start: Point | None = None, goal: Point | None = None) -> int | None:
    """The fewest steps to a goal, or None if whole strides lead to none. `maze.goal` stands for all its goals."""
    start, goal = maze.start if start is None else start, maze.goal if goal is None else goal
    rules = make_rules(maze.space, maze.rules.goals, maze.stride, maze.goal_radius, start)
    return fewest_steps(rules, start, goal)
