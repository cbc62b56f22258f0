"""A DQN as a zip that plain SB3 loads, and as the state from which learning goes on exactly."""

import copy
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from dqnlab.agent.options import plain_options
from dqnlab.agent.replay import Replay
from dqnlab.backends.adam import moments
from dqnlab.common.files import replacing

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN

COUNTERS = (
    "num_timesteps",
    "_episode_num",
    "_n_calls",
    "_n_updates",
    "_current_progress_remaining",
    "exploration_rate",
)


def save(model: "DQN", path: Any, exclude: Iterable[str] | None, include: Iterable[str] | None) -> None:
    plain, exclude = copy.copy(model), list(exclude or ())
    vars(plain).update(plain_options(model))
    if model.observation_space.shape is None:  # stock SB3 refuses n_steps with Dict observations
        vars(plain)["_dict_n_steps"] = model.n_steps
        exclude.append("n_steps")
    if isinstance(model.train_freq, TrainFreq) and model.train_freq.unit is TrainFrequencyUnit.STEP:
        plain.train_freq = model.train_freq.frequency  # a number can be read without unpickling
    if model._vec_normalize_env is not None:
        plain.normalized_observations = bool(model._vec_normalize_env.norm_obs)
    if isinstance(path, io.IOBase):
        return BaseAlgorithm.save(plain, path, exclude, include)  # type: ignore[arg-type]
    target = Path(path) if Path(path).suffix else Path(f"{path}.zip")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        BaseAlgorithm.save(plain, file, exclude, include)  # type: ignore[arg-type]


def _tensors(model: "DQN") -> list[torch.Tensor]:
    adam = [moments(model.policy.optimizer, parameter) for parameter in model.q_net.parameters()]
    return [*model.policy.parameters(), *(state[key] for state in adam for key in sorted(state))]


def _stock_replay(model: "DQN") -> Replay:
    if not isinstance(replay := model.replay, Replay):
        raise ValueError("a state_dict needs one of SB3's own buffers, without VecNormalize or optimize_memory_usage")
    return replay


def state_dict(model: "DQN") -> dict[str, Any]:
    return {
        "counters": {name: getattr(model, name) for name in COUNTERS},
        "tensors": [tensor.numpy(force=True) for tensor in _tensors(model)],
        "observations": model._last_obs,
        "explorer": model.explorer.state_dict(),
        "replay": _stock_replay(model).state_dict(),
    }


def load_state_dict(model: "DQN", state: Mapping[str, Any]) -> None:
    if "streams" in state:  # an earlier layout
        rng, holds, replay_rng = state["streams"]
        state = {**state, "explorer": {"rng": rng, "holds": holds}, "replay": state["replay"] | {"rng": replay_rng}}
    vars(model).update({name: state["counters"][name] for name in COUNTERS})
    for tensor, saved in zip(_tensors(model), state["tensors"], strict=True):
        tensor.detach().copy_(tensor.new_tensor(saved))
    model.explorer.load_state_dict(state["explorer"])
    _stock_replay(model).load_state_dict(state["replay"])
    model._last_obs = state["observations"]
