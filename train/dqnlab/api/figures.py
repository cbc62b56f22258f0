"""Figures of runs, and the files that they go to."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, write_bytes
from dqnlab.storage.owned import make_folder
from dqnlab.storage.run_folder import runs_in
from dqnlab.storage.run_groups import Groups, read_groups
from dqnlab.viz.options import CURVES, FORMATS, FigureOptions

if TYPE_CHECKING:
    from dqnlab.viz.comparison import Comparison


def compare(*runs: Any, out: PathLike | Sequence[PathLike] | None = None, **options: Any) -> "Comparison":
    """Each argument is a group: `[NAME=]` a run, a folder of runs or a pattern, or what `train` gave.

    A dict names its groups. `out` is one or several files to write, and `options` are those of docs/figures.md.
    """
    return _written(out, _groups(runs), FigureOptions.checked(options))


def plot(runs: Any, out: PathLike | Sequence[PathLike] | None = None, **options: Any) -> "Comparison":
    """The curves of one run or of one group of seeds, with the same arguments as `compare`."""
    return _written(out, _groups([runs]), FigureOptions.checked(options), CURVES)


def _groups(groups: Sequence[Any]) -> Groups:
    def place(runs: Any) -> str:
        if not isinstance(runs, list | tuple):
            return os.fspath(runs)
        if not runs or list(map(Path, runs)) != runs_in(Path(runs[0]).parent):
            raise InputError("a list must hold all the runs of one folder, as train(seeds=N) gives them")
        return str(Path(runs[0]).parent)

    pairs = [pair for one in groups for pair in (one.items() if isinstance(one, Mapping) else [(None, one)])]
    names = {f"\0{number}\0": str(name) for number, (name, _) in enumerate(pairs)}  # the user's may hold an =
    texts = [
        place(runs) if name is None else f"{key}={place(runs)}" for key, (name, runs) in zip(names, pairs, strict=True)
    ]
    return {re.sub("\0.*\0", lambda key: names[key[0]], name): runs for name, runs in read_groups(texts).items()}


def _written(out: PathLike | Sequence[PathLike] | None, *arguments: Any) -> "Comparison":
    from dqnlab.viz.comparison import Comparison  # it loads matplotlib

    comparison = Comparison(*arguments)
    given: Any = out if isinstance(out, list | tuple) else [] if out is None else [out]
    for path in [picture_path(one, "", *(f".{form}" for form in (*FORMATS, "csv"))) for one in given]:
        write_bytes(path, comparison.encoded(path.suffix[1:].lower()))
    return comparison


def picture_path(given: PathLike | None, stem: str, *suffixes: str) -> Path:
    """The path that the user gave, or else the first free one."""
    if given is None:
        names = (Path(f"{stem}{f'-{number}' * (number > 1)}{suffixes[0]}") for number in count(1))
        return next(name for name in names if not (name.exists() or name.is_symlink()))
    if Path(given).suffix.lower() not in suffixes:
        raise InputError(f"{given} must end in {' or '.join(suffixes)}")
    make_folder(Path(given).parent)
    return Path(given)
