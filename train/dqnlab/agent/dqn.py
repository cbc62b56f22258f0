"""SB3's DQN with a compiled hot loop."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.dqn.dqn import DQN as StockDQN  # users may point `stable_baselines3.DQN` at our class

from dqnlab.agent import acting, masks, options, saving
from dqnlab.agent.exploration import Explorer
from dqnlab.agent.rendering import made_if_named
from dqnlab.agent.replay import DelegatedReplay, Replay, is_stock_buffer
from dqnlab.agent.saving import COUNTERS
from dqnlab.agent.shortcuts import Shortcuts
from dqnlab.agent.stepping import detach, step_directly
from dqnlab.backends import devices
from dqnlab.backends.base import Backend
from dqnlab.backends.compiled import CompiledBackend
from dqnlab.backends.coverage import is_faster_in_torch
from dqnlab.backends.pytorch import TorchBackend
from dqnlab.backends.tabular import CompiledTable, TorchTable

__all__ = ["COUNTERS", "DQN"]

_STOCK_SIGNATURE = inspect.signature(StockDQN.__init__)
_TRANSIENT = ("_backend", "_replay", "_explorer", "_shortcuts", "_loss", "_trusted")
_EXPLORER_RNG, _REPLAY_RNG = range(2)


class DQN(StockDQN):
    """A drop-in for `stable_baselines3.DQN`. docs/dqn.md describes the added options."""

    action_space: spaces.Discrete
    normalized_observations = False  # whether it last learned under VecNormalize with norm_obs
    _progress_at_start = 1.0
    # Each is made when it is first needed, and again if what it stands on has changed.
    _backend: Any = None
    _replay: Any = None
    _explorer: Any = None
    _shortcuts: Any = None
    _loss: Any = None
    _trusted = False
    _illegal: Any = None  # with mask_actions: [environment, action], at `_last_obs`

    def __init__(
        self,
        policy: Any,
        env: Any,
        *args: Any,
        double_q: bool = False,
        loss: str = "huber",
        advantage: float = 0.0,
        priority_exponent: float = 0.0,
        mirror: Mapping[str, Sequence[float]] | None = None,
        hold_random: int = 1,
        random_weights: Sequence[float] | None = None,
        layer_norm: bool = False,
        dueling: bool = False,
        quantiles: int = 0,
        tabular: bool = False,
        mask_actions: bool = False,
        illegal_penalty: float = 0.0,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        self.double_q, self.loss, self.advantage = double_q, loss, advantage
        self.priority_exponent, self.mirror = priority_exponent, mirror
        self.hold_random, self.random_weights, self.backend = hold_random, random_weights, backend
        self.layer_norm, self.dueling, self.quantiles = layer_norm, dueling, quantiles
        self.tabular, self.mask_actions, self.illegal_penalty = tabular, mask_actions, illegal_penalty
        arguments = _STOCK_SIGNATURE.bind(self, policy, env, *args, **kwargs).arguments
        del arguments["self"]
        verbose, sets_up = arguments.get("verbose", 0), arguments.get("_init_setup_model", True)
        arguments |= {"env": made_if_named(env, verbose), "_init_setup_model": False}
        self._picks_device = devices.checked(arguments.get("device", "auto")) == "auto" and torch.cuda.is_available()
        if self._picks_device:  # once the network's size is known; until then SB3 must not announce a device
            wrapped = None if env is None else self._wrap_env(arguments["env"], verbose)
            arguments |= {"env": wrapped, "device": "cpu", "verbose": 0}
        super().__init__(**arguments)
        self.verbose = verbose
        if sets_up:
            self._setup_model()

    def _setup_model(self) -> None:
        vars(self).update(options.plain_options(self))
        options.check(self)
        with options.as_sb3_builds_them(self):
            super()._setup_model()
        options.adapt_network(self)
        if self._picks_device:
            options.move_to_fastest_device(self)
        if self.backend == "compiled" and not CompiledBackend.covers(self.policy):
            raise ValueError("the compiled back end needs an MLP with ReLU or tanh, plain Adam and the CPU")

    def _backend_class(self) -> Any:
        compiled, on_torch = (CompiledTable, TorchTable) if self.tabular else (CompiledBackend, TorchBackend)
        if self.backend == "torch" or not compiled.covers(self.policy):
            return on_torch
        may_switch = self.backend == "auto" and self.env is not None  # a model with no environment only acts
        return on_torch if may_switch and is_faster_in_torch(self.policy, self.batch_size) else compiled

    @property
    def engine(self) -> Backend:
        """The back end in use; its `name` is "compiled" or "torch"."""
        if self._backend is None or not self._backend.is_current(self.policy):
            self._backend, self._shortcuts = self._backend_class()(self.policy), None
        return self._backend

    @property
    def explorer(self) -> Explorer:
        if self._explorer is None:
            actions = int(self.action_space.n)
            self._explorer = Explorer(self._new_rng(_EXPLORER_RNG), self.n_envs, actions, self.random_weights)
        return self._explorer

    @property
    def replay(self) -> DelegatedReplay:
        buffer, normalizer = self.replay_buffer, self._vec_normalize_env
        if self._replay is None or not self._replay.is_current(buffer, normalizer):
            assert buffer is not None
            unserved = self.n_steps > 1 and getattr(buffer, "n_steps", 1) != self.n_steps
            if is_stock_buffer(buffer) and normalizer is None:
                rng = self._new_rng(_REPLAY_RNG)
                self._replay = Replay(buffer, rng, self.priority_exponent, self.mirror, self.mask_actions, self.tabular)
            elif self.priority_exponent or self.mirror or self.mask_actions or unserved:
                raise ValueError(
                    "priority_exponent, mirror, mask_actions and this n_steps need one of SB3's own buffers, "
                    "without VecNormalize or optimize_memory_usage"
                )
            else:
                self._replay = DelegatedReplay(buffer, normalizer)
        return self._replay

    def _revalidate(self) -> Shortcuts:
        """Take account of whatever a user's code has changed. The steps in between trust the result."""
        if self._trusted and self._shortcuts:
            return self._shortcuts
        _ = self.engine, self.replay, self.explorer
        if self._shortcuts is None or not self._shortcuts.is_current():
            self._shortcuts = Shortcuts(self)
        return self._shortcuts

    @contextmanager
    def unmodified(self) -> Iterator[None]:
        """A promise to add no hook and replace no part meanwhile, so that steps need not look for any.

        A callback or an overridden loop ends it.
        """
        if self._shortcuts:
            self._revalidate()
        self._trusted = True
        try:
            yield
        finally:
            self._trusted = False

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
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
            )

    def _new_rng(self, purpose: int) -> np.ndarray:
        seed = np.random.randint(2**31) if self.seed is None else self.seed
        return np.random.SeedSequence([seed, purpose, self.num_timesteps]).generate_state(1, np.uint64)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self.seed, self._explorer, self._shortcuts = seed, None, None
            if isinstance(self._replay, Replay):
                self._replay.transitions.rng[:] = self._new_rng(_REPLAY_RNG)

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> tuple[int, BaseCallback]:
        # These look at the classes too, which takes too long to do at each step.
        if type(self._backend) is not self._backend_class():
            self._backend = None
        if isinstance(self._replay, Replay) and not is_stock_buffer(self._replay.buffer):
            self._replay = None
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
            ended = True in dones.tolist()
            if ended or not shortcuts.episode_statistics or "episode" in infos[0] or envs > 1:
                self._update_info_buffer(infos, dones)
            # Stored even when stopping: the environment has moved, and a later call goes on from there.
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if ended:
                self.explorer.release(dones)
                for _ in range(np.count_nonzero(dones)):
                    num_collected_episodes += 1
                    self._episode_num += 1
                    if log_interval is not None and self._episode_num % log_interval == 0:
                        self.dump_logs()
            if not continue_training:
                return RolloutReturn(num_collected_steps * envs, num_collected_episodes, False)
        if has_callback:
            callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * envs, num_collected_episodes, True)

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
        actions = self._explore(1.0 if self.num_timesteps < learning_starts else self.exploration_rate)
        if self.mask_actions:
            self._explorer.make_legal(actions, self._illegal)
        if -1 in actions.tolist():
            self._backend.fill_greedy(self._last_obs, actions, self._illegal if self.mask_actions else None)
        return actions if shortcuts.plain_actions else acting.in_space(self.action_space, actions), actions

    def _explore(self, epsilon: float) -> np.ndarray:
        """An action for each environment, counted from 0, or -1 where it is to be greedy."""
        return self.explorer.choose(epsilon, self.hold_random)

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
        self._logger.record("rollout/exploration_rate", self.exploration_rate)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        shortcuts, remaining, record = (
            self._revalidate(),
            max(0.0, self._current_progress_remaining),
            self._logger.record,
        )
        engine, replay = self._backend, self._replay
        if shortcuts.learning_rate:
            record("train/learning_rate", rate := self.lr_schedule(remaining))
            for group in self.policy.optimizer.param_groups:
                group["lr"] = rate
        else:
            self._update_learning_rate(self.policy.optimizer)
        rule = self.double_q, self.loss == "huber", self.advantage, self.illegal_penalty, self.max_grad_norm
        total: Any = 0.0
        for _ in range(gradient_steps):
            sample = replay.sample(batch_size, self.n_steps, self.gamma, 1 - remaining)
            total += engine.update(sample, rule)
            if sample.prioritized:
                replay.reprioritize(sample.batch)
        self._n_updates += gradient_steps
        self._loss = total / max(1, gradient_steps)
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        if type(total) is float or total.device.type == "cpu":  # reading it from a GPU would wait for the GPU
            record("train/loss", float(self._loss))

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

    def state_dict(self) -> dict[str, Any]:
        """All that learning goes on from, as JSON values and arrays."""
        return saving.state_dict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        saving.load_state_dict(self, state)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        given = load_path_or_dict
        if self.dueling or self.quantiles:
            given = given if isinstance(given, dict) else load_from_zip_file(given, load_data=False, device=device)[1]
            states = saving.unfolded(self, given.get("policy", {}), given.get("policy.optimizer"))
            fitted = dict(zip(("policy", "policy.optimizer"), states, strict=True))
            given = {name: fitted.get(name, state) for name, state in given.items()}
        super().set_parameters(given, exact_match, device)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_TRANSIENT, "_picks_device", "_illegal", "backend"]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _TRANSIENT}

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """As SB3's, but a failed save leaves the earlier file whole."""
        saving.save(self, path, exclude, include)

    @classmethod
    def load(cls, path: Any, env: Any = None, device: torch.device | str = "auto", *args: Any, **kwargs: Any) -> Self:
        """SB3's loader, which unpickles. `dqnlab.load` does not."""
        return super().load(path, env, devices.checked(device), *args, **kwargs)
