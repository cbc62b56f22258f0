"""SB3's DQN with a compiled hot loop."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from dqnlab.agent import acting, masks
from dqnlab.agent.base import BaseDQN
from dqnlab.agent.saving import COUNTERS
from dqnlab.agent.solo import can_go_solo, learn_solo
from dqnlab.agent.stepping import detach, step_directly
from dqnlab.backends.overrides import are_stock

__all__ = ["COUNTERS", "DQN"]


class DQN(BaseDQN):
    """A drop-in for `stable_baselines3.DQN`. docs/dqn.md describes the added options."""

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: Any = 4,
        tb_log_name: str = "DQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        with self.unmodified():
            self._look_at_classes()
            classes = type(self).__mro__
            skipped = [vars(base)["learn"] for base in classes[classes.index(DQN) + 1 :] if "learn" in vars(base)]
            if callback is None and not progress_bar and are_stock(skipped) and can_go_solo(self):
                steps, _ = self._setup_learn(total_timesteps, None, reset_num_timesteps, tb_log_name)
                learn_solo(self, steps, log_interval)
            else:
                super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
            self._record_latest()
        return self

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> tuple[int, BaseCallback]:
        if not self._trusted:
            self._look_at_classes()
        self._shortcuts = None
        if self.mask_actions and self.env is not None:
            masks.put_masks_in_infos(self.env)
            self._last_obs = None if self._illegal is None else self._last_obs
        if resets := reset_num_timesteps or self._last_obs is None:
            self.replay.truncate_episodes()
            self.explorer.release(slice(None))
        if reset_num_timesteps:
            self._progress_at_start = self._current_progress_remaining = 1.0
        self._progress_at_start = min(self._progress_at_start, self._current_progress_remaining)
        self.normalized_observations = bool(self._vec_normalize_env and self._vec_normalize_env.norm_obs)
        prepared = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)
        if self.mask_actions and resets:
            self._illegal = self._illegal_after_reset()
        return prepared

    def _illegal_after_reset(self, envs: Any = None) -> np.ndarray:
        infos = self.env.unwrapped.reset_infos  # type: ignore[union-attr]
        return masks.illegal_in(infos if envs is None else [infos[env] for env in envs], int(self.action_space.n))

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: Any = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        by_steps, envs = train_freq.unit is TrainFrequencyUnit.STEP, env.num_envs
        if train_freq.frequency < 1 or not (by_steps or envs == 1):
            raise ValueError("train_freq must be 1 or more, and can count episodes only with one environment")
        num_collected_steps = num_collected_episodes = 0
        shortcuts, continue_training = self._shortcuts or self._revalidate(), True
        has_callback = type(callback) is not ConvertCallback or callback.callback is not None  # SB3's stand-in for none
        if watched := has_callback or not shortcuts.stock_loop:
            self._trusted = False
        if self.priority_exponent:
            self._replay.read_errors()
        if self.policy.training:
            self.policy.set_training_mode(False)
        if has_callback:
            callback.on_rollout_start()
        while (num_collected_steps if by_steps else num_collected_episodes) < train_freq.frequency:
            if watched:
                shortcuts = self._revalidate()
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, envs)
            if env is shortcuts.direct_env:
                new_obs, rewards, dones, infos = step_directly(env, actions)
                if watched:
                    detach(infos)
            else:
                new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += envs
            num_collected_steps += 1
            if has_callback:
                callback.update_locals(locals())
                continue_training = callback.on_step()
            # Also when stopping: the environment has moved, and a later call goes on from there.
            outcome = new_obs, rewards, dones, infos
            num_collected_episodes += self._take_in(replay_buffer, buffer_actions, outcome, log_interval)
            if not continue_training:
                return RolloutReturn(num_collected_steps * envs, num_collected_episodes, False)
        if has_callback:
            callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * envs, num_collected_episodes, True)

    def _take_in(self, buffer: ReplayBuffer, actions: np.ndarray, outcome: Any, log_interval: int | None) -> int:
        """Store and count a step of all environments. Returns how many episodes it ended."""
        new_obs, rewards, dones, infos = outcome
        ended, shortcuts = dones.tolist().count(True), self._shortcuts
        if ended or len(infos) > 1 or "episode" in infos[0] or not (shortcuts and shortcuts.episode_statistics):
            self._update_info_buffer(infos, dones)
        self._store_transition(buffer, actions, new_obs, rewards, dones, infos)
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._on_step()
        if ended:
            self.explorer.release(dones)
        for _ in range(ended):
            self._episode_num += 1
            if log_interval is not None and self._episode_num % log_interval == 0:
                self._record_latest()
                self.dump_logs()
        return ended

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions for the environments, and the same counted from 0 for the buffer."""
        shortcuts = self._shortcuts or self._revalidate()
        if not shortcuts.acting:
            if self.hold_random > 1 or self.random_weights or self.mask_actions:
                raise ValueError("hold_random, random_weights and mask_actions exclude an overridden predict or sample")
            actions, _ = super()._sample_action(learning_starts, action_noise, n_envs)
            return actions, actions - self.action_space.start
        epsilon = 1.0 if self.num_timesteps < learning_starts else self.exploration_rate
        actions = self._explorer.choose(epsilon, self.hold_random)
        if self.mask_actions:
            self._explorer.make_legal(actions, self._illegal)
        if -1 in actions.tolist():
            self._backend.fill_greedy(self._last_obs, actions, self._illegal if self.mask_actions else None)
        return actions if shortcuts.plain_actions else acting.in_space(self.action_space, actions), actions

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        replay, position = self._replay or self.replay, replay_buffer.pos
        ours = replay.buffer is replay_buffer
        if ours and replay.direct and True not in dones.tolist():
            replay.add(self._last_obs, new_obs, buffer_action, reward)  # type: ignore[union-attr]
            self._last_original_obs, self._last_obs = self._last_obs, new_obs
        else:
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
            if ours:
                replay.on_added(position)
        if self.mask_actions:
            before, self._illegal = self._illegal, masks.illegal_in(infos, int(self.action_space.n))
            if ours:
                replay.add_masks(position, before, self._illegal)  # type: ignore[union-attr]
            if True in dones.tolist():
                self._illegal[dones] = self._illegal_after_reset(np.flatnonzero(dones))

    def _on_step(self) -> None:
        self._n_calls = calls = self._n_calls + 1
        envs, interval = self.n_envs, self.target_update_interval
        # The interval counts transitions, also where the number of environments does not divide it.
        if due := calls * envs // interval - (calls - 1) * envs // interval if interval > 0 else 1:
            self._revalidate()
            self._backend.blend_target(self.tau if due == 1 else 1 - (1 - self.tau) ** due)
        # SB3's progress jumps back when learning goes on, and epsilon should not.
        remaining = min(self._current_progress_remaining, self._progress_at_start)
        self.exploration_rate = self.exploration_schedule(remaining)
        if not self._trusted:
            self._logger.record("rollout/exploration_rate", self.exploration_rate)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        shortcuts, remaining = self._revalidate(), max(0.0, self._current_progress_remaining)
        engine, replay = self._backend, self._replay
        if shortcuts.learning_rate:
            rate = self.lr_schedule(remaining)
            for group in self.policy.optimizer.param_groups:
                group["lr"] = rate
        else:
            self._update_learning_rate(self.policy.optimizer)
        huber = self.loss == "huber"
        rule = self.double_q, huber, self.advantage, self.illegal_penalty, self.max_grad_norm, self.weight_decay
        total: Any = 0.0
        for _ in range(gradient_steps):
            sample = replay.sample(batch_size, self.n_steps, self.gamma, 1 - remaining)
            total += engine.update(sample, rule)
            if sample.prioritized:
                replay.reprioritize(sample.batch)
        self._n_updates += gradient_steps
        self._loss, self._is_unrecorded = total / max(1, gradient_steps), True
        if not self._trusted:
            self._record_training()

    def _record_training(self) -> None:
        self._is_unrecorded, record = False, self._logger.record
        if self._revalidate().learning_rate:
            record("train/learning_rate", self.policy.optimizer.param_groups[0]["lr"])
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        if type(self._loss) is float or self._loss.device.type == "cpu":  # reading it from a GPU would wait for it
            record("train/loss", self.last_loss)

    def _record_latest(self) -> None:
        """What steps and updates leave out of the log while no user's code can look at it."""
        if self._trusted:
            self._logger.record("rollout/exploration_rate", self.exploration_rate)
            if self._is_unrecorded:
                self._record_training()

    @property
    def last_loss(self) -> float | None:
        return None if self._loss is None else float(self._loss)

    def dump_logs(self) -> None:
        if self._loss is not None:
            self._logger.record("train/loss", self.last_loss)
        super().dump_logs()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """As SB3's. `action_masks` are true for the legal actions, of each observation or of all."""
        return acting.predict(self, observation, state, episode_start, deterministic, action_masks)

    def greedy_policy(self) -> Callable[..., Any]:
        """`policy(observation, mask=None)`: the cheapest way to act greedily. It follows the weights' values."""
        return acting.greedy_policy(self)
