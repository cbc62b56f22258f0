"""The values that a sweep tries, from a flag's words or from Python."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from dqnlab.cli.flags import keyword_value
from dqnlab.common.errors import InputError
from dqnlab.config.checks import coerce
from dqnlab.config.sb3_names import refuse_foreign
from dqnlab.config.settings import FIELDS, METADATA

Grid = dict[str, list[Any]]
ARGUMENT = "env_kwargs."  # before the name of one of the environment's arguments
MOST_RUNS = 100_000
_NOT_SWEPT = {
    "seed": "--seeds N gives each combination N seeds",
    "env": "runs on different environments cannot be compared",
    "env_kwargs": f"name one argument, as in {ARGUMENT}gravity",
    "wrappers": "train each choice of wrappers as a group of seeds, and compare the groups",
}


def parse_words(words: Sequence[str]) -> Grid:
    """Words such as `tau=0.01,1` and `net_arch=[64],[32,32]`."""
    grid: Grid = {}
    for word in words:
        name, equals, text = (part.strip() for part in word.partition("="))
        if not equals:
            raise InputError(f"--grid takes SETTING=VALUE,VALUE and not {word!r}")
        name = name if name.startswith(ARGUMENT) else name.replace("-", "_")
        values = [value.strip() for value in re.findall(r"(?:\[[^\]]*\]|[^,])+", text) if value.strip()]
        is_typed = name.startswith(ARGUMENT) or (name in FIELDS and FIELDS[name].type is bool)
        grid.setdefault(name, []).extend(map(keyword_value, values) if is_typed else values)
    return grid


def read_grid(given: Mapping[str, Any] | None, seeds: int, one_at_a_time: bool) -> Grid:
    if not given or not isinstance(given, Mapping):
        raise InputError('a sweep needs a grid, such as {"tau": [0.01, 1]}')
    grid = {str(name): _values(str(name), values) for name, values in given.items()}
    if (count := seeds * (sum if one_at_a_time else math.prod)(map(len, grid.values()))) > MOST_RUNS:
        raise InputError(f"this sweep has {count:,} runs, and the most is {MOST_RUNS:,}")
    return grid


def _values(name: str, values: Any) -> list[Any]:
    refuse_foreign(name)
    if name in _NOT_SWEPT:
        raise InputError(f"{name} cannot be swept: {_NOT_SWEPT[name]}")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (values := list(values)):
        raise InputError(f"{name} needs a list of values")
    if name.startswith(ARGUMENT):
        values = [coerce("env_kwargs", {name: value})[name] for value in values]
    else:
        values = [coerce(name, value) for value in values]
        if not METADATA[name].identity and name != "maze":
            raise InputError(f"{name} cannot be swept: it does not change what a run learns")
    return list({repr(value): value for value in values}.values())


def combinations(grid: Grid, one_at_a_time: bool) -> list[dict[str, Any]]:
    if one_at_a_time:
        return [{name: value} for name, values in grid.items() for value in values]
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def shown(value: Any) -> str:
    """As `--grid` takes it."""
    if isinstance(value, tuple | list):
        return f"[{','.join(map(shown, value))}]"
    return (
        str(value).lower() if isinstance(value, bool) else f"{value:.12g}" if isinstance(value, float) else str(value)
    )
