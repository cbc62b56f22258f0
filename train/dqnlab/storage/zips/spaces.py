"""Gymnasium spaces from the readable text that SB3 writes beside each pickle."""

import math
import re
from typing import Any

import numpy as np
from gymnasium import spaces

from dqnlab.common.errors import InputError

_MOST_FEATURES = 10**7
_NUMBERS = r"\[[^()]*?\]|[^\s,()\[\]]+"
_PART = re.compile(
    r"'(?P<key>[^'\\]*)'[:,] (?:"
    rf"Box\((?P<low>{_NUMBERS}), (?P<high>{_NUMBERS}), \((?P<shape>[\d, ]*)\), (?P<dtype>\w+)\)"
    r"|(?P<kind>Discrete|MultiDiscrete|MultiBinary)\((?P<n>[\d\s\[\]]+)(?:, dtype=\w+)?\))"
)


def read_space(fields: dict[str, Any]) -> spaces.Space:
    kind = re.fullmatch(r"<class 'gym(?:nasium)?\.spaces\.\w+\.(\w+)'>", fields[":type:"])
    if kind and kind[1] == "Dict":
        return _dict(fields["spaces"])
    if kind and kind[1] == "Box":
        return _box(fields["low"], fields["high"], fields.get("_shape") or fields["shape"], fields["dtype"])
    if kind and kind[1] == "Discrete" and int(fields["n"]) <= _MOST_FEATURES:
        return spaces.Discrete(int(fields["n"]), start=int(fields.get("start", 0)), dtype=fields.get("dtype", "int64"))
    if kind and kind[1].endswith(("Discrete", "Binary")) and not any(_numbers(fields.get("start", 0))):
        return _counted(kind[1], fields["nvec" if kind[1] == "MultiDiscrete" else "n"])
    raise InputError(f"its space {fields[':type:']} cannot be rebuilt without unpickling")


def _dict(text: str) -> spaces.Dict:
    if not re.fullmatch(r"(OrderedDict)?[\s,(){}\[\]]*", _PART.sub("", text)):
        raise InputError("its Dict space cannot be rebuilt without unpickling")
    parts = []
    for part in _PART.finditer(text):
        if part["kind"]:
            parts.append((part["key"], _counted(part["kind"], part["n"])))
        else:
            shape = [int(side) for side in _numbers(part["shape"])]
            parts.append((part["key"], _box(part["low"], part["high"], shape, part["dtype"])))
    return spaces.Dict(parts, sort_keys=False)


def _numbers(text: Any) -> list[float]:
    words = re.findall(r"[^\s\[\](),]+", str(text).replace("True", "1").replace("False", "0"))
    return [float(word) for word in words if word != "..."]


def _counted(kind: str, text: Any) -> spaces.Space:
    counts = [int(count) for count in _numbers(text)]
    if "..." in str(text) or "[[" in str(text) or sum(counts) > _MOST_FEATURES:
        raise InputError(f"its {kind} space cannot be rebuilt without unpickling")
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(counts)
    return (
        spaces.Discrete(counts[0])
        if kind == "Discrete"
        else spaces.MultiBinary(counts[0] if len(counts) == 1 else counts)
    )


def _box(low: str, high: str, shape: list[int], dtype: str) -> spaces.Box:
    if math.prod(shape) > _MOST_FEATURES:
        raise InputError(f"its observations have over {_MOST_FEATURES:,} numbers")

    def bound(text: str, unknown: float) -> np.ndarray:
        numbers = _numbers(text)
        if len(numbers) == math.prod(shape):
            return np.reshape(numbers, shape).astype(dtype)
        # numpy shortens long arrays. Bounds change no action, but for an image's, which are all alike.
        return np.full(shape, numbers[0] if len(set(numbers)) == 1 else unknown).astype(dtype)

    return spaces.Box(bound(low, -np.inf), bound(high, np.inf), dtype=np.dtype(dtype).type)
