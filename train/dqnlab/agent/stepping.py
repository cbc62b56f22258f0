"""A DummyVecEnv's step, without the deep copies that cost more than most environments do."""

from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from dqnlab.backends.overrides import is_stock

_IMMUTABLE = (bool, int, float, str, np.number, np.bool_)


def can_step_directly(env: VecEnv | None) -> bool:
    return (
        type(env) is DummyVecEnv
        and env.keys == [None]
        and is_stock(env, "step", "step_async", "step_wait", "_save_obs", "_obs_from_buf")
    )


def step_directly(env: Any, actions: np.ndarray, outcome: Any = None) -> VecEnvStepReturn:
    """The values in its infos are still the environments' own. `outcome` is of a lone one that has stepped already."""
    observations, rewards, dones, infos = env.buf_obs[None], env.buf_rews, env.buf_dones, []
    for number, single in enumerate(env.envs):
        observation, rewards[number], terminated, truncated, info = outcome or single.step(actions[number])
        info = {**info, "TimeLimit.truncated": truncated and not terminated}
        done = dones[number] = terminated or truncated
        if done:
            info["terminal_observation"] = deepcopy(observation)  # reset may write over it
            observation, env.reset_infos[number] = single.reset()
        observations[number] = observation
        infos.append(info)
    env.actions, env.buf_infos = actions, infos
    return observations.copy(), rewards.copy(), dones.copy(), infos


def detach(infos: list[dict[str, Any]]) -> None:
    """Copy what an environment could change later, for code that may keep it."""
    for info in infos:
        for key, value in info.items():
            if not isinstance(value, _IMMUTABLE):
                info[key] = value.copy() if type(value) is np.ndarray else deepcopy(value)
