"""Scoring a model that is in memory, whether it is dqnlab's DQN or SB3's."""

import copy
from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecMonitor, VecNormalize, VecTransposeImage

from dqnlab.agent.dqn import DQN
from dqnlab.common.control import Progress
from dqnlab.common.errors import InputError
from dqnlab.evaluation.scores import Evaluation, score_policy
from dqnlab.tasks.profile import TaskProfile
from dqnlab.wrappers.statistics import RunningStatistics


def own_env(model: Any) -> gym.Env:
    """A copy of the environment that it learns in, so that scoring it does not disturb its open episode."""
    env = model.get_env()
    while isinstance(env, VecEnvWrapper) and type(env) in (VecMonitor, VecNormalize, VecTransposeImage):
        env = env.venv
    if not isinstance(env, DummyVecEnv):
        raise InputError("this model has no environment that can be copied; name one with env=")
    return copy_of(env.envs[0])


def copy_of(env: gym.Env) -> gym.Env:
    while isinstance(env, Monitor):  # it may hold an open log
        env = env.env
    try:
        env, spec = copy.deepcopy(env), env.unwrapped.spec
    except TypeError as error:
        raise InputError(f"the environment cannot be copied ({error}); give env= a function that makes one") from None
    env.unwrapped.spec = spec  # an environment that is copied by making it again has lost it
    (statistics := RunningStatistics([env])).freeze_for_scoring(statistics.state_dict())
    return env


def score_model(model: Any, task: TaskProfile, name: str, seeds: range, target: float | None) -> Evaluation:
    if model.action_space.n != task.actions:
        raise InputError(f"the model has {model.action_space.n} actions, and {name} has {task.actions}")
    normalizer = model.get_vec_normalize_env()
    act = task.greedy_policy(model) if isinstance(model, DQN) else None
    is_turned = (
        model.observation_space.shape != task.env.observation_space.shape
    )  # `predict` turns an image, or refuses

    def policy(observation: Any, info: dict[str, Any]) -> int:
        observation = normalizer.normalize_obs(observation) if normalizer else observation
        if act and not is_turned:
            return act(observation, info)
        try:
            return model.predict(observation, deterministic=True)[0].item()
        except ValueError as error:
            raise InputError(f"the model cannot act in {name}: {error}") from None

    return score_policy(policy, task, name, seeds, target, Progress())
