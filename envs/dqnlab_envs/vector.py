"""Many copies of one maze, stepped in a single compiled call."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from dqnlab_envs.dynamics import move, observe
from dqnlab_envs.env import ContinuousMaze
from dqnlab_envs.geometry import FreeSpace
from dqnlab_envs.jit import kernel
from dqnlab_envs.maze import MazeError
from dqnlab_envs.wrappers import PUSHES, DiscreteActions, direction_space


@kernel
def _step_all(
    space: FreeSpace,
    rules: tuple[int, int, int, bool],
    vectors: np.ndarray,
    initial: np.ndarray,
    states: np.ndarray,
    steps: np.ndarray,
    pushes: np.ndarray,
    observations: np.ndarray,
    rewards: np.ndarray,
    flags: np.ndarray,
) -> None:
    reward_kind, observation_kind, step_limit, ends_at_goal = rules
    for i in range(len(states)):
        if steps[i] < 0:  # its episode ended on the last call
            for column in range(len(initial)):
                states[i, column] = initial[column]
            steps[i] = 0
        else:
            rewards[i], arrived = move(space, states[i], pushes[i, 0], pushes[i, 1], reward_kind)
            terminated = arrived and ends_at_goal
            truncated = steps[i] + 1 >= step_limit and not terminated
            steps[i] = -1 if terminated or truncated else steps[i] + 1
            flags[0, i], flags[1, i], flags[2, i], flags[3, i] = terminated, truncated, arrived, True
        observe(space, states[i], observation_kind, vectors, observations[i])


class VectorMaze(VectorEnv):
    """Gives what SyncVectorEnv gives for `num_envs` copies of `single`."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, single: ContinuousMaze, num_envs: int, directions: int | None) -> None:
        self.single, self.num_envs = single, num_envs
        self._pushes = None if directions is None else np.array(PUSHES[:directions])
        self.single_action_space = single.action_space if directions is None else direction_space(directions)
        self.single_observation_space = single.observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.reset()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed if isinstance(seed, int) else None)
        observation, _ = self.single.reset(options=options)
        self._states = np.tile(self.single.state, (self.num_envs, 1))
        self._steps = np.zeros(self.num_envs, np.int64)
        self._observation_shape = (self.num_envs, len(observation))
        self.single.reset()  # a start or goal in `options` holds for one episode
        return np.tile(observation, (self.num_envs, 1)), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        single = self.single
        observations = np.empty(self._observation_shape, np.float32)
        rewards, flags = np.zeros(self.num_envs), np.zeros((4, self.num_envs), bool)
        rules = single.reward_kind, single.observation_kind, single.step_limit, single.ends_at_goal
        copies = single.state, self._states, self._steps, self._checked_pushes(np.asarray(actions))
        _step_all(single.maze.space, rules, single.vectors, *copies, observations, rewards, flags)
        return observations, rewards, flags[0], flags[1], {"is_success": flags[2], "_is_success": flags[3]}

    def _checked_pushes(self, actions: np.ndarray) -> np.ndarray:
        if actions.shape != self.action_space.shape:
            raise MazeError(f"actions must have shape {self.action_space.shape}, not {actions.shape}")
        if self._pushes is None:
            if not np.isfinite(actions).all():
                raise MazeError("actions must be finite numbers")
            return np.ascontiguousarray(actions, np.float64)
        if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= len(self._pushes):
            raise MazeError(f"actions must be whole numbers below {len(self._pushes)}")
        return self._pushes.take(actions, axis=0)


def _mazes(num_envs: int, directions: int | None, options: dict[str, Any]) -> VectorEnv:
    options.setdefault("step_limit", options.pop("max_episode_steps", None))
    single = ContinuousMaze(**options)
    if not (single.varies or single.render_mode):
        return VectorMaze(single, num_envs, directions)

    def make() -> Any:
        env = ContinuousMaze(**options)
        return env if directions is None else DiscreteActions(env, directions)

    return SyncVectorEnv([make] * num_envs)


def continuous_mazes(num_envs: int = 1, **options: Any) -> VectorEnv:
    return _mazes(num_envs, None, options)


def discrete_mazes(num_envs: int = 1, directions: int = 4, **options: Any) -> VectorEnv:
    return _mazes(num_envs, directions, options)
