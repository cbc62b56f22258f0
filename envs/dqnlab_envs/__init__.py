"""Continuous mazes for Gymnasium. Importing this package registers them."""

from gymnasium import register

from dqnlab_envs.env import ContinuousMaze
from dqnlab_envs.files import load_maze
from dqnlab_envs.generators import corridor_maze, perfect_maze
from dqnlab_envs.maze import Maze, MazeError
from dqnlab_envs.shortest import shortest_path_length
from dqnlab_envs.varied import varied_maze
from dqnlab_envs.wrappers import DiscreteActions

__all__ = [
    "ContinuousMaze",
    "DiscreteActions",
    "Maze",
    "MazeError",
    "corridor_maze",
    "load_maze",
    "perfect_maze",
    "shortest_path_length",
    "varied_maze",
]

register(
    "ContinuousMaze-v0",
    entry_point="dqnlab_envs.env:ContinuousMaze",
    vector_entry_point="dqnlab_envs.vector:continuous_mazes",
)
register(
    "DiscreteMaze-v0",
    entry_point="dqnlab_envs.wrappers:discrete_maze",
    vector_entry_point="dqnlab_envs.vector:discrete_mazes",
)
