"""Saving zips that plain SB3 loads, and rebuilding a DQN and its environment from any such zip."""

import io
import json
import re
import sys
import zipfile
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import torch
from gymnasium import spaces
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from dqnlab.agent.dqn import DQN
from dqnlab.archive import OUR_MEMBER, ZIP_FORMAT, Archive
from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, replacing
from dqnlab.config import read_toml
from dqnlab.models import OUR_OPTIONS, SB3_OPTIONS, blank
from dqnlab.presets import env_id
from dqnlab.task import Task
from dqnlab.zip_spaces import read_space

_COUNTERS = ("num_timesteps", "_n_updates", "_n_calls", "_episode_num", "exploration_rate")
_STATE = (*_COUNTERS, "_current_progress_remaining", "_total_timesteps")
_ACTIVATIONS = (
    *("ReLU", "Tanh", "ELU", "LeakyReLU", "GELU", "SiLU", "SELU", "CELU", "Mish", "Sigmoid", "Softplus", "Softsign"),
    *("ReLU6", "PReLU", "Hardtanh", "Hardswish", "Hardsigmoid", "LogSigmoid", "Tanhshrink", "Identity"),
)
_OPTIMIZERS = ("Adam", "AdamW", "RMSprop", "SGD", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam")
_CLASSES = {
    "activation_fn": [getattr(torch.nn, name) for name in _ACTIVATIONS],
    "optimizer_class": [RMSpropTFLike, *(getattr(torch.optim, name) for name in _OPTIMIZERS)],
}
_FLATTENING = r"<class 'stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor'>"


def save(path: PathLike, model: DQN, task: Task, **facts: Any) -> None:
    content = io.BytesIO()
    model.q_net_target.load_state_dict(model.q_net.state_dict())
    model.save(content)
    with zipfile.ZipFile(content, "a") as archive:
        ours = {"format": ZIP_FORMAT, "env": task.id, "env_kwargs": task.kwargs}
        archive.writestr(OUR_MEMBER, json.dumps(ours | facts))
    with replacing(path) as file:
        file.write(content.getbuffer())


def load(source: PathLike, env: Any = None, device: str = "auto", **options: Any) -> DQN:
    """The DQN in a zip, a run's folder or a shipped model. `options` replace its saved settings."""
    return rebuild(Archive(source), env, device, **options)


def rebuild(archive: Archive, env: Any = None, device: str = "auto", **options: Any) -> DQN:
    try:
        return _rebuild(archive, env, device, options)
    except InputError as error:
        raise archive.refusal(str(error)) from None
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RuntimeError, MemoryError) as error:
        raise archive.refusal(f"its contents do not make a DQN ({type(error).__name__}: {error!s:.120})") from None


def _rebuild(archive: Archive, env: Any, device: str, options: dict[str, Any]) -> DQN:
    data = archive.data
    policy = data["policy_class"]["__module__"]
    if policy != "stable_baselines3.dqn.policies":
        kind = "another algorithm's" if re.match(r"(stable_baselines3|sb3_contrib|sbx)\.", policy) else "a custom"
        raise InputError(f"it holds {kind} policy ({policy}), not SB3's DQN")
    observations, actions = read_space(data["observation_space"]), read_space(data["action_space"])
    weights, optimizer = archive.tensors("policy.pth"), archive.tensors("policy.optimizer.pth")
    if not all(re.match(r"q_net(_target)?\.q_net\.\d+\.", name) for name in weights):
        raise InputError("its network has a CNN or a custom feature extractor, and only MLPs can be rebuilt")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError("its weights hold NaN or infinity")
    if env is not None:
        env = DQN._wrap_env(env) if not isinstance(env, str) else DQN._wrap_env(Task.named(env).make())
        if _layout(env.observation_space) != _layout(observations) or env.action_space != actions:
            raise InputError(
                f"it is for another environment: it takes {_layout(observations)} and gives {actions}, "
                f"and this one has {_layout(env.observation_space)} and {env.action_space}"
            )
        observations = env.observation_space
    names = (*SB3_OPTIONS, *OUR_OPTIONS, "exploration_fraction", "mirror")
    saved = {name: data[name] for name in names if isinstance(data.get(name), int | float | str | list)}
    if "learning_rate" not in saved and optimizer:  # a pickled schedule, which stays where it had got to
        saved["learning_rate"] = optimizer["param_groups"][0]["lr"]
    saved["policy_kwargs"] = _policy_kwargs(data["policy_kwargs"], weights)
    model = blank(observations, actions, env, device=device, **saved | options)
    model.policy.load_state_dict(weights)
    if optimizer:
        count = len(list(model.q_net.parameters()))  # before SB3 2.4 the target's were listed too
        group = optimizer["param_groups"][0]
        current = model.policy.optimizer.state_dict()["param_groups"][0]
        model.policy.optimizer.load_state_dict(
            {"state": optimizer["state"], "param_groups": [current | group | {"params": group["params"][:count]}]}
        )
    vars(model).update({name: data[name] for name in _STATE if isinstance(data.get(name), int | float)})
    return model


def _layout(space: spaces.Space) -> str:
    """What must agree for weights to fit. Bounds need not: LunarLander's widened from v2 to v3."""
    if isinstance(space, spaces.Dict):
        return str({key: _layout(part) for key, part in space.items()})
    return f"Box{space.shape}" if isinstance(space, spaces.Box) else str(space)


def _policy_kwargs(saved: Mapping[str, Any], weights: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    widths = [len(tensor) for name, tensor in weights.items() if name.startswith("q_net.") and tensor.ndim == 2]
    rebuilt: dict[str, Any] = {"net_arch": widths[:-1]}
    for name, value in saved.items():
        if name in _CLASSES:
            known = [kind for kind in _CLASSES[name] if str(kind) == value]
            if not known:
                raise InputError(f"its {name}, {value}, cannot be rebuilt without unpickling")
            rebuilt[name] = known[0]
        elif name == "normalize_images" or (name == "optimizer_kwargs" and isinstance(value, dict)):
            rebuilt[name] = value
        elif name == "features_extractor_class" and not re.fullmatch(_FLATTENING, value):
            raise InputError(f"its feature extractor, {value}, cannot be rebuilt without unpickling")
    return rebuilt


def task_of(archive: Archive, env: str | None = None, **overrides: Any) -> Task:
    recorded, kwargs = archive.ours.get("env"), archive.ours.get("env_kwargs", {})
    if not (isinstance(recorded, str | None) and isinstance(kwargs, dict) and isinstance(kwargs.get("maze", {}), dict)):
        raise archive.refusal("its record of its environment is damaged")
    if env and env_id(env) != recorded:
        return Task.named(env, **overrides)
    if not recorded:
        rebuild(archive, device="cpu")  # another algorithm's zip is refused as that
        raise InputError(f"{archive.path} does not record its environment; name it with --env")
    task = Task(recorded, kwargs)
    module = recorded.rpartition(":")[0]
    if module and not (env or task.is_maze or module in sys.modules or _run_names(archive, recorded)):
        raise InputError(f"{archive.path} needs the module {module!r}; to import it, give --env {recorded}")
    return task.on_mazes("test").overridden(**overrides)


def _run_names(archive: Archive, env: str) -> bool:
    """Whether the user pointed at a folder whose own settings name this environment."""
    configs = [archive.path.with_name(name) for name in ("config.toml", "best.toml")] if archive.in_folder else []
    return any(read_toml(config).get("env") == env for config in configs if config.is_file())


def make_env(source: PathLike, env: str | None = None, render_mode: str | None = None, **overrides: Any) -> gym.Env:
    """The environment that a zip acts in. `maze=` swaps the maze; `env=` names an unrecorded one."""
    return task_of(Archive(source), env, **overrides).make(**({"render_mode": render_mode} if render_mode else {}))
