"""One training run in memory: learn, evaluate, and decide when to stop. It writes no file."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from dqnlab import models, schedules, zips
from dqnlab.agent.dqn import DQN
from dqnlab.aids import Scaling, mirror_of
from dqnlab.backends.encoding import for_each
from dqnlab.common.errors import InputError
from dqnlab.episodes import Policy, greedy
from dqnlab.judges import Candidate, judge_for
from dqnlab.settings import Settings
from dqnlab.task import Task
from dqnlab.training_env import TrainingEnv

_CHUNK = 100  # steps between the moments at which a run may average, evaluate, save or stop


class Session:
    def __init__(self, settings: Settings) -> None:
        self.task = Task.named(settings.env, **settings.env_kwargs).overridden(maze=settings.maze)
        self.eval_env = env = self.task.on_mazes("validation").make()
        start = zips.load(settings.init, env, device="cpu") if settings.init else None
        self.settings = settings = _shaped_like(start, settings) if start else settings
        space = env.observation_space
        self._scaling = Scaling(self.task, space, settings.scale_inputs) if isinstance(space, spaces.Box) else None
        self.returns: list[float] = []
        self.envs = [
            TrainingEnv(self.task.make(), settings, number, self._scaling, self.returns)
            for number in range(settings.envs)
        ]
        copies = DummyVecEnv([partial(self.envs.__getitem__, number) for number in range(settings.envs)])
        self.learner = models.Learner(settings, copies, mirror_of(self.task, env) if settings.mirror else None)
        self._actor = models.blank(space, env.action_space, device="cpu", **models.options_of(settings))
        if start:
            weights = models.weights_of(start.q_net)
            if self._scaling:
                self._scaling.unfold(*models.first_layer(start, weights))
            for network in (self.learner.q_net, self.learner.q_net_target):
                models.set_weights(network, weights)
        self.learner.learn(0)  # resets the environments
        self.judge = judge_for(settings, env, self._policy_of)
        self.history: list[dict[str, float]] = []
        self.diverged, self.seconds = False, 0.0
        self._weights = models.weights_of(self.learner.q_net)
        self._chunk = math.ceil(min(_CHUNK, settings.eval_every) / self.learner.round_steps) * self.learner.round_steps
        self._next_evaluation = settings.eval_every

    @property
    def steps(self) -> int:
        return self.learner.num_timesteps

    @property
    def ending(self) -> str | None:
        """Why the run is over, or None while it is not."""
        settings = self.settings
        if self.diverged:
            return "diverged"
        if settings.early_stop and self.judge.solved_at is not None:
            return "stopping rule"
        if 0 < settings.max_episodes <= len(self.returns):
            return "episode budget"
        return "budget" if self.steps + self.learner.round_steps > settings.steps else None

    def advance(self) -> bool:
        """Learn for a few steps. Returns whether that added a row to `history`."""
        began, settings, learner = time.perf_counter(), self.settings, self.learner
        if settings.growing_batch:
            learner.batch_size = min(settings.batch_size, max(self.steps, settings.learning_starts, 1))
        learner.n_steps = schedules.n_steps(settings, self.steps - self.steps % self._chunk, self.judge.has_succeeded)
        affordable = (settings.steps - self.steps) // learner.round_steps * learner.round_steps
        steps = min(self._chunk - self.steps % self._chunk, affordable)
        learner.learn(steps, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        self.diverged = not math.isfinite(learner.last_loss or 0)
        score = None
        if self.steps % self._chunk == 0 and not self.diverged:
            if settings.average_steps:
                self._weights = self._current_weights()
            if self.judge.is_due(self.returns, learner.exploration_rate) or self.steps >= self._next_evaluation:
                if not settings.average_steps:
                    self._weights = self._current_weights()
                score = self.judge.consider(self._weights, self.steps)
                self._next_evaluation = self.steps + max(settings.eval_every, self.steps // 25)
        self.seconds += time.perf_counter() - began
        if score is not None:
            self.history.append(self._row(score))
        return score is not None

    def _current_weights(self) -> np.ndarray:
        weights = models.weights_of(self.learner.q_net)
        window = min(self.settings.average_steps, (self.steps - self.settings.learning_starts) / 4)
        if not np.isfinite(weights).all():
            self.diverged = True
            return self._weights
        return weights + math.exp(-self._chunk / window) * (self._weights - weights) if window > 0 else weights

    def _row(self, score: float) -> dict[str, float]:
        loss = self.learner.last_loss
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "score": score,
            "return": fmean(self.returns[-20:]) if self.returns else math.nan,
            "loss": math.nan if loss is None else loss,
            "epsilon": self.learner.exploration_rate,
        }

    def latest(self) -> Candidate:
        is_kept_up = self.diverged or self.settings.average_steps
        return Candidate((), self.steps, self._weights if is_kept_up else self._current_weights())

    def winner(self) -> Candidate:
        unseen = not self.history or self.history[-1]["steps"] < self.steps
        weights = self._weights if self.diverged else self._current_weights()
        return self.judge.winner(Candidate((), self.steps, weights) if unseen else None)

    def actor(self, weights: np.ndarray) -> DQN:
        """A model with these weights that takes raw observations. It is the same object each time."""
        weights = weights.copy()
        if self._scaling:
            self._scaling.fold(*models.first_layer(self._actor, weights))
        models.set_weights(self._actor.q_net, weights)
        return self._actor

    def _policy_of(self, weights: np.ndarray) -> Policy:
        return greedy(self.actor(weights))

    def state(self) -> dict[str, Any]:
        """All that `restore` needs, as JSON values and arrays."""
        return self.learner.state_dict() | {
            "envs": [env.state() for env in self.envs],
            "judge": self.judge.state(),
            "returns": np.array(self.returns),
            "own": {name: getattr(self, name) for name in ("history", "diverged", "seconds")},
            "weights": self._weights,
            "next_evaluation": self._next_evaluation,
        }

    def restore(self, state: Mapping[str, Any]) -> bool:
        """Returns False if the open episodes could not be played again, and so were closed."""
        learner = self.learner
        learner.load_state_dict(state)
        vars(self).update({name: state["own"][name] for name in ("history", "diverged", "seconds")})
        self.judge.restore(state["judge"])
        self.returns[:] = state["returns"].tolist()
        self._weights, self._next_evaluation = state["weights"], state["next_evaluation"]
        last = state["observations"]
        exact = True
        for number, (env, saved) in enumerate(zip(self.envs, state["envs"], strict=True)):
            exact &= _same(env.restore(saved), for_each(last, lambda rows, number=number: rows[number]))
        if not exact:
            learner._last_obs = None
            learner.learn(0, reset_num_timesteps=False)
        return exact

    def close(self) -> None:
        for env in (*self.envs, self.eval_env):
            env.close()


def _same(observation: Any, saved: Any) -> bool:
    if isinstance(saved, dict):
        return observation is not None and all(_same(observation[key], saved[key]) for key in saved)
    return observation is not None and np.array_equal(np.asarray(observation, saved.dtype), saved)


def _shaped_like(start: DQN, settings: Settings) -> Settings:
    names = {kind: name for name, kind in models.ACTIVATIONS.items()}
    if start.policy.activation_fn not in names:
        raise InputError(f"{settings.init} uses {start.policy.activation_fn.__name__}; a run needs ReLU or Tanh")
    return replace(settings, net_arch=tuple(start.policy.net_arch), activation=names[start.policy.activation_fn])
