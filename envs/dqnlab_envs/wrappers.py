"""Discrete actions for the continuous maze."""

from typing import Any

import gymnasium as gym

from dqnlab_envs.env import ContinuousMaze
from dqnlab_envs.maze import MazeError

# Right, up, left, down, then the diagonals; the maze shortens each to one stride.
PUSHES = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0))


def direction_space(directions: int) -> gym.spaces.Discrete:
    if directions not in (4, 8):
        raise MazeError(f"directions must be 4 or 8, not {directions!r}")
    return gym.spaces.Discrete(directions)


class DiscreteActions(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """0 right, 1 up, 2 left, 3 down; with 8 directions, 4 to 7 go anticlockwise from up-right."""

    def __init__(self, env: gym.Env, directions: int = 4) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, directions=directions)
        gym.ActionWrapper.__init__(self, env)
        self.action_space = direction_space(directions)
        self._pushes = dict(enumerate(PUSHES[:directions]))

    def action(self, action: Any) -> tuple[float, float]:
        try:
            return self._pushes[action if type(action) is int else action.item()]
        except (KeyError, AttributeError, ValueError):
            raise MazeError(f"an action is a whole number below {len(self._pushes)}, not {action!r}") from None


def discrete_maze(directions: int = 4, **options: Any) -> DiscreteActions:
    return DiscreteActions(ContinuousMaze(**options), directions)


discrete_maze.metadata = ContinuousMaze.metadata  # type: ignore[attr-defined]  # gym.make reads it
