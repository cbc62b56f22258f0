"""What an agent makes of a maze: its values and actions on a grid, its path, and where it went."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch

from dqnlab import checkpoint
from dqnlab.agent.dqn import DQN
from dqnlab.episodes import greedy, play
from dqnlab.seeds import FIRST_TEST_SEED
from dqnlab.session import Session
from dqnlab.task import maze_of
from dqnlab_envs import dynamics
from dqnlab_envs.dynamics import STRIDE
from dqnlab_envs.geometry import is_free

_SIDE = round(1 / STRIDE) + 1


class MazeMap(NamedTuple):
    """[row, column] is the place `corner` + STRIDE × (column, row), where an agent's steps fall."""

    corner: np.ndarray
    values: np.ndarray  # nan in walls
    actions: np.ndarray
    path: np.ndarray
    arrived: bool


def survey(model: DQN, env: gym.Env) -> MazeMap:
    maze, path = maze_of(env), []
    assert maze

    def note() -> bool:
        path.append(maze.position)
        return False

    arrived = bool(play(greedy(model), env, FIRST_TEST_SEED, note).success)
    corner, state, cells, observations = np.mod(maze.start, STRIDE), maze.state.copy(), [], []
    state[dynamics.MOVES :] = 0
    for row, y in enumerate((corner[1] + STRIDE * np.arange(_SIDE)).tolist()):
        for column, x in enumerate((corner[0] + STRIDE * np.arange(_SIDE)).tolist()):
            if is_free(maze.maze.space, x, y):
                state[dynamics.X], state[dynamics.Y] = x, y
                cells.append(row * _SIDE + column)
                observations.append(maze.observation_at(state))
    with torch.no_grad():
        q = model.q_net(torch.from_numpy(np.array(observations))).numpy()
    values, actions = np.full((_SIDE, _SIDE), np.nan, np.float32), np.zeros((_SIDE, _SIDE), np.int8)
    values.flat[cells], actions.flat[cells] = q.max(axis=1), q.argmax(axis=1)
    return MazeMap(corner, values, actions, np.array(path), arrived)


class Exploration:
    """The part of a maze run's story that its zip cannot tell."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.frames: list[tuple[int, MazeMap]] = []

    def note(self) -> None:
        session = self._session
        if session.settings.value_gif:
            self.frames.append((session.steps, survey(session.actor(session.latest().weights), session.eval_env)))

    def save(self, path: Path) -> None:
        if self._session.task.is_maze:
            visits = sum((env.visits for env in self._session.envs), Counter[tuple[float, float]]())
            rows = np.array([(*place, count) for place, count in visits.items()]).reshape(-1, 3)
            checkpoint.write(path, {"visits": rows, "frames": self.frames})
