"""A DQN on a run's schedules, which learns a few steps at a time."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import is_image_space

from dqnlab.agent.building import policy_name
from dqnlab.agent.dqn import DQN
from dqnlab.agent.frames import FrameBuffer
from dqnlab.agent.networks import NetworkSpec, get_weights
from dqnlab.agent.solo import can_go_solo, learn_solo
from dqnlab.backends.encoding import for_each
from dqnlab.backends.normalized import NormalizedBackend
from dqnlab.common.control import POLL_SECONDS
from dqnlab.common.errors import InputError
from dqnlab.config.settings import DQN_OPTIONS, LearnerSettings, NetworkSettings
from dqnlab.tasks.profile import Symmetry
from dqnlab.training import schedules
from dqnlab.training.backgrounds import PictureNormalizer
from dqnlab.training.environments import TrainingEnvs
from dqnlab.training.experience import RewardStatistics
from dqnlab.training.initialization import initialize
from dqnlab.training.memory import check_memory, has_frames
from dqnlab.training.normalization import Normalizer
from dqnlab.training.pacing import USUAL_GAMMA, pace, searches
from dqnlab.training.sb3_callbacks import UserCallbacks
from dqnlab.training.shaping.returns import Shaping
from dqnlab.training.values import predicted_value


def network_of(settings: NetworkSettings) -> NetworkSpec:
    return NetworkSpec(**{field.name: getattr(settings, field.name) for field in fields(NetworkSettings)})


def dqn_options(settings: LearnerSettings) -> dict[str, Any]:
    """The arguments of `dqnlab.DQN`, but for the network's."""
    fraction = min(1.0, settings.exploration_steps / settings.steps)
    return {name: getattr(settings, name) for name in DQN_OPTIONS} | {"exploration_fraction": fraction}


class Learner(DQN):
    normalizer: Normalizer | None = None
    _shaping: Shaping | None = None

    def __init__(self, settings: LearnerSettings, envs: TrainingEnvs, mirror: Symmetry | None) -> None:
        env, network, weights = envs.vec_env, network_of(settings), settings.random_weights
        actions = int(env.action_space.n)  # type: ignore[attr-defined]
        if weights and (len(weights) != actions or not sum(weights)):
            raise InputError(f"random_weights needs a number for each of the {actions} actions, not all 0")
        is_plain = not (settings.net_arch or settings.dueling or settings.quantiles)
        if settings.tabular and not (is_plain and isinstance(env.observation_space, spaces.Discrete)):
            raise InputError("tabular needs a Discrete observation, an empty net_arch, and no dueling or quantiles")
        _check_convolution(settings, env.observation_space)
        check_memory(settings, network, env.observation_space, actions)
        # SB3 counts a step of all environments as one, and the settings count transitions.
        shared = math.gcd(settings.train_freq, settings.envs)
        rounds = {
            "train_freq": settings.train_freq // shared,
            "gradient_steps": settings.gradient_steps * settings.envs // shared,
            "target_update_interval": max(settings.target_update_interval, settings.envs),
        }
        options: dict[str, Any] = dqn_options(settings) | network.options() | rounds
        options["mask_actions"] = envs.are_masked
        options["replay_buffer_class"] = FrameBuffer if has_frames(settings, env.observation_space) else None
        super().__init__(
            policy_name(env.observation_space, settings.nature_cnn),
            env,
            seed=settings.seed,
            device=settings.device,
            mirror=mirror,
            **options,
        )
        self.target_update_interval = settings.target_update_interval
        self.round_steps, self._gradient_steps = rounds["train_freq"] * settings.envs, self.gradient_steps
        self.diverged = False
        self._settings, rate, decay = settings, settings.learning_rate, settings.learning_rate_decay
        self.lr_schedule = lambda remaining: rate * (decay + (1 - decay) * remaining)
        kind = PictureNormalizer if settings.convolves else Normalizer
        self.normalizer = kind(self.policy) if settings.normalize else None
        self._rewards, self._reviewed_at, self._least_epsilon = RewardStatistics(settings.envs), 0, 0.0
        if self.normalizer:
            initialize(self.policy, self.normalizer.units)
        if settings.normalize and settings.paced:
            self._shaping = Shaping(self.replay_buffer, searches(settings))  # type: ignore[arg-type]
        self.exploration_schedule = lambda _: max(
            schedules.epsilon(settings, self.num_timesteps, self._episode_num), self._least_epsilon
        )
        self.exploration_rate = self.exploration_schedule(1)
        self.set_logger(Logger(None, []))
        self.callbacks: UserCallbacks | None = None
        self._no_callback = self._init_callback(None)

    @property
    def was_stopped(self) -> bool:
        return self.callbacks is not None and self.callbacks.has_stopped

    @property
    def engine(self) -> Any:
        engine: Any = super().engine
        if self.normalizer and not isinstance(engine, NormalizedBackend):
            shape = self._shaping.apply if self._shaping else None
            engine = self._backend = NormalizedBackend(engine, self.normalizer.units, shape)
        return engine

    def weights(self) -> np.ndarray:
        """Flat weights for the observations that the training environments give."""
        return self.normalizer.raw_weights() if self.normalizer else get_weights(self.q_net)

    def reset_envs(self) -> None:
        self._last_obs = None
        self.learn(0, reset_num_timesteps=False)

    def follow_schedules(self, steps: int) -> None:
        """Set what changes only from one chunk of steps to the next, as of the chunk's first step."""
        settings = self._settings
        if settings.early_updates > 1:
            factor = schedules.update_factor(settings, steps)
            self.gradient_steps = factor * self._gradient_steps
            self.target_update_interval = max(1, settings.target_update_interval // factor)
        if (settings.normalize or settings.paced) and self._reviewed_at < steps:
            self._review(steps)
        if settings.paced:
            paced = pace(settings, steps, self._rewards)
            self._least_epsilon, self.gamma, self.n_steps, self.hold_random, self.batch_size, self.weight_decay = paced
            if self._shaping and self.normalizer:
                self._shaping.follow(self._rewards, self.normalizer.units.reward_gain, self.gamma)
        if settings.growing_batch:
            most = paced.batch_size if settings.paced else settings.batch_size
            self.batch_size = min(most, max(steps, settings.learning_starts, 1))

    def _review(self, steps: int) -> None:
        """Take account of the steps since the last review."""
        buffer: Any = self.replay_buffer
        rounds = min((steps - self._reviewed_at) // self.n_envs, buffer.size())
        self._reviewed_at, positions = steps, np.arange(buffer.pos - rounds, buffer.pos)
        if not rounds:
            return
        seen, rewards, dones = self._rewards, buffer.rewards[positions], buffer.dones[positions]
        seen.add(rewards, dones, buffer.timeouts[positions])
        if self._shaping:
            self._shaping.review(positions, seen)
        if not (normalizer := self.normalizer):
            return
        # Pacing keeps a steady task's returns to one step. A zip's values are those of the rewards as they come.
        is_centred = self._settings.paced and seen.is_steady and not normalizer.is_pretrained
        seen.add_returns(rewards - is_centred * seen.baseline(), dones, min(self._settings.gamma, USUAL_GAMMA))
        normalizer.fit_inputs(buffer, positions, self._n_updates > 0)
        normalizer.fit_rewards(seen.largest_return, self._n_updates > 0)
        normalizer.units.baseline = normalizer.value_offset = 0.0
        if is_centred:
            normalizer.units.baseline = seen.baseline(predicted_value(self, positions))
            normalizer.value_offset = normalizer.units.baseline * seen.steps_ahead(
                pace(self._settings, steps, seen).gamma
            )

    def learn_until(self, steps: int) -> None:
        """Act and update in whole rounds. In a slow environment it returns sooner, so that the run stays responsive."""
        deadline, starts = time.monotonic() + POLL_SECONDS, self.learning_starts
        rollout: Any = self.env, self.callbacks or self._no_callback, self.train_freq, self.replay_buffer, None, starts
        with self.unmodified():
            if not self.callbacks and can_go_solo(self):
                learn_solo(self, steps, deadline=deadline)
            while self.num_timesteps < steps and time.monotonic() < deadline and not self.was_stopped:
                self.collect_rollouts(*rollout)
                if self.num_timesteps > starts:
                    self.train(self.gradient_steps, self.batch_size)
        self.diverged = not math.isfinite(self.last_loss or 0)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        self._current_progress_remaining = max(0.0, 1 - num_timesteps / self._settings.schedule_steps)

    def is_observing(self, observations: Sequence[Any]) -> bool:
        """Whether these, one for each environment, are the observations that it is about to act on."""
        rows = (for_each(self._last_obs, lambda part, i=i: part[i]) for i in range(self.n_envs))
        return all(map(_equals, observations, rows))

    def state_dict(self) -> dict[str, Any]:
        own = {"diverged": self.diverged, "rewards": self._rewards.state_dict(), "reviewed_at": self._reviewed_at}
        parts = {"normalizer": self.normalizer, "shaping": self._shaping}
        return super().state_dict() | own | {name: part and part.state_dict() for name, part in parts.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.diverged = state["diverged"]
        if self._settings.normalize or self._settings.paced:
            self._rewards.load_state_dict(state["rewards"])
            self._reviewed_at = state["reviewed_at"]
        if self.normalizer:
            self.normalizer.load_state_dict(state["normalizer"])
        if self._shaping:
            self._shaping.load_state_dict(state.get("shaping", {}))  # format 3 has none


def _check_convolution(settings: LearnerSettings, space: spaces.Space) -> None:
    shape = space.shape or ()
    if settings.filters and settings.nature_cnn:
        raise InputError("filters and nature_cnn exclude each other; give one of them")
    if settings.filters and not (isinstance(space, spaces.Box) and len(shape) in (2, 3)):
        raise InputError(f"filters needs observations that are a grid or a picture, not {space!s:.200}")
    if settings.nature_cnn and not (is_image_space(space) and min(shape[1:]) >= 36):
        raise InputError(f"nature_cnn needs uint8 images from 0 to 255, of 36 × 36 or more, not {space!s:.200}")


def _equals(observation: Any, stored: Any) -> bool:
    if isinstance(stored, dict):
        return observation is not None and all(_equals(observation[key], stored[key]) for key in stored)
    return observation is not None and np.array_equal(np.asarray(observation, stored.dtype), stored)
