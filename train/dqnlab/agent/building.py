"""A DQN from its spaces and plain options, as runs and the zip loader need it."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from dqnlab.agent.dqn import DQN
from dqnlab.agent.frames import FrameBuffer, is_worth_frames


def policy_name(observations: spaces.Space, nature_cnn: bool) -> str:
    return "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "CnnPolicy" if nature_cnn else "MlpPolicy"


def untrained(
    observations: spaces.Space,
    actions: spaces.Space,
    env: VecEnv | None = None,
    nature_cnn: bool = False,
    **options: Any,
) -> DQN:
    """A model that needs no environment. It leaves torch's random state as it was."""
    if (nature_cnn or options.get("filters")) and is_worth_frames(
        observations
    ):  # SB3's own buffer may be too large even to be left empty
        options = {"replay_buffer_class": FrameBuffer} | options
    model = DQN(policy_name(observations, nature_cnn), env, _init_setup_model=False, **options)
    model.observation_space, model.action_space = observations, actions  # type: ignore[assignment]
    model.n_envs = env.num_envs if env else 1
    with torch.random.fork_rng(devices=[]):
        model._setup_model()
    return model
