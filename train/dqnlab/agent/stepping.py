"""A DummyVecEnv's step, without the deep copies that cost more than most environments do."""

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn


def step(env: VecEnv, actions: np.ndarray) -> VecEnvStepReturn:
    if type(env) is not DummyVecEnv or env.keys != [None]:
        return env.step(actions)
    observations, rewards, dones, infos = env.buf_obs[None], env.buf_rews, env.buf_dones, []  # type: ignore[index]
    for number, action in enumerate(actions.tolist()):
        single = env.envs[number]
        observation, rewards[number], terminated, truncated, info = single.step(action)
        info = {**info, "TimeLimit.truncated": truncated and not terminated}
        done = dones[number] = terminated or truncated
        if done:
            info["terminal_observation"] = np.array(observation)  # reset may write over it
            observation, env.reset_infos[number] = single.reset()
        observations[number] = observation
        infos.append(info)
    env.buf_infos = infos
    return observations.copy(), rewards.copy(), dones.copy(), infos
