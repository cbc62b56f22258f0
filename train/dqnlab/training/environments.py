"""The copies of the environment that a learner acts in, wrapped in the training aids."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from dqnlab.agent.networks import InputScaling
from dqnlab.common.cores import cores
from dqnlab.common.seeds import training_seed
from dqnlab.config.settings import Settings
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training import schedules
from dqnlab.training.workers import SLOW_SECONDS, Movable, SpreadVecEnv
from dqnlab.wrappers.actions import with_first_action
from dqnlab.wrappers.checks import CheckFinite
from dqnlab.wrappers.episodes import CutEpisodes, RecordEpisodes
from dqnlab.wrappers.rewards import ShapeReward
from dqnlab.wrappers.scaling import ScaleObservation, scaled_to_bounds, unscaled
from dqnlab.wrappers.statistics import RunningStatistics
from dqnlab.wrappers.visits import CountVisits


class TrainingEnv:
    """One copy, and those of its wrappers that have a state."""

    def __init__(
        self,
        task: TaskProfile,
        env: gym.Env,
        settings: Settings,
        number: int,
        scaling: InputScaling | None,
        returns: list[float],
    ) -> None:
        def next_length() -> int:
            task.allow_steps(length := schedules.episode_cut(settings, self._episodes.episode))
            return length

        self.visits: CountVisits | None = None
        env = CheckFinite(env)
        if position := task.position_reader():
            env = self.visits = CountVisits(env, position)
        if schedules.episode_cut(settings, 0):
            env = CutEpisodes(env, next_length)
        env = self._episodes = RecordEpisodes(env, partial(training_seed, settings.seed, number), returns)
        if scaling:
            env = ScaleObservation(env, scaling)
        self.env = ShapeReward(env, settings)

    def state_dict(self) -> dict[str, Any]:
        visits = {"visits": self.visits.state_dict()} if self.visits else {}
        return {"episode": self._episodes.state_dict()} | visits

    def load_state_dict(self, state: Mapping[str, Any], on_step: Callable[[], None]) -> Any:
        """Returns the open episode's last observation, or None if it could not be played again."""
        observation = self._episodes.replay(state["episode"], self.env, on_step)
        if self.visits:
            self.visits.load_state_dict(state["visits"])
        return observation


class TrainingEnvs:
    def __init__(self, spec: EnvSpec, settings: Settings) -> None:
        tasks = [spec.open().quickened() for _ in range(settings.envs)]
        space = tasks[0].env.observation_space
        self.scaling: InputScaling | None = None
        if isinstance(space, gym.spaces.Box) and not spec.frames:
            self.scaling = (
                scaled_to_bounds(space, tasks[0].input_scales()) if settings.scale_inputs else unscaled(space)
            )
        self.are_masked = settings.mask_actions and tasks[0].offers_masks()
        self.returns: list[float] = []  # of every finished episode, before any aid
        self.statistics = RunningStatistics([task.env for task in tasks])
        # Running statistics are shared by the copies, and a map is read from inside them.
        self.can_spread = spec.step_seconds > SLOW_SECONDS and not (self.statistics.state_dict() or tasks[0].has_maps)
        envs = [with_first_action(task.env, 0) for task in tasks]
        movable = list(map(Movable, envs)) if self.can_spread and min(cores(), len(envs)) > 1 else []
        self.copies = [
            TrainingEnv(task, (movable or envs)[number], settings, number, self.scaling, self.returns)
            for number, task in enumerate(tasks)
        ]
        makers: list[Callable[[], gym.Env]] = [partial(getattr, copy, "env") for copy in self.copies]
        self.vec_env = SpreadVecEnv(makers, movable) if movable else DummyVecEnv(makers)

    def visits(self) -> np.ndarray:
        """Rows of x, y and a count; none where the task has no map."""
        return np.concatenate([np.zeros((0, 3)), *(copy.visits.state_dict() for copy in self.copies if copy.visits)])

    def state_dict(self) -> dict[str, Any]:
        copies = [copy.state_dict() for copy in self.copies]
        return {"copies": copies, "returns": np.array(self.returns), "statistics": self.statistics.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any], on_step: Callable[[], None]) -> list[Any]:
        """Returns each copy's last observation, or None for one whose open episode could not be played again."""
        self.returns[:] = state["returns"].tolist()
        self.statistics.load_state_dict(state["statistics"])
        self.statistics.set_updating(False)  # they have counted these steps already
        pairs = zip(self.copies, state["copies"], strict=True)
        observations = [copy.load_state_dict(saved, on_step) for copy, saved in pairs]
        self.statistics.set_updating(True)
        return observations
