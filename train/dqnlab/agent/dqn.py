"""SB3's DQN with a compiled hot loop."""

import copy
import inspect
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from dqnlab.agent.exploration import Explorer
from dqnlab.agent.replay import ForeignReplay, Replay, is_stock
from dqnlab.agent.stepping import step
from dqnlab.backends import devices
from dqnlab.backends.adam import Adam, moments
from dqnlab.backends.compiled import CompiledBackend, covers
from dqnlab.backends.encoding import for_each, is_vector
from dqnlab.backends.pytorch import TorchBackend
from dqnlab.common.files import replacing

# Past these, torch's matrix products beat one row at a time.
_MOST_COMPILED_ROWS = 64
_MOST_COMPILED_PRODUCTS = 1_500_000
_HELPERS = ("_backend", "_replay", "_explorer", "_loss")
COUNTERS = (
    "num_timesteps",
    "_episode_num",
    "_n_calls",
    "_n_updates",
    "_current_progress_remaining",
    "exploration_rate",
)


class DQN(stable_baselines3.DQN):
    """A drop-in for `stable_baselines3.DQN`. docs/python.md describes the added options."""

    _backend: CompiledBackend | TorchBackend | None = None
    _replay: Replay | ForeignReplay | None = None
    _explorer: Explorer | None = None
    _loss: Any = None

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
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        self.double_q, self.loss, self.advantage = double_q, loss, advantage
        self.priority_exponent, self.mirror = priority_exponent, mirror
        self.hold_random, self.random_weights, self.backend = hold_random, random_weights, backend
        arguments = _SIGNATURE.bind(self, policy, env, *args, **kwargs).arguments
        self._picks_device = devices.checked(arguments.get("device", "auto")) == "auto"
        arguments["device"] = "cpu" if self._picks_device else arguments["device"]
        stable_baselines3.DQN.__init__(**arguments)

    def _setup_model(self) -> None:
        for name, choices in (("loss", ("huber", "mse")), ("backend", ("auto", "compiled", "torch"))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if not (0 <= self.advantage < 1 and 0 <= self.priority_exponent <= 1 and self.hold_random >= 1):
            raise ValueError("advantage must be in [0, 1), priority_exponent in [0, 1], and hold_random 1 or more")
        self._setup_with_current_options()
        if self._picks_device and self.backend != "compiled":
            size = sum(parameter.numel() for parameter in self.q_net.parameters())
            self.device = devices.fastest(size, self.batch_size, covers(self.policy))
            self.policy.to(self.device)
            self.replay_buffer.device = self.device  # type: ignore[union-attr]
        if self.backend == "compiled" and not covers(self.policy):
            raise ValueError("the compiled back end needs an MLP with ReLU or tanh, plain Adam and the CPU")

    def _setup_with_current_options(self) -> None:
        """SB3 records the buffer that it chose, which then overrules `gamma` and `n_steps` at load."""
        given = self.replay_buffer_kwargs
        if self.n_steps == 1:
            self.n_steps = vars(self).pop("_dict_n_steps", 1)
        if self.replay_buffer_class is NStepReplayBuffer and self.n_steps == 1 and not self._from_zip:
            self.n_steps = given.get("n_steps", 3)
        if self.replay_buffer_class in (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer):
            self.replay_buffer_class = None
            given = {key: value for key, value in given.items() if key not in ("n_steps", "gamma")}
        elif self.replay_buffer_class and self.n_steps > 1 and given.get("n_steps") != self.n_steps:
            raise ValueError("n_steps does not reach a custom replay_buffer_class; give it in replay_buffer_kwargs")
        kept = self.replay_buffer_class, given, self.policy_kwargs, self.n_steps
        self.replay_buffer_kwargs, self.policy_kwargs = (dict(given), {"optimizer_class": Adam} | self.policy_kwargs)
        if self.replay_buffer_class or self.observation_space.shape is None:
            self.n_steps = 1  # SB3 has no n-step buffer for Dict observations; our sampler needs none
        super()._setup_model()
        self.replay_buffer_class, self.replay_buffer_kwargs, self.policy_kwargs, self.n_steps = kept
        self.policy.optimizer_class = self.policy_kwargs.get("optimizer_class", torch.optim.Adam)

    @property
    def _from_zip(self) -> bool:
        return "exploration_schedule" in vars(self)

    @property
    def engine(self) -> CompiledBackend | TorchBackend:
        """The back end in use; its `name` is "compiled" or "torch"."""
        if self._backend is None or not self._backend.is_current(self.policy):
            compiled = self.backend != "torch" and covers(self.policy)
            self._backend = (CompiledBackend if compiled else TorchBackend)(self.policy)
        return self._backend

    @property
    def explorer(self) -> Explorer:
        if self._explorer is None:
            actions = int(self.action_space.n)  # type: ignore[attr-defined]
            self._explorer = Explorer(self._stream(0), self.n_envs, actions, self.random_weights)
        return self._explorer

    @property
    def replay(self) -> Replay | ForeignReplay:
        buffer = self.replay_buffer
        if self._replay is None or self._replay.buffer is not buffer:
            assert buffer is not None
            features = self.q_net.features_dim
            if is_stock(buffer) and self._vec_normalize_env is None:
                self._replay = Replay(buffer, features, self._stream(1), self.priority_exponent, self.mirror)
                return self._replay
            unserved = self.n_steps > 1 and getattr(buffer, "n_steps", 1) != self.n_steps
            if self.priority_exponent or self.mirror or unserved:
                raise ValueError(
                    "priority_exponent, mirror and this n_steps need one of SB3's own buffers, "
                    "without VecNormalize or optimize_memory_usage"
                )
            self._replay = ForeignReplay(buffer, features, self._vec_normalize_env)
        return self._replay

    def _stream(self, purpose: int) -> np.ndarray:
        seed = np.random.randint(2**31) if self.seed is None else self.seed
        return np.random.SeedSequence([seed, purpose, self.num_timesteps]).generate_state(1, np.uint64)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self.seed, self._explorer = seed, None
            if isinstance(self._replay, Replay):
                self._replay.steps.stream[:] = self._stream(1)

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        normalizer = self._vec_normalize_env
        super().set_env(env, force_reset)
        if self._vec_normalize_env is not normalizer:
            self._replay = None

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> tuple[int, BaseCallback]:
        if reset_num_timesteps or self._last_obs is None:
            self._backend = None  # layers may have been frozen or swapped since
            self.replay.break_off()
            self.explorer.release(slice(None))
        if reset_num_timesteps:
            self._current_progress_remaining = 1.0
        self._progress_at_start = max(0.0, self._current_progress_remaining)
        if not self._progress_at_start and self.lr_schedule(0) == 0:
            warnings.warn("the learning rate's schedule has ended at 0; give a new learning_rate", stacklevel=4)
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # What was left of the schedules is spread over this call, so that they never jump back.
        left = max(0, total_timesteps - num_timesteps) / (total_timesteps - self._num_timesteps_at_start)
        self._current_progress_remaining = self._progress_at_start * left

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
        unwatched = type(callback) is ConvertCallback and callback.callback is None  # SB3's stand-in for none
        callback.on_rollout_start()
        while (num_collected_steps if by_steps else num_collected_episodes) < train_freq.frequency:
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, envs)
            new_obs, rewards, dones, infos = step(env, actions)
            self.num_timesteps += envs
            num_collected_steps += 1
            if not unwatched:
                callback.update_locals(locals())
            going_on = unwatched or callback.on_step()
            # Stored even when stopping: the environment has moved, and a later call goes on from there.
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if True in dones.tolist():
                self._update_info_buffer(infos, dones)
                self.explorer.release(dones)
                for _ in range(np.count_nonzero(dones)):
                    num_collected_episodes += 1
                    self._episode_num += 1
                    if log_interval is not None and self._episode_num % log_interval == 0:
                        self.dump_logs()
            if not going_on:
                return RolloutReturn(num_collected_steps * envs, num_collected_episodes, False)
        callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * envs, num_collected_episodes, True)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self._explore(1.0 if self.num_timesteps < learning_starts else self.exploration_rate)
        if -1 in actions.tolist():
            self.engine.fill_greedy(self._last_obs, actions)
        return actions, actions

    def _explore(self, epsilon: float) -> np.ndarray:
        """An action for each environment, or -1 where it is to be greedy."""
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
        replay, position = self.replay, replay_buffer.pos
        ours = replay.buffer is replay_buffer
        if ours and replay.direct and True not in dones.tolist():
            replay.add(self._last_obs, new_obs, buffer_action, reward)  # type: ignore[attr-defined]
            self._last_obs = new_obs
        else:
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        if ours:
            replay.note_added(position)

    def _on_step(self) -> None:
        self._n_calls += 1
        interval = self.target_update_interval
        # The interval counts transitions, also where the number of environments does not divide it.
        if due := self._n_calls * self.n_envs // interval - (self._n_calls - 1) * self.n_envs // interval:
            self.engine.blend_target(self.tau if due == 1 else 1 - (1 - self.tau) ** due)
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self._logger.record("rollout/exploration_rate", self.exploration_rate)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        engine, replay, remaining = self.engine, self.replay, self._current_progress_remaining
        rate = self.lr_schedule(remaining)
        for group in self.policy.optimizer.param_groups:
            group["lr"] = rate
        rule = self.double_q, self.loss == "huber", self.advantage, self.max_grad_norm
        total: Any = 0.0
        for _ in range(gradient_steps):
            sample = replay.sample(batch_size, self.n_steps, self.gamma, 1 - remaining)
            total += engine.update(sample, rule)
            if sample.prioritized:
                replay.reprioritize(sample.batch)  # type: ignore[attr-defined]
        self._n_updates += gradient_steps
        self._loss = total / max(1, gradient_steps)
        record = self._logger.record
        record("train/learning_rate", rate)
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        if type(total) is float or total.is_cpu:  # reading it from a GPU would wait for the GPU
            record("train/loss", float(self._loss))

    @property
    def last_loss(self) -> float | None:
        return None if self._loss is None else float(self._loss)

    def dump_logs(self) -> None:
        if self._loss is not None:
            self._logger.record("train/loss", self.last_loss)
        super().dump_logs()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        space = self.observation_space
        if type(observation) is np.ndarray and is_vector(space) and observation.shape[-1:] == space.shape:
            rows = observation.reshape(-1, observation.shape[-1])
            engine = self.engine if observation.ndim <= 2 and len(rows) <= _MOST_COMPILED_ROWS else None
            if isinstance(engine, CompiledBackend) and (len(rows) - 1) * engine.net.size <= _MOST_COMPILED_PRODUCTS:
                actions = np.empty(len(rows), np.int64)
                actions.fill(-1)
                engine.fill_greedy(rows, actions)
                return self._with_chance(actions.reshape(observation.shape[:-1]), deterministic), state
        actions, state = self.policy.predict(observation, state, episode_start, deterministic)
        return self._with_chance(actions, deterministic), state

    def greedy_policy(self) -> Callable[[Any], int]:
        """The cheapest way to act greedily on single observations."""
        start = int(self.action_space.start)  # type: ignore[attr-defined]
        if self.engine.name != "compiled":
            return lambda observation: start + int(self.predict(observation, deterministic=True)[0])
        fill, action = self.engine.fill_greedy, np.zeros(1, np.int64)

        def one_row(part: Any) -> np.ndarray:
            return np.asarray(part)[None]

        def policy(observation: Any) -> int:
            action[0] = -1
            fill(for_each(observation, one_row), action)
            return start + action.item()

        return policy

    def _with_chance(self, actions: np.ndarray, deterministic: bool) -> np.ndarray:
        if not deterministic:
            for index in np.flatnonzero(np.random.rand(actions.size) < self.exploration_rate):
                actions.flat[index] = self.action_space.sample()
        return actions

    def _state_arrays(self) -> tuple[list[torch.Tensor], list[np.ndarray], Replay]:
        assert isinstance(self.replay, Replay)
        adam = [moments(self.policy.optimizer, parameter) for parameter in self.q_net.parameters()]
        tensors = [*self.policy.parameters(), *(state[key] for state in adam for key in sorted(state))]
        return tensors, [self.explorer.stream, self.explorer.holds, self.replay.steps.stream], self.replay

    def state_dict(self) -> dict[str, Any]:
        """All that learning goes on from, as JSON values and arrays."""
        tensors, streams, replay = self._state_arrays()
        return {
            "counters": {name: getattr(self, name) for name in COUNTERS},
            "tensors": [tensor.numpy(force=True) for tensor in tensors],
            "streams": streams,
            "observations": self._last_obs,
            "replay": replay.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        tensors, streams, replay = self._state_arrays()
        vars(self).update({name: state["counters"][name] for name in COUNTERS})
        for tensor, saved in zip(tensors, state["tensors"], strict=True):
            tensor.data.copy_(tensor.new_tensor(saved))
        for stream, saved in zip(streams, state["streams"], strict=True):
            stream[:] = saved
        replay.load_state_dict(state["replay"])
        self._last_obs = state["observations"]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_HELPERS, "_picks_device", "backend"]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _HELPERS}

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """As SB3's, but a failed save leaves the earlier file whole."""
        if self.observation_space.shape is None:  # stock SB3 refuses n_steps with Dict observations
            self._dict_n_steps, exclude = self.n_steps, [*(exclude or ()), "n_steps"]
        plain, every = copy.copy(self), self.train_freq
        if isinstance(every, TrainFreq) and every.unit is TrainFrequencyUnit.STEP:
            plain.train_freq = every.frequency  # a number can be read without unpickling
        if isinstance(path, io.IOBase):
            return stable_baselines3.DQN.save(plain, path, exclude, include)  # type: ignore[arg-type]
        target = Path(path) if Path(path).suffix else Path(f"{path}.zip")
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            stable_baselines3.DQN.save(plain, file, exclude, include)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Any, env: Any = None, device: torch.device | str = "auto", *args: Any, **kwargs: Any) -> Self:
        """SB3's loader, which unpickles. `dqnlab.load` does not."""
        return super().load(path, env, devices.checked(device), *args, **kwargs)


_SIGNATURE = inspect.signature(stable_baselines3.DQN.__init__)
