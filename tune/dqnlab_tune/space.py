"""What a study may change: the built-in search spaces, and a user's own from TOML."""

from collections.abc import Mapping
from typing import Any

from dqnlab.common.errors import InputError, unknown
from dqnlab.common.files import PathLike
from dqnlab.config.checks import coerce
from dqnlab.config.files import read_toml
from dqnlab.config.sb3_names import refuse_foreign
from dqnlab.config.settings import FIELDS, METADATA, Settings

# For each setting, {"low", "high", "log"} or {"choices"}. It is plain JSON, to be kept with the study.
Space = dict[str, dict[str, Any]]


def built_in(start: Settings, wide: bool) -> Space:
    """Each range is stretched, where it must be, to hold the starting value."""
    steps = start.steps
    ranges = {
        "buffer_size": (max(10, steps // 50), max(20, steps), True),
        "learning_starts": (0, max(1, steps // 10), False),
        "exploration_final_eps": (0.005, 0.5, True),
        "exploration_steps": (max(1, steps // 100), max(2, steps // 2), True),
        "target_update_interval": (1, 1000, True),
        "tau": (0.01, 1.0, True),
    }
    if start.exploration_shape == "course":  # that timetable has its own epsilons
        del ranges["exploration_final_eps"], ranges["exploration_steps"]
    if start.tabular:  # a table needs no slow target, and whatever delays its values only costs steps
        ranges |= {"target_update_interval": (1, 16, True), "tau": (0.25, 1.0, True)}
    if wide:
        ranges |= {
            "learning_rate": (0.05, 1.0, True) if start.tabular else (1e-4, 1e-2, True),
            "n_steps": (1, 10, False),
        }
    space: Space = {}
    for name, (low, high, log) in ranges.items():
        value = getattr(start, name)
        space[name] = {"low": min(low, value), "high": max(high, value), "log": log and value > 0}
    if start.tabular:  # all buffers that never fill are alike, and the start's also holds a longer run
        sizes = [size for size in (steps // 8, steps // 4, steps // 2) if size]
        space["buffer_size"] = {"choices": sorted({*sizes, start.buffer_size, max(steps, start.buffer_size)})}
    lists: dict[str, list[Any]] = {
        "batch_size": [32, 64, 128, 256],
        "gamma": [0.95, 0.98, 0.99, 0.995, 0.999],
        "net_arch": ["64", "32,32", "64,64", "128,128"],
    }
    if start.tabular:
        lists = {"batch_size": [256, 1024, 4096], "gamma": [0.999, 0.9999, 1.0]}
    for name, choices in lists.items() if wide else ():
        space[name] = {"choices": list(dict.fromkeys([*choices, as_choice(getattr(start, name))]))}
    return space


def read(source: PathLike | Mapping[str, Any]) -> Space:
    """From a TOML file, or from what one would hold."""
    entries = source if isinstance(source, Mapping) else read_toml(source)
    try:
        if not entries:
            raise InputError("it names no setting")
        return {name.replace("-", "_"): _entry(name.replace("-", "_"), entry) for name, entry in entries.items()}
    except InputError as error:
        raise InputError(f"{'space' if isinstance(source, Mapping) else source}: {error}") from None


def _entry(name: str, entry: Any) -> dict[str, Any]:
    if name not in FIELDS:
        refuse_foreign(name)
        raise unknown("setting", name, FIELDS)
    if not METADATA[name].tunable:
        raise InputError(f"{name} cannot be tuned: it defines the task or its measure")
    choices = entry.get("choices") if isinstance(entry, dict) and len(entry) == 1 else entry
    if isinstance(choices, list | tuple) and choices:
        return {"choices": list(dict.fromkeys(as_choice(coerce(name, choice)) for choice in choices))}
    if not isinstance(entry, dict) or FIELDS[name].type not in (int, float):
        raise InputError(f"{name} needs a list of choices, or for a number {{ low = ..., high = ..., log = true }}")
    for key in entry.keys() - {"low", "high", "log"}:
        raise unknown(f"key of {name}", key, ("low", "high", "log"))
    if not {"low", "high"} <= entry.keys() or not isinstance(log := entry.get("log", False), bool):
        raise InputError(f"{name} needs both low and high, and log is true or false")
    low, high = coerce(name, entry["low"]), coerce(name, entry["high"])
    if low > high or (log and low <= 0):
        raise InputError(f"{name} needs low ≤ high, and on a log scale low > 0")
    return {"low": low, "high": high, "log": log}


def as_choice(value: Any) -> Any:
    """Optuna stores only scalars, so a list of widths becomes the text that its flag takes."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else value


def starting_values(space: Space, start: Settings) -> dict[str, Any]:
    """Those of the start's values that lie in the space."""
    values = {name: as_choice(getattr(start, name)) for name in space}
    return {name: value for name, value in values.items() if _holds(space[name], value)}


def _holds(entry: Mapping[str, Any], value: Any) -> bool:
    return value in entry["choices"] if "choices" in entry else entry["low"] <= value <= entry["high"]


def suggest(trial: Any, space: Space) -> dict[str, Any]:
    def one(name: str, entry: Mapping[str, Any]) -> Any:
        if "choices" in entry:
            return trial.suggest_categorical(name, entry["choices"])
        return (trial.suggest_int if FIELDS[name].type is int else trial.suggest_float)(name, **entry)

    return {name: one(name, entry) for name, entry in space.items()}
