"""A DQN as a zip that plain SB3 loads, and as the state from which learning goes on exactly."""

import copy
import io
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from dqnlab.agent.frames import FrameBuffer
from dqnlab.agent.options import plain_options
from dqnlab.agent.replay import Replay
from dqnlab.backends.adam import moments
from dqnlab.backends.layers import Head, head_of
from dqnlab.common.files import replacing

if TYPE_CHECKING:
    from dqnlab.agent.base import BaseDQN

COUNTERS = (
    "num_timesteps",
    "_episode_num",
    "_n_calls",
    "_n_updates",
    "_current_progress_remaining",
    "exploration_rate",
)
_MOST_STOCK_BYTES = 4 * 10**9


def save(model: "BaseDQN", path: Any, exclude: Iterable[str] | None, include: Iterable[str] | None) -> None:
    plain, exclude = copy.copy(model), list(exclude or ())
    vars(plain).update(plain_options(model))
    if model.observation_space.shape is None:  # stock SB3 refuses n_steps with Dict observations
        vars(plain)["_dict_n_steps"] = model.n_steps
        exclude.append("n_steps")
    if isinstance(model.train_freq, TrainFreq) and model.train_freq.unit is TrainFrequencyUnit.STEP:
        plain.train_freq = model.train_freq.frequency  # a number can be read without unpickling
    if model._vec_normalize_env is not None:
        plain.normalized_observations = bool(model._vec_normalize_env.norm_obs)
    if model.layer_norm:
        plain.policy_kwargs = model.policy_kwargs | {"activation_fn": model.policy.activation_fn}
    if model.replay_buffer_class is FrameBuffer:  # plain SB3 makes its own on loading, and must find room for it
        picture = model.observation_space.low.nbytes  # type: ignore[attr-defined]
        plain.replay_buffer_class, plain.buffer_size = None, min(model.buffer_size, _MOST_STOCK_BYTES // picture // 2)
    if model.filters:
        plain.policy_kwargs = plain.policy_kwargs | {"features_extractor_class": model.policy.features_extractor_class}
    if head := head_of(model.q_net):
        vars(plain)["get_parameters"] = partial(_folded, model, head)
        exclude.append("get_parameters")
    if isinstance(path, io.IOBase):
        return BaseAlgorithm.save(plain, path, exclude, include)  # type: ignore[arg-type]
    target = Path(path) if Path(path).suffix else Path(f"{path}.zip")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        BaseAlgorithm.save(plain, file, exclude, include)  # type: ignore[arg-type]


def _head_keys(model: "BaseDQN") -> list[str]:
    """The names of the last layers' parameters in the policy's state."""
    last = len(model.q_net.q_net) - 1
    return [f"{network}.q_net.{last}.{name}" for network in ("q_net", "q_net_target") for name in ("weight", "bias")]


def _folded(model: "BaseDQN", head: Head) -> dict[str, Any]:
    """Parameters for a plain last layer. The head's own go with the optimiser's, where SB3 overlooks them."""
    weights, optimizer = model.policy.state_dict(), model.policy.optimizer.state_dict()
    own = {key: weights[key] for key in _head_keys(model)}
    weights.update({key: head.shape.fold(parameter) for key, parameter in own.items()})
    last, state = optimizer["param_groups"][0]["params"][-2:], optimizer["state"]
    own_state = {number: state.pop(number) for number in last if number in state}
    optimizer["head"] = {"shape": list(head.shape), "weights": own, "state": own_state}
    return model.get_parameters() | {"policy": weights, "policy.optimizer": optimizer}


def unfolded(model: "BaseDQN", weights: Any, optimizer: Any) -> tuple[Any, Any]:
    """The states of a policy and its optimiser as a zip holds them, made to fit this model's head, if it has one."""
    head = head_of(model.q_net)
    if head is None or len(weights.get(_head_keys(model)[0], ())) != head.shape.actions:
        return weights, optimizer
    saved = (optimizer or {}).get("head", {})
    if saved.get("shape") == list(head.shape):
        return weights | saved["weights"], optimizer | {"state": optimizer["state"] | saved["state"]}
    if optimizer:
        last = model.policy.optimizer.state_dict()["param_groups"][0]["params"][-2:]
        optimizer = optimizer | {"state": {key: kept for key, kept in optimizer["state"].items() if key not in last}}
    return weights | {key: head.shape.unfold(weights[key]) for key in _head_keys(model) if key in weights}, optimizer


def plain_activation(text: str) -> str:
    """What a zip's data says of `activation_fn`, as it would be without `layer_norm`."""
    name = re.fullmatch(
        r"functools\.partial\(<class '[\w.]+\.Sequential'>, GroupNorm\(1, 1, [^()]*\), (\w+)\([^()]*\)\)", text
    )
    return str(getattr(torch.nn, name[1], text)) if name else text


def _tensors(model: "BaseDQN") -> list[torch.Tensor]:
    adam = [moments(model.policy.optimizer, parameter) for parameter in model.q_net.parameters() if not model.tabular]
    return [*model.policy.parameters(), *(state[key] for state in adam for key in sorted(state))]


def _stock_replay(model: "BaseDQN") -> Replay:
    if not isinstance(replay := model.replay, Replay):
        raise ValueError("a state_dict needs one of SB3's own buffers, without VecNormalize or optimize_memory_usage")
    return replay


def state_dict(model: "BaseDQN") -> dict[str, Any]:
    return {
        "counters": {name: getattr(model, name) for name in COUNTERS},
        "tensors": [tensor.numpy(force=True) for tensor in _tensors(model)],
        "observations": model._last_obs,
        "illegal": model._illegal,
        "explorer": model.explorer.state_dict(),
        "replay": _stock_replay(model).state_dict(),
    }


def load_state_dict(model: "BaseDQN", state: Mapping[str, Any]) -> None:
    if "streams" in state:  # an earlier layout
        rng, holds, replay_rng = state["streams"]
        state = {**state, "explorer": {"rng": rng, "holds": holds}, "replay": state["replay"] | {"rng": replay_rng}}
    vars(model).update({name: state["counters"][name] for name in COUNTERS})
    for tensor, saved in zip(_tensors(model), state["tensors"], strict=True):
        tensor.detach().copy_(tensor.new_tensor(saved))
    model.explorer.load_state_dict(state["explorer"])
    _stock_replay(model).load_state_dict(state["replay"])
    model._last_obs, model._illegal = state["observations"], state.get("illegal")
