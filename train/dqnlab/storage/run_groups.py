"""Finished runs, read into groups that can be compared."""

import hashlib
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import Any

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike
from dqnlab.config.files import read_settings
from dqnlab.storage.run_folder import CONFIG, read_result, runs_in

Groups = dict[str, list[dict[str, Any]]]  # each run's result.json


def read_groups(arguments: Sequence[PathLike]) -> Groups:
    """Each argument is a run, a folder of runs or a pattern, with `NAME=` in front to name it.

    Runs whose environments or targets differ are never pooled: each kind is a group, named for what differs.
    """
    named: dict[str, list[Path]] = {}
    for argument in map(str, arguments):
        name, _, pattern = argument.partition("=") if not Path(argument).exists() else ("", "", "")
        name, pattern = (name, pattern) if pattern else (argument.rstrip("/"), argument)
        if name in named:
            raise InputError(f"two groups are named {name}")
        places = [pattern] if Path(pattern).exists() else sorted(glob(pattern)) or [pattern]
        named[name] = [run for place in places for run in runs_in(place)]
    results = {run: read_result(run) for runs in named.values() for run in runs}
    if len(tasks := sorted({f"{result['env']} by {result['measure']}" for result in results.values()})) != 1:
        raise InputError(f"these runs cannot be compared: {' and '.join(tasks) or 'there are none'}")
    options = {run: _task_options(run) | {"target": result["target"]} for run, result in results.items()}
    keys = sorted({key for one in options.values() for key in one})
    differing = [key for key in keys if len({repr(one.get(key)) for one in options.values()}) > 1]
    groups: Groups = {}
    for name, runs in named.items():
        for run in runs:
            label = ", ".join(f"{key}={_short(options[run].get(key, 'default'))}" for key in differing)
            groups.setdefault(f"{name} ({label})" if label else name, []).append(results[run])
    return groups


def _task_options(run: Path) -> dict[str, Any]:
    settings = read_settings(run / CONFIG).values
    source = settings.get("maze")
    if source and Path(source).parent == run:
        source = "".join(Path(source).read_text(encoding="utf-8").split())
    others = {"maze": source, "wrappers": " ".join(settings.get("wrappers", ()))}
    return settings.get("env_kwargs", {}) | {name: value for name, value in others.items() if value}


def _short(value: Any) -> str:
    return text if len(text := str(value)) <= 24 else f"#{hashlib.sha256(text.encode()).hexdigest()[:6]}"
