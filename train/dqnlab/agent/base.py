"""A DQN's options and parts: how they are set up, kept current and saved. `dqn.py` has the algorithm."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.dqn.dqn import DQN as StockDQN  # users may point `stable_baselines3.DQN` at our class

from dqnlab.agent import options, saving
from dqnlab.agent.exploration import Explorer
from dqnlab.agent.rendering import made_if_named
from dqnlab.agent.replay import DelegatedReplay, Replay, is_stock_buffer
from dqnlab.agent.shortcuts import Shortcuts
from dqnlab.backends import devices
from dqnlab.backends.base import Backend
from dqnlab.backends.compiled import CompiledBackend
from dqnlab.backends.coverage import is_faster_in_torch
from dqnlab.backends.graphs import GraphBackend
from dqnlab.backends.pytorch import TorchBackend
from dqnlab.backends.tabular import CompiledTable, TorchTable

_STOCK_SIGNATURE = inspect.signature(StockDQN.__init__)
_TRANSIENT = ("_backend", "_replay", "_explorer", "_shortcuts", "_loss", "_trusted", "_is_unrecorded")
_EXPLORER_RNG, _REPLAY_RNG = range(2)


class BaseDQN(StockDQN):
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
    _is_unrecorded = False  # whether the logger has yet to hear of the latest update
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
        filters: int = 0,
        tabular: bool = False,
        mask_actions: bool = False,
        illegal_penalty: float = 0.0,
        weight_decay: float = 0.0,
        backend: str = "auto",
        **kwargs: Any,
    ) -> None:
        self.double_q, self.loss, self.advantage, self.weight_decay = double_q, loss, advantage, weight_decay
        self.priority_exponent, self.mirror = priority_exponent, mirror
        self.hold_random, self.random_weights, self.backend = hold_random, random_weights, backend
        self.layer_norm, self.dueling, self.quantiles, self.filters = layer_norm, dueling, quantiles, filters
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
            raise ValueError(
                "the compiled back end needs dense layers or one convolution, ReLU or tanh, Adam and the CPU"
            )

    def _backend_class(self) -> Any:
        compiled, on_torch = (CompiledTable, TorchTable) if self.tabular else (CompiledBackend, TorchBackend)
        if self.backend == "auto" and not self.tabular and GraphBackend.covers(self.policy):
            return GraphBackend
        if self.backend == "torch" or not compiled.covers(self.policy):
            return on_torch
        may_switch = self.backend == "auto" and self.env is not None  # a model with no environment only acts
        return on_torch if may_switch and is_faster_in_torch(self.policy, self.batch_size) else compiled

    @property
    def engine(self) -> Backend:
        """The back end in use; its `name` is "compiled" or "torch"."""
        networks = self.policy._modules
        if networks.get("q_net") is self.q_net and networks.get("q_net_target") is not self.q_net_target:
            self.policy.q_net_target = self.q_net_target  # SB3 trains against the model's, if a user has set another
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

    def _look_at_classes(self) -> None:
        """For methods that were patched. It takes too long to do at each step."""
        if type(self._backend) is not self._backend_class():
            self._backend = None
        if isinstance(self._replay, Replay) and not is_stock_buffer(self._replay.buffer):
            self._replay = None
        self._shortcuts = None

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

    def _new_rng(self, purpose: int) -> np.ndarray:
        seed = np.random.randint(2**31) if self.seed is None else self.seed
        return np.random.SeedSequence([seed, purpose, self.num_timesteps]).generate_state(1, np.uint64)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self.seed, self._explorer, self._shortcuts = seed, None, None
            if isinstance(self._replay, Replay):
                self._replay.transitions.rng[:] = self._new_rng(_REPLAY_RNG)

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
