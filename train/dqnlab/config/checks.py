"""From a flag's text, or a TOML or Python value, to the checked value of a setting."""

import json
import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any, get_args, get_origin

from dqnlab.common.errors import InputError, unknown
from dqnlab.config.metadata import POSITIVE
from dqnlab.config.settings import FIELDS, METADATA, REMOVED


def coerce_all(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("-", "_"): coerce(name.replace("-", "_"), value) for name, value in values.items()}


def coerce(name: str, value: Any) -> Any:
    if name in REMOVED:
        raise InputError(f"{name} has been removed, because the maze no longer needs it; leave it out")
    if name not in FIELDS:
        raise unknown("setting", name, FIELDS)
    kind, about = FIELDS[name].type, METADATA[name]
    value = value.tolist() if hasattr(value, "tolist") else value
    if kind == tuple[str, ...]:
        texts = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"{name} must be a list of names or classes, not {value!r}")
        return texts
    if get_origin(kind) is tuple:
        parts = value if isinstance(value, list | tuple) else [value]
        parts = [p for part in parts for p in (_words(part) if isinstance(part, str) else [part])]
        return tuple(to_number(name, part, get_args(kind)[0], about.low, about.high) for part in parts)
    if name == "target" and str(value) == "nan":
        return math.nan
    if kind is int or kind is float:
        return to_number(name, value, kind, about.low, about.high)
    if about.is_file and isinstance(value, os.PathLike | Real):
        return str(value)
    if not isinstance(value, kind):  # type: ignore[arg-type]
        expected = {bool: "true or false", str: "text", dict: "a table"}[kind]  # type: ignore[index]
        raise InputError(f"{name} must be {expected}, not {value!r}")
    if about.choices and value not in about.choices:
        raise unknown(name, str(value), about.choices)
    return _as_stored(name, value)


def _words(text: str) -> list[str]:
    return text.strip("[]()").replace(",", " ").split()


def _as_stored(name: str, value: Any) -> Any:
    """The value as TOML and JSON will give it back, so that a run trains on what it is later scored on."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _as_stored(f"{name}.{key}", part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_as_stored(name, part) for part in value]
    if isinstance(value, str | int | float) and not any("\ud800" <= letter <= "\udfff" for letter in str(value)):
        return json.loads(json.dumps(value))  # an enum's member becomes its value
    raise InputError(
        f"{name} cannot be stored: {value!r:.60} is not UTF-8 text, a number, a boolean, a list or a table"
    )


def to_number(name: str, value: Any, kind: Any, low: float, high: float) -> Any:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise InputError(f"{name} must be a {'whole' if kind is int else 'finite'} number, not {value!r}")
    if not low <= number <= high:
        bound = f"at most {high:,.12g}" if number > high else "above 0" if low == POSITIVE else f"at least {low:g}"
        raise InputError(f"{name} must be {bound}, not {value}")
    return kind(number)
