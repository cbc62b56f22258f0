"""SB3's rounds of acting and training, for one environment that no callback watches.

A small numpy call costs as much as a kernel, so the steps within an episode make no arrays. They reuse a few.
"""

import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from dqnlab.agent.acting import in_space
from dqnlab.agent.stepping import step_directly

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN


def can_go_solo(model: "DQN") -> bool:
    """Whether nothing is overridden that `learn_solo` would skip."""
    every = model.train_freq
    if not (isinstance(every, TrainFreq) and every.unit is TrainFrequencyUnit.STEP and every.frequency > 0):
        return False
    if model.env is None or model.n_envs > 1 or model.mask_actions:
        return False
    shortcuts = model._revalidate()
    is_stock = shortcuts.stock_start and shortcuts.stock_loop and shortcuts.acting and shortcuts.episode_statistics
    return is_stock and model.env is shortcuts.direct_env and model._replay.direct


def learn_solo(model: "DQN", steps: int, log_interval: int | None = None, deadline: float = math.inf) -> None:
    """Whole rounds, until the model has taken so many steps or the monotonic clock has passed the deadline."""
    model._revalidate()
    vec_env: Any = model.env
    space, replay, buffer = vec_env.observation_space, model._replay, model._replay.buffer
    step, choices = vec_env.envs[0].step, list(in_space(model.action_space, np.arange(model.action_space.n)))
    actions, rewards = np.zeros(1, np.int64), np.zeros(1, np.float32)
    before, after = np.zeros((2, 1, *space.shape), space.dtype)
    before[...], chosen, explore = model._last_obs, actions.data, model._explorer.explore
    fill_greedy, fill_next = (model._backend.greedy_filler(observations, actions) for observations in (before, after))
    one_round, starts = range(model.train_freq.frequency), model.learning_starts  # type: ignore[union-attr]
    updates = model.gradient_steps if model.gradient_steps >= 0 else len(one_round)
    while model.num_timesteps < steps and time.monotonic() < deadline:
        if model.priority_exponent:
            replay.read_errors()
        for _ in one_round:
            explore(1.0 if model.num_timesteps < starts else model.exploration_rate, model.hold_random, actions)
            if chosen[0] < 0:
                fill_greedy()
            outcome = observation, reward, terminated, truncated, info = step(choices[chosen[0]])
            model.num_timesteps += 1
            if terminated or truncated or "episode" in info:
                model._take_in(buffer, actions, step_directly(vec_env, actions, outcome), log_interval)
                before[...] = model._last_obs
                continue
            after[0], rewards[0] = observation, reward
            replay.store(before, after, actions, rewards)
            before, after, fill_greedy, fill_next = after, before, fill_next, fill_greedy
            model._last_obs = before
            model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
            model._on_step()
        if updates and model.num_timesteps > starts:
            model.train(updates, model.batch_size)
