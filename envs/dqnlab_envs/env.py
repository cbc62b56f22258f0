"""The continuous maze as a Gymnasium environment."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from dqnlab_envs.dynamics import (
    FIRST_RAY,
    GOAL_X,
    GOAL_Y,
    MOVES,
    OBSERVATIONS,
    REWARDS,
    STATE_SIZE,
    X,
    Y,
    begin_trail,
    observe,
    step,
)
from dqnlab_envs.files import MazeSource, load_maze
from dqnlab_envs.generators import SEED_RANGES, corridor_maze
from dqnlab_envs.geometry import Point
from dqnlab_envs.jit import Kernel, entry
from dqnlab_envs.maze import Maze, MazeError
from dqnlab_envs.observations import layout, mirror
from dqnlab_envs.shortest import shortest_path_length
from dqnlab_envs.trail import RAY_STRIDES, trail_size, visited_places
from dqnlab_envs.varied import KINDS, varied_maze

if TYPE_CHECKING:
    from dqnlab_envs.drawing import Painter, Window

_MOST_RAYS = 360
_PLACEMENT_TRIES = 1000
_TRAIL_STEP_LIMIT = 5000
_NO_POINTS = np.zeros((0, 2))
_UNIT_SQUARE = 0.0, 0.0, 1.0, 1.0


class ContinuousMaze(gym.Env[Any, Any]):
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
        maze_kind: str = "corridor",
        random_start: bool = False,
        random_goal: bool = False,
        step_limit: int | None = None,
        draw_rays: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.reward_kind: int = _index("reward", reward, REWARDS)
        self.observation_kind: int = _index("observation", observation, OBSERVATIONS)
        _index("new_mazes", new_mazes, (None, *SEED_RANGES))
        _index("maze_kind", maze_kind, KINDS)
        _index("render_mode", render_mode, (None, *self.metadata["render_modes"]))
        if new_mazes and maze is not None:
            raise MazeError("give either a maze or new_mazes, not both")
        if not isinstance(rays, int | np.integer) or not 1 <= rays <= _MOST_RAYS:
            raise MazeError(f"rays must be from 1 to {_MOST_RAYS}, not {rays!r}")
        if step_limit is not None and (not isinstance(step_limit, int | np.integer) or step_limit < 1):
            raise MazeError(f"step_limit must be 1 or more, not {step_limit!r}")
        self.maze: Maze = load_maze(0 if maze is None else maze)
        self.observation, self.rays, self.maze_kind = observation, int(rays), maze_kind
        self.keeps_trail = observation == "trail" or reward == "exploring"
        self.new_mazes, self.random_start, self.random_goal = new_mazes, random_start, random_goal
        self.ends_at_goal = reward != "course"
        self.render_mode, self.draw_rays = render_mode, draw_rays
        self.vectors, self.observation_space = layout(observation, rays, self.maze.rules.tiles_per_side)
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self._observation_size = sum(self.observation_space.shape or ())
        self._trail = STATE_SIZE if self.keeps_trail else None
        self._fixed_limit = step_limit
        self._painter: Painter | None = None
        self._window: Window | None = None
        self._no_features = np.zeros(0, np.float32)
        self._begin(self.maze.start, self.maze.goal)

    @property
    def varies(self) -> bool:
        """Whether one episode can begin differently from the next."""
        return bool(self.new_mazes or self.random_start or self.random_goal)

    @property
    def position(self) -> Point:
        return self.state.item(X), self.state.item(Y)

    @property
    def goals(self) -> tuple[Point, ...]:
        """The points of which this episode must reach one."""
        return self.maze.goals if self.goal == self.maze.goal else (self.goal,)

    def shortest_path_length(self) -> int | None:
        """The fewest four-direction steps from this episode's start to a goal."""
        return shortest_path_length(self.maze, self.start, self.goal)

    def fingerprint(self) -> bytes | None:
        """All that decides the rest of this episode, so that a greedy agent that meets it twice will loop for ever.

        None where the state cannot repeat.
        """
        return None if self.keeps_trail else self.state.tobytes()

    def symmetry(self, actions: int) -> dict[str, list[int]] | None:
        """How observations and the first `actions` discrete actions change when up and down are swapped.

        Feature i of the image is `signs[i]` × feature `features[i]`. None if the observation has no such image.
        """
        return mirror(self.observation, self.rays, actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options` may give a `maze` from now on, and a `start` or `goal` for this episode."""
        super().reset(seed=seed)
        options = options or {}
        if unknown := options.keys() - {"maze", "start", "goal"}:
            raise MazeError(f"unknown reset option {min(unknown)!r}; there are maze, start and goal")
        if "maze" in options:
            maze = load_maze(options["maze"])
            if self.observation == "tiles" and maze.rules.tiles_per_side != self.maze.rules.tiles_per_side:
                raise MazeError("this maze has another stride, and so other tiles: make a new environment for it")
            self.maze = maze
        elif self.new_mazes:
            seeds = SEED_RANGES[self.new_mazes]
            number = self.np_random.integers(len(seeds)) if seed is None else seed % len(seeds)
            self.maze = varied_maze(self.maze_kind, seeds[number])
        start, goal = self._draw_ends()
        if options.keys() - {"maze"}:
            start, goal = self.maze.checked_ends(options.get("start", start), options.get("goal", goal))
        self._begin(start, goal)
        if self.render_mode == "human":
            self.render()
        return self.observation_at(self.state), {}

    def _draw_ends(self) -> tuple[Point, Point]:
        maze = self.maze
        if not (self.random_start or self.random_goal):
            return maze.start, maze.goal
        for _ in range(_PLACEMENT_TRIES):
            start = maze.random_point(self.np_random) if self.random_start else maze.start
            goal = maze.random_point(self.np_random) if self.random_goal else maze.goal
            nearest = min(math.dist(start, each) for each in ((goal,) if self.random_goal else maze.goals))
            if nearest > maze.goal_radius and maze.connects(start, goal):
                return start, goal
        raise MazeError("the maze has no room for a random start or goal")

    def _begin(self, start: Point, goal: Point) -> None:
        self.start, self.goal = start, goal
        size = STATE_SIZE if self.observation == "sensors" else MOVES
        self.state = np.zeros(STATE_SIZE + trail_size(self.maze.rules) if self.keeps_trail else size)
        self.state[X], self.state[Y] = start
        self.state[GOAL_X], self.state[GOAL_Y] = goal
        self.steps = 0
        self.step_limit = self._fixed_limit or self.maze.step_limit
        if self.keeps_trail:
            begin_trail(self.maze.rules, self.state)
            self.step_limit = self._fixed_limit or max(_TRAIL_STEP_LIMIT, 4 * self.maze.step_limit)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            push_x, push_y = action.tolist() if isinstance(action, np.ndarray) else action
            usable = math.isfinite(push_x + push_y)
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise MazeError(f"an action is two finite numbers, not {action!r}")
        size = self._observation_size
        features = np.empty(size, np.float32) if size else self._no_features
        trail, vectors = self._trail, self.vectors
        reward, arrived, tile = _kernels(trail, vectors is None)[0](
            self.maze.rules,
            self.state,
            trail,
            push_x,
            push_y,
            self.reward_kind,
            self.observation_kind,
            vectors,
            features,
        )
        self.steps += 1
        terminated = arrived and self.ends_at_goal
        truncated = self.steps >= self.step_limit and not terminated
        if self.render_mode == "human":
            self.render()
        return features if size else tile, reward, terminated, truncated, {"is_success": arrived}

    def observation_at(self, state: np.ndarray) -> Any:
        features = np.empty(self._observation_size, np.float32)
        tile = self._observe(state, self.observation_kind, features)
        return features if self._observation_size else tile

    def _observe(self, state: np.ndarray, kind: int, out: np.ndarray) -> int:
        compiled = _kernels(self._trail, self.vectors is None)[1]
        return compiled(self.maze.rules, state, self._trail, kind, self.vectors, out)

    def render(self) -> Any:
        from dqnlab_envs.drawing import Painter, Window

        if self.render_mode is None:
            gym.logger.warn("render() needs a render_mode, such as gym.make(..., render_mode='rgb_array')")
            return None
        ray_ends = self._ray_ends() if self.draw_rays else _NO_POINTS
        trail = visited_places(self.maze.rules, self.state[STATE_SIZE:]) if self.keeps_trail else _NO_POINTS
        if not self._painter or self._painter.maze is not self.maze:
            # Frames keep one size from episode to episode, as a video needs.
            bounds = _UNIT_SQUARE if self.new_mazes else self.maze.bounds
            self._painter = Painter(self.maze, bounds)
        frame = self._painter.draw(self.position, self.goals, ray_ends, trail)
        if self.render_mode == "rgb_array":
            return frame
        self._window = self._window or Window("dqnlab maze", self.metadata["render_fps"])
        self._window.show(frame)
        return None

    def _ray_ends(self) -> np.ndarray:
        if self.observation not in ("sensors", "trail"):
            return _NO_POINTS
        sensed = np.zeros(FIRST_RAY + self.rays, np.float32)
        self._observe(self.state, OBSERVATIONS.index("sensors"), sensed)
        reach = RAY_STRIDES * self.maze.stride if self.observation == "trail" else math.inf
        return self.position + self.vectors * sensed[FIRST_RAY:, None].clip(max=reach)

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None


def _index(name: str, value: Any, choices: tuple[Any, ...]) -> int:
    if value not in choices:
        raise MazeError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
    return choices.index(value)


@cache
def _kernels(trail: int | None, has_no_vectors: bool) -> tuple[Kernel, Kernel]:
    # Kept off the instances, which can then be pickled and copied.
    agent = corridor_maze(0).rules, np.zeros(STATE_SIZE), trail
    sensing = 0, None if has_no_vectors else np.zeros((1, 2)), np.zeros(1, np.float32)
    return entry(step, *agent, 0.0, 0.0, 0, *sensing), entry(observe, *agent, *sensing)
