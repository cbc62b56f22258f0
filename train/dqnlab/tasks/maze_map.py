"""What an agent makes of a maze: its values and actions on the lattice of its steps, and its path."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from dqnlab.agent.dqn import DQN
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab_envs import dynamics
from dqnlab_envs.geometry import is_free

if TYPE_CHECKING:
    from dqnlab.tasks.maze import Maze


class MazeMap(NamedTuple):
    """[row, column] is the place `corner` + stride × (column, row), where an agent's steps fall."""

    corner: np.ndarray
    values: np.ndarray  # nan in walls
    actions: np.ndarray
    path: np.ndarray
    arrived: bool


def survey(model: DQN, task: "Maze") -> MazeMap:
    maze, path = task.maze, list[tuple[float, float]]()
    episode = task.play(task.greedy_policy(model), FIRST_TEST_SEED, lambda: path.append(maze.position), skip_loops=True)
    stride = maze.maze.stride
    side, corner, state = round(1 / stride) + 1, np.mod(maze.start, stride), maze.state.copy()
    state[dynamics.MOVES :] = 0
    cells, observations = [], []
    for row, y in enumerate((corner[1] + stride * np.arange(side)).tolist()):
        for column, x in enumerate((corner[0] + stride * np.arange(side)).tolist()):
            if is_free(maze.maze.space, x, y):
                state[dynamics.X], state[dynamics.Y] = x, y
                cells.append(row * side + column)
                observations.append(maze.observation_at(state))
    q = _values(model, np.array(observations))
    values, actions = np.full((side, side), np.nan, np.float32), np.zeros((side, side), np.int8)
    values.flat[cells], actions.flat[cells] = q.max(axis=1), q.argmax(axis=1)
    return MazeMap(corner, values, actions, np.array(path), bool(episode.success))


@torch.no_grad()
def _values(model: DQN, observations: np.ndarray) -> np.ndarray:
    if observations.ndim > 1:
        return model.q_net(torch.from_numpy(observations)).numpy()
    layers: Any = model.q_net.q_net  # a look-up, where SB3 would make a one-hot row of every tile
    return layers[1:](layers[0].weight.T[observations] + layers[0].bias).numpy()
