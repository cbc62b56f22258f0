"""SB3's and RL Zoo's names for settings, turned into ours or refused with their counterpart."""

import ast
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dqnlab.common.errors import InputError
from dqnlab.config.checks import coerce, coerce_all, to_number
from dqnlab.config.metadata import POSITIVE
from dqnlab.config.settings import Settings

_RENAMED = {"n_timesteps": "steps", "total_timesteps": "steps", "n_envs": "envs"}
_COUNTERPARTS = _RENAMED | {
    "exploration_fraction": "exploration_steps, which is that fraction of steps",
    "policy_kwargs": "net_arch and activation",
    "activation_fn": "activation",
    "env_wrapper": "wrappers",
    "n_quantiles": "quantiles",
    "vec_env_wrapper": "wrappers, which takes those of a single environment",
    "prioritized_replay": "priority_exponent",
    "prioritized_replay_alpha": "priority_exponent",
    "target_network_update_freq": "target_update_interval",
    "tensorboard_log": "the tensorboard folder that every run writes",
    "verbose": "quiet",
    "callback": "the callback= of dqnlab.train",
    "eval_freq": "eval_every",
    "n_eval_episodes": "eval_episodes",
}
_ONLY_IN_THE_CLASS = (
    *("policy", "replay_buffer_class", "replay_buffer_kwargs", "optimize_memory_usage", "stats_window_size"),
    *("optimizer_class", "optimizer_kwargs", "features_extractor_class", "features_extractor_kwargs"),
    *("normalize_images", "monitor_kwargs"),
)
_HARMLESS: dict[str, tuple[Any, ...]] = {  # values that ask for nothing
    **dict.fromkeys(("optimize_memory_usage", "prioritized_replay", "verbose"), (False, None)),
    **dict.fromkeys(("replay_buffer_class", "replay_buffer_kwargs", "policy_kwargs", "tensorboard_log"), (None, {})),
    "frame_stack": (None,),
}


class Derived(NamedTuple):
    """A value that follows from other settings, which a later source may yet change."""

    compute: Callable[[Settings], Any]


def refuse_foreign(name: str, shown: str = "") -> None:
    """Where only our names will do, say which of them is meant."""
    if name in _COUNTERPARTS:
        raise InputError(f"{shown or name} is not one of dqnlab's settings; its counterpart is {_COUNTERPARTS[name]}")
    if name in _ONLY_IN_THE_CLASS:
        raise InputError(f"a run cannot honour {shown or name}; the class dqnlab.DQN takes all that SB3's does")


def translated(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checked values under our names. Some may be `Derived`."""
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for name, value in given.items():
        for ours, meant in _meaning(name.replace("-", "_"), value).items():
            if sources.setdefault(ours, name) != name:
                raise InputError(f"{sources[ours]} and {name} both set {ours}; give one of them")
            values[ours] = meant if isinstance(meant, Derived) else coerce(ours, meant)
    if sources.get("envs", "envs") != "envs" and "train_freq" in values:
        values["train_freq"] *= values["envs"]  # SB3 counts a step of all environments as one
    return values


def settled(values: Mapping[str, Any]) -> Settings:
    plain = {name: value for name, value in values.items() if not isinstance(value, Derived)}
    derived = {name: values[name].compute(Settings(**plain)) for name in values.keys() - plain.keys()}
    return Settings(**plain, **coerce_all(derived))


def _meaning(name: str, value: Any) -> dict[str, Any]:
    if name in _HARMLESS and value in _HARMLESS[name]:
        return {}
    if name == "policy" and value in ("MlpPolicy", "MultiInputPolicy", "CnnPolicy"):
        return {"nature_cnn": value == "CnnPolicy", "filters": 0}
    if name in _RENAMED:
        return {_RENAMED[name]: to_number(name, value, int, 1, 1e15)}
    if name == "exploration_fraction":
        fraction = to_number(name, value, float, 0, 1e6)
        return {"exploration_steps": Derived(lambda settings: max(1, round(fraction * settings.steps)))}
    if name == "gradient_steps" and str(value) == "-1":
        return {name: Derived(lambda settings: settings.train_freq)}
    if name == "learning_rate" and isinstance(value, str) and value.startswith("lin_"):
        to_the_end = Derived(lambda settings: settings.steps)
        return {name: value.removeprefix("lin_"), "learning_rate_decay": POSITIVE, "schedule_steps": to_the_end}
    if name == "train_freq" and isinstance(value, list | tuple):
        if list(value[1:]) != ["step"]:
            raise InputError(f"a run cannot honour train_freq = {value!r:.60}: it counts steps, and not episodes")
        return {name: value[0]}
    if name == "policy_kwargs":
        return dict(_network_setting(*pair) for pair in _table(name, value).items())
    if name == "env_kwargs" and isinstance(value, str):
        return {name: _table(name, value, plain=True)}
    if name == "env_wrapper":
        return {"wrappers": list(map(_wrapper, value if isinstance(value, list) else [value]))}
    refuse_foreign(name, f"{name} = {value!r:.60}")
    return {name: value}


def _network_setting(name: str, value: Any) -> tuple[str, Any]:
    if name == "net_arch":
        return name, value
    if name == "activation_fn":
        if (kind := str(getattr(value, "__name__", value)).rpartition(".")[2]).lower() not in ("relu", "tanh"):
            raise InputError(f"a run cannot honour activation_fn = {kind:.60}: its activation is ReLU or Tanh")
        return "activation", kind.lower()
    refuse_foreign(name, f"policy_kwargs.{name}")
    raise InputError(f"a run cannot honour policy_kwargs.{name}; it takes net_arch and activation_fn")


def _table(name: str, value: Any, plain: bool = False) -> Mapping[str, Any]:
    """RL Zoo writes one as Python, and evaluates it. Here it is only parsed, and what is not a literal stays text."""

    def read(node: Any) -> Any:
        try:
            return ast.literal_eval(node)
        except ValueError:
            if plain:
                raise
            return ast.unparse(node)

    if isinstance(value, Mapping):
        return value
    try:
        match ast.parse(value.strip(), mode="eval").body:
            case ast.Call(ast.Name("dict"), [], keywords) if all(keyword.arg for keyword in keywords):
                return {str(keyword.arg): read(keyword.value) for keyword in keywords}
            case ast.Dict(keys, parts):
                return {str(ast.literal_eval(key or "")): read(part) for key, part in zip(keys, parts, strict=True)}
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        pass
    raise InputError(f'{name} must be a table, or text such as "dict(key=1)" with plain values, not {value!r:.60}')


def _wrapper(entry: Any) -> Any:
    if not (isinstance(entry, Mapping) and len(entry) == 1):
        return entry
    [(name, arguments)] = entry.items()
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in _table(name, arguments or {}, True).items())})"
