"""The SB3 models that a run is made of."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import psutil
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.vec_env import VecEnv

from dqnlab import schedules
from dqnlab.agent.dqn import DQN
from dqnlab.common.errors import InputError
from dqnlab.settings import Settings

ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}
SB3_OPTIONS = (
    *("learning_rate", "buffer_size", "learning_starts", "batch_size", "tau", "gamma", "train_freq", "n_steps"),
    *("gradient_steps", "target_update_interval", "exploration_initial_eps", "exploration_final_eps"),
    "max_grad_norm",
)
OUR_OPTIONS = ("double_q", "loss", "advantage", "priority_exponent", "hold_random", "random_weights")


def options_of(settings: Settings) -> dict[str, Any]:
    network = {"net_arch": list(settings.net_arch), "activation_fn": ACTIVATIONS[settings.activation]}
    fraction = min(1.0, settings.exploration_steps / settings.steps)
    named = {name: getattr(settings, name) for name in SB3_OPTIONS + OUR_OPTIONS}
    return named | {"policy_kwargs": network, "exploration_fraction": fraction}


def _policy_name(observations: spaces.Space) -> str:
    return "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"


def blank(observations: spaces.Space, actions: spaces.Space, env: VecEnv | None = None, **options: Any) -> DQN:
    """An untrained model, which needs no environment. It leaves torch's random state as it was."""
    model = DQN(_policy_name(observations), env, _init_setup_model=False, **options)
    model.observation_space, model.action_space = observations, actions
    model.n_envs = env.num_envs if env else 1
    with torch.random.fork_rng(devices=[]):
        model._setup_model()
    return model


class Learner(DQN):
    """A DQN on a run's schedules, in which `learn` can be called a few steps at a time."""

    def __init__(self, settings: Settings, env: VecEnv, mirror: dict[str, list[int]] | None) -> None:
        _check_memory(settings, env)
        if settings.random_weights and not sum(settings.random_weights):
            raise InputError("random_weights cannot all be 0")
        # SB3 counts a step of all environments as one, and the settings count transitions.
        shared = math.gcd(settings.train_freq, settings.envs)
        rounds = {
            "train_freq": settings.train_freq // shared,
            "gradient_steps": settings.gradient_steps * settings.envs // shared,
            "target_update_interval": max(settings.target_update_interval, settings.envs),
        }
        options: dict[str, Any] = options_of(settings) | rounds | {"seed": settings.seed, "device": settings.device}
        super().__init__(_policy_name(env.observation_space), env, mirror=mirror, **options)
        self.target_update_interval = settings.target_update_interval
        self.round_steps = rounds["train_freq"] * settings.envs
        self._horizon, rate, decay = (settings.schedule_steps, settings.learning_rate, settings.learning_rate_decay)
        self.lr_schedule = lambda remaining: rate * (decay + (1 - decay) * remaining)
        self.exploration_schedule = lambda _: schedules.epsilon(settings, self.num_timesteps, self._episode_num)
        self.exploration_rate = self.exploration_schedule(1)
        self.set_logger(Logger(None, []))
        self._wanderers = list(enumerate(env.get_attr("wanderer"))) if settings.wander else []

    def _explore(self, epsilon: float) -> np.ndarray:
        actions = super()._explore(epsilon)
        for number, wanderer in self._wanderers:
            if (action := wanderer.choice()) is not None:
                actions[number] = action
        return actions

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        self._current_progress_remaining = max(0.0, 1 - num_timesteps / self._horizon)


def _check_memory(settings: Settings, env: VecEnv) -> None:
    space = env.observation_space
    features, parts = (get_flattened_obs_dim(space), space.values() if isinstance(space, spaces.Dict) else [space])
    stored = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
    widths = (features, *settings.net_arch, int(env.action_space.n))  # type: ignore[attr-defined]
    needs = {
        "buffer_size": settings.buffer_size * (2 * stored + 21 + 32 * bool(settings.priority_exponent)),
        "net_arch": 80 * sum(a * b for a, b in pairwise(widths)),  # with a run's copies
        "batch_size": 12 * settings.batch_size * max(widths) * (len(widths) + 1),
    }
    available = psutil.virtual_memory().available
    if sum(needs.values()) > available:
        name = max(needs, key=needs.__getitem__)
        raise InputError(
            f"{name} {getattr(settings, name)} cannot fit in memory: "
            f"the run needs {sum(needs.values()) / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB is free"
        )


def weights_of(network: torch.nn.Module) -> np.ndarray:
    return np.concatenate([parameter.numpy(force=True).ravel() for parameter in network.parameters()])


def set_weights(network: torch.nn.Module, weights: np.ndarray) -> None:
    start = 0
    for parameter in network.parameters():
        parameter.data.copy_(torch.from_numpy(weights[start : start + parameter.numel()]).view(parameter.shape))
        start += parameter.numel()


def first_layer(model: DQN, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of the first layer's weight and bias in `weights`."""
    outputs, inputs = next(model.q_net.parameters()).shape
    return weights[: outputs * inputs].reshape(outputs, inputs), weights[outputs * inputs :][:outputs]
