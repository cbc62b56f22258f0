"""Greedy actions outside training, by the quickest way that gives the policy's own answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from dqnlab.backends.compiled import CompiledBackend
from dqnlab.backends.encoding import for_each, is_vector
from dqnlab.backends.overrides import is_stock

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN

# Past these, torch's matrix products beat one row at a time.
_MOST_COMPILED_ROWS = 64
_MOST_COMPILED_PRODUCTS = 1_500_000


def in_space(space: spaces.Discrete, indices: np.ndarray) -> np.ndarray:
    """Actions as the environment takes them, from actions that are counted from 0."""
    return np.asarray(indices + space.start if space.start else indices, space.dtype)


def compiled_greedy(model: "DQN", observation: Any) -> np.ndarray | None:
    """Actions counted from 0, for one observation or a batch. None where the policy should be asked."""
    space = model.observation_space
    if type(observation) is not np.ndarray or not is_vector(space) or observation.shape[-1:] != space.shape:
        return None
    rows = observation.reshape(-1, observation.shape[-1])
    engine = model.engine if observation.ndim <= 2 and len(rows) <= _MOST_COMPILED_ROWS else None
    if not isinstance(engine, CompiledBackend) or (len(rows) - 1) * engine.net.size > _MOST_COMPILED_PRODUCTS:
        return None
    actions = np.empty(len(rows), np.int64)
    actions.fill(-1)
    engine.fill_greedy(rows, actions)
    return actions.reshape(observation.shape[:-1])


def greedy_policy(model: "DQN") -> Callable[[Any], Any]:
    if model.engine.name != "compiled" or not is_stock(model, "predict"):
        return lambda observation: model.predict(observation, deterministic=True)[0][()]
    space = model.action_space
    choices = list(in_space(space, np.arange(space.n)))
    fill, action = model.engine.fill_greedy, np.zeros(1, np.int64)

    def one_row(part: Any) -> np.ndarray:
        return np.asarray(part)[None]

    def policy(observation: Any) -> Any:
        action[0] = -1
        fill(for_each(observation, one_row), action)
        return choices[action.item()]

    return policy
