"""Actions outside training, by the quickest way that gives the policy's own answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces

from dqnlab.agent.masks import MASK_KEY, illegal_rows
from dqnlab.backends.compiled import CompiledBackend
from dqnlab.backends.encoding import for_each
from dqnlab.backends.overrides import is_stock

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN

# Past these, torch's matrix products beat one row at a time.
_MOST_COMPILED_ROWS = 64
_MOST_COMPILED_PRODUCTS = 1_500_000


def in_space(space: spaces.Discrete, indices: np.ndarray) -> np.ndarray:
    """Actions as the environment takes them, from actions that are counted from 0."""
    return np.asarray(indices + space.start if space.start else indices, space.dtype)


def predict(model: "DQN", observation: Any, state: Any, start: Any, deterministic: bool, masks: Any) -> tuple[Any, Any]:
    """`DQN.predict`. Each observation tosses its own coin."""
    space, illegal = model.action_space, _illegal(model, observation, masks)
    indices = _compiled_greedy(model, observation, illegal)
    if indices is None and illegal is None:
        indices, state = model.policy.predict(observation, state, start, deterministic)
    elif indices is None:
        indices = _masked_greedy(model, observation, illegal)
    actions = in_space(space, indices)
    if not deterministic:
        for row in np.flatnonzero(np.random.rand(actions.size) < model.exploration_rate):
            actions.flat[row] = (
                space.sample() if illegal is None else space.sample((~illegal[row % len(illegal)]).view(np.int8))
            )
    return actions, state


def _illegal(model: "DQN", observation: Any, masks: Any) -> Any:
    """[observation, action], or one row for all observations, or None."""
    if masks is None and model.mask_actions and isinstance(observation, dict):
        masks = observation.get(MASK_KEY)
    if masks is None:
        return None
    illegal = illegal_rows(masks, int(model.action_space.n))
    if any(map(all, illegal.tolist())):
        raise ValueError("the action mask allows no action")
    return illegal


def _for_rows(illegal: np.ndarray | None, rows: int) -> Any:
    return illegal if illegal is None or len(illegal) == rows else np.broadcast_to(illegal, (rows, illegal.shape[1]))


def _compiled_greedy(model: "DQN", observation: Any, illegal: np.ndarray | None) -> np.ndarray | None:
    """Actions counted from 0, for one observation or a batch. None where the policy should be asked."""
    shape = model.observation_space.shape
    if shape is None or not isinstance(observation, np.ndarray | np.integer | int):
        return None
    given = np.asarray(observation)
    is_single = given.shape == shape
    if not is_single and (given.ndim == 0 or given.shape[1:] != shape):
        return None
    rows, engine = given[None] if is_single else given, model._backend
    if not (isinstance(engine, CompiledBackend) and engine.acts_for(model.policy)):
        engine = model.engine
    if not isinstance(engine, CompiledBackend) or not len(rows):
        return None
    is_large = len(rows) > _MOST_COMPILED_ROWS or (len(rows) - 1) * engine.products > _MOST_COMPILED_PRODUCTS
    if is_large and engine.net.one_hot is None:
        return None
    actions = np.empty(len(rows), np.int64)
    actions.fill(-1)
    engine.fill_greedy(rows, actions, _for_rows(illegal, len(rows)))
    return actions.reshape(()) if is_single else actions


@torch.no_grad()
def _masked_greedy(model: "DQN", observation: Any, illegal: np.ndarray) -> np.ndarray:
    model.policy.set_training_mode(False)
    tensors, is_batch = model.policy.obs_to_tensor(observation)
    q = model.policy.q_net(tensors).cpu().numpy()
    actions = np.where(_for_rows(illegal, len(q)), -np.inf, np.nan_to_num(q)).argmax(axis=1)
    return actions if is_batch else actions.reshape(())


def greedy_policy(model: "DQN") -> Callable[..., Any]:
    def predicted(observation: Any, mask: Any = None) -> Any:
        masks = {} if mask is None else {"action_masks": mask}
        return model.predict(observation, deterministic=True, **masks)[0][()]

    if model.engine.name != "compiled" or not is_stock(model, "predict"):
        return predicted
    space, is_dict = model.action_space, model.observation_space.shape is None
    choices = list(in_space(space, np.arange(space.n)))
    fill, action = model.engine.fill_greedy, np.zeros(1, np.int64)

    def one_row(part: Any) -> np.ndarray:
        return np.asarray(part)[None]

    def compiled(observation: Any, mask: Any = None) -> Any:
        action[0] = -1
        if mask is None and not is_dict:
            fill(np.asarray(observation)[None], action)
        else:
            fill(for_each(observation, one_row), action, _illegal(model, observation, mask))
        return choices[action.item()]

    return compiled
