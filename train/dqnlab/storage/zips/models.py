"""Writing zips that plain SB3 loads, and rebuilding a DQN from any such zip without unpickling."""

import io
import json
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from dqnlab.agent.building import untrained
from dqnlab.agent.dqn import COUNTERS, DQN
from dqnlab.agent.options import SAVED_OPTIONS
from dqnlab.agent.saving import plain_activation, unfolded
from dqnlab.common.errors import InputError
from dqnlab.config.settings import DQN_OPTIONS
from dqnlab.storage.zips.archive import OUR_MEMBER, ZIP_FORMAT, Archive
from dqnlab.storage.zips.spaces import read_space
from dqnlab.tasks.spec import EnvSpec

_STATE = (*COUNTERS, "_total_timesteps")
_ACTIVATIONS = (
    *("ReLU", "Tanh", "ELU", "LeakyReLU", "GELU", "SiLU", "SELU", "CELU", "Mish", "Sigmoid", "Softplus", "Softsign"),
    *("ReLU6", "PReLU", "Hardtanh", "Hardswish", "Hardsigmoid", "LogSigmoid", "Tanhshrink", "Identity"),
)
_OPTIMIZERS = ("Adam", "AdamW", "RMSprop", "SGD", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam")
_CLASSES = {
    "activation_fn": [getattr(torch.nn, name) for name in _ACTIVATIONS],
    "optimizer_class": [RMSpropTFLike, *(getattr(torch.optim, name) for name in _OPTIMIZERS)],
}
_STOCK_EXTRACTOR = r"<class 'stable_baselines3\.common\.torch_layers\.(FlattenExtractor|CombinedExtractor|NatureCNN)'>"
_NATURE_WEIGHTS = r"(extractors\.[^.]+\.)?(cnn\.[024]|linear\.0)"  # also for the images of a Dict observation
_NATURE_OUTPUT = "q_net.features_extractor.linear.0.bias"


def to_zip(model: DQN, spec: EnvSpec, **facts: Any) -> bytes:
    content = io.BytesIO()
    model.q_net_target.load_state_dict(model.q_net.state_dict())
    model.save(content)
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(OUR_MEMBER, json.dumps({"format": ZIP_FORMAT} | spec.to_dict() | facts))
    return content.getvalue()


def observation_shape(archive: Archive) -> tuple[int, ...]:
    """Empty for a Dict space, and for a damaged zip, of which `rebuild` says more."""
    with suppress(LookupError, TypeError, ValueError, InputError):
        return read_space(archive.data["observation_space"]).shape or ()
    return ()


def has_convolution(archive: Archive) -> bool:
    with suppress(TypeError, InputError):
        return any(".features_extractor." in name for name in archive.tensors("policy.pth"))
    return False


def rebuild(archive: Archive, env: Any = None, device: str = "auto", **options: Any) -> DQN:
    """`options` replace its saved settings."""
    if env is not None:
        env = DQN._wrap_env(
            EnvSpec.create(env).for_observations(observation_shape(archive)).open().env if isinstance(env, str) else env
        )
    try:
        return _rebuild(archive, env, device, options)
    except torch.OutOfMemoryError:
        raise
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
    extractor = "|".join([_NATURE_WEIGHTS, *[r"2"] * bool(data.get("filters"))])
    if not all(
        re.match(rf"q_net(_target)?\.(q_net\.\d+|features_extractor\.({extractor}))\.", name) for name in weights
    ):
        raise InputError("its network has a custom feature extractor, which cannot be rebuilt without unpickling")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError("its weights hold NaN or infinity")
    if env is not None:
        if _layout(env.observation_space) != _layout(observations) or _layout(env.action_space) != _layout(actions):
            raise InputError(
                f"it is for another environment: it takes {_layout(observations)} and gives {actions}, "
                f"and this one has {_layout(env.observation_space)} and {env.action_space}"
            )
        observations, actions = env.observation_space, env.action_space
    names = (*DQN_OPTIONS, *SAVED_OPTIONS, "exploration_fraction")
    saved = {name: data[name] for name in names if isinstance(data.get(name), int | float | str | list)}
    if isinstance(mirror := data.get("mirror"), dict) and ":serialized:" not in mirror:
        saved["mirror"] = mirror
    if "learning_rate" not in saved and optimizer:  # a pickled schedule, which stays where it had got to
        saved["learning_rate"] = optimizer["param_groups"][0]["lr"]
    saved["policy_kwargs"] = _policy_kwargs(data["policy_kwargs"], weights, bool(data.get("filters")))
    saved["nature_cnn"] = _NATURE_OUTPUT in weights
    model = untrained(observations, actions, env, device=device, **saved | options)
    weights, optimizer = unfolded(model, weights, optimizer)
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
    """What must agree for weights to fit. Bounds need not: an environment's may change between its versions."""
    if isinstance(space, spaces.Dict):
        return str({key: _layout(part) for key, part in space.items()})
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n})"
    if isinstance(space, spaces.MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()})"
    return f"Box{space.shape}" if isinstance(space, spaces.Box) else str(space)


def _policy_kwargs(saved: Mapping[str, Any], weights: Mapping[str, torch.Tensor], has_filters: bool) -> dict[str, Any]:
    widths = [len(tensor) for name, tensor in weights.items() if name.startswith("q_net.q_net.") and tensor.ndim == 2]
    rebuilt: dict[str, Any] = {"net_arch": widths[:-1]}
    for name, value in saved.items():
        if name in _CLASSES:
            known = [kind for kind in _CLASSES[name] if str(kind) == plain_activation(value)]
            if not known:
                raise InputError(f"its {name}, {value}, cannot be rebuilt without unpickling")
            rebuilt[name] = known[0]
        elif name == "normalize_images" or (
            name in ("optimizer_kwargs", "features_extractor_kwargs") and isinstance(value, dict)
        ):
            rebuilt[name] = value
        elif name == "features_extractor_class" and not (has_filters or re.fullmatch(_STOCK_EXTRACTOR, value)):
            raise InputError(f"its feature extractor, {value}, cannot be rebuilt without unpickling")
    return rebuilt
