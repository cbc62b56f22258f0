"""The continuous maze as a Gymnasium environment."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from dqnlab_envs.dynamics import (
    FIRST_RAY,
    GOAL_RADIUS,
    GOAL_X,
    GOAL_Y,
    MOVES,
    OBSERVATIONS,
    REWARDS,
    STATE_SIZE,
    X,
    Y,
    move,
    observe,
)
from dqnlab_envs.files import MazeSource, load_maze
from dqnlab_envs.generators import SEED_RANGES, corridor_maze
from dqnlab_envs.jit import Kernel, entry
from dqnlab_envs.maze import Maze, MazeError
from dqnlab_envs.observations import layout, mirror

if TYPE_CHECKING:
    from dqnlab_envs.drawing import Window

_MOST_RAYS = 360
_PLACEMENT_TRIES = 1000


class ContinuousMaze(gym.Env[np.ndarray, Any]):
    """Steer a point to a goal in the unit square. docs/maze.md describes the options."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        maze: MazeSource | None = None,
        *,
        reward: str = "shaped",
        observation: str = "position",
        rays: int = 16,
        new_mazes: str | None = None,
        random_start: bool = False,
        random_goal: bool = False,
        step_limit: int | None = None,
        draw_rays: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.reward_kind: int = _index("reward", reward, REWARDS)
        self.observation_kind: int = _index("observation", observation, OBSERVATIONS)
        _index("new_mazes", new_mazes, (None, *SEED_RANGES))
        _index("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        if new_mazes and maze is not None:
            raise MazeError("give either a maze or new_mazes, not both")
        if not isinstance(rays, int | np.integer) or not 1 <= rays <= _MOST_RAYS:
            raise MazeError(f"rays must be from 1 to {_MOST_RAYS}, not {rays!r}")
        if step_limit is not None and (not isinstance(step_limit, int | np.integer) or step_limit < 1):
            raise MazeError(f"step_limit must be 1 or more, not {step_limit!r}")
        self.maze: Maze = load_maze(0 if maze is None else maze)
        self.observation = observation
        self.new_mazes, self.random_start, self.random_goal = new_mazes, random_start, random_goal
        self.ends_at_goal = reward != "course"
        self.render_mode, self.draw_rays = render_mode, draw_rays
        self.vectors, self.observation_space = layout(observation, rays)
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self._observation_size = len(self.observation_space.low)
        self._fixed_limit = step_limit
        self._window: Window | None = None
        self._begin(self.maze.start, self.maze.goal)

    @property
    def varies(self) -> bool:
        """Whether one episode can begin differently from the next."""
        return bool(self.new_mazes or self.random_start or self.random_goal)

    @property
    def position(self) -> tuple[float, float]:
        return self.state.item(X), self.state.item(Y)

    def fingerprint(self) -> bytes | None:
        """All that decides the rest of this episode, so that a greedy agent that meets it twice will loop for ever.

        None where the state cannot repeat.
        """
        return self.state.tobytes()

    def symmetry(self, actions: int) -> dict[str, list[int]] | None:
        """How observations and the first `actions` discrete actions change when up and down are swapped.

        Feature i of the image is `signs[i]` × feature `features[i]`. None if the observation has no such image.
        """
        return mirror(self.observation, len(self.vectors), actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may give a `maze` from now on, and a `start` or `goal` for this episode."""
        super().reset(seed=seed)
        options = options or {}
        if unknown := options.keys() - {"maze", "start", "goal"}:
            raise MazeError(f"unknown reset option {min(unknown)!r}; there are maze, start and goal")
        if "maze" in options:
            self.maze = load_maze(options["maze"])
        elif self.new_mazes:
            seeds = SEED_RANGES[self.new_mazes]
            self.maze = corridor_maze(seeds[self.np_random.integers(len(seeds)) if seed is None else seed % len(seeds)])
        start, goal = self._draw_ends()
        if options.keys() - {"maze"}:
            checked = Maze(options.get("start", start), options.get("goal", goal), self.maze.free)
            start, goal = checked.start, checked.goal
        self._begin(start, goal)
        if self.render_mode == "human":
            self.render()
        return self.observation_at(self.state), {}

    def _draw_ends(self) -> tuple[tuple[float, float], tuple[float, float]]:
        maze = self.maze
        if not (self.random_start or self.random_goal):
            return maze.start, maze.goal
        for _ in range(_PLACEMENT_TRIES):
            start = maze.random_point(self.np_random) if self.random_start else maze.start
            goal = maze.random_point(self.np_random) if self.random_goal else maze.goal
            if math.dist(start, goal) > GOAL_RADIUS and maze.connects(start, goal):
                return start, goal
        raise MazeError("the maze has no room for a random start or goal")

    def _begin(self, start: tuple[float, float], goal: tuple[float, float]) -> None:
        self.start, self.goal = start, goal
        self.state = np.zeros(STATE_SIZE if self.observation == "sensors" else MOVES)
        self.state[X], self.state[Y] = start
        self.state[GOAL_X], self.state[GOAL_Y] = goal
        self.steps = 0
        self.step_limit = self._fixed_limit or self.maze.step_limit

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        try:
            push_x, push_y = action.tolist() if isinstance(action, np.ndarray) else action
            usable = math.isfinite(push_x + push_y)
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise MazeError(f"an action is two finite numbers, not {action!r}")
        reward, arrived = _kernels()[0](self.maze.space, self.state, push_x, push_y, self.reward_kind)
        self.steps += 1
        terminated = arrived and self.ends_at_goal
        truncated = self.steps >= self.step_limit and not terminated
        if self.render_mode == "human":
            self.render()
        return self.observation_at(self.state), reward, terminated, truncated, {"is_success": arrived}

    def observation_at(self, state: np.ndarray) -> np.ndarray:
        observation = np.empty(self._observation_size, np.float32)
        _kernels()[1](self.maze.space, state, self.observation_kind, self.vectors, observation)
        return observation

    def render(self) -> Any:
        from dqnlab_envs.drawing import Window, draw

        if self.render_mode is None:
            gym.logger.warn("render() needs a render_mode, such as gym.make(..., render_mode='rgb_array')")
            return None
        ray_ends = np.zeros((0, 2))
        if self.observation == "sensors" and self.draw_rays:
            ray_ends = self.position + self.vectors * self.observation_at(self.state)[FIRST_RAY:, None]
        frame = draw(self.maze, self.position, self.goal, ray_ends)
        if self.render_mode == "rgb_array":
            return frame
        self._window = self._window or Window("dqnlab maze", self.metadata["render_fps"])
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None


def _index(name: str, value: Any, choices: tuple[Any, ...]) -> int:
    if value not in choices:
        raise MazeError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
    return choices.index(value)


@cache
def _kernels() -> tuple[Kernel, Kernel]:
    # Kept off the instances, which can then be pickled and copied.
    space, state = corridor_maze(0).space, np.zeros(STATE_SIZE)
    return (
        entry(move, space, state, 0.0, 0.0, 0),
        entry(observe, space, state, 0, np.zeros((1, 2)), np.zeros(1, np.float32)),
    )
