"""A run's folder: the names of its files, and telling a run from a folder that only looks like one."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, check_format
from dqnlab.config.files import RUN_FORMAT, read_toml, to_toml
from dqnlab.config.settings import Settings
from dqnlab.storage.owned import OwnedFolder

CONFIG, MODEL, RESULT, CHECKPOINT = "config.toml", "model.zip", "result.json", "checkpoint.npz"
EXPLORED, MAZE, INIT, TENSORBOARD = "explored.npz", "maze.json", "init.zip", "tensorboard"
CURVE, RETURNS, VALUES, VISITS, VALUE_FILM = "curve.png", "returns.png", "values.png", "explored.png", "values.gif"

_NUMBER = int | float
_RESULT_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("env", "ending", "device", "measure"), str),
    **dict.fromkeys(("seed", "env_steps", "seconds", "training_seconds"), _NUMBER),
    "solved": bool,
    "target": _NUMBER | None,
    "history": [{"steps": _NUMBER, "seconds": _NUMBER, "score": _NUMBER | None, "return": _NUMBER | None}],
    "evaluation": {
        **{"env": str, "episodes": int, "first_seed": int, "mean": _NUMBER, "returns": [_NUMBER]},
        **dict.fromkeys(("interval", "successes"), list | None),
        **dict.fromkeys(("success_rate", "threshold", "path_length", "shortest_path", "path_ratio"), _NUMBER | None),
    },
}


class RunFolder(OwnedFolder):
    def _adopt_earlier_files(self) -> None:
        config: dict[str, Any] = {}
        with suppress(InputError):
            config = read_toml(self.path / CONFIG)
        # A user may keep a copy of a run's settings beside a zip of their own.
        if "format" not in config or (self.has(MODEL) and not self.has(CHECKPOINT) and not self.has(RESULT)):
            return
        named = [name for name in (config.get("maze"), config.get("init")) if name in (MAZE, INIT)]
        logs = [f"{TENSORBOARD}/{log.name}" for log in self.path.glob(f"{TENSORBOARD}/events.out.tfevents.*")]
        self.adopt([CONFIG, MODEL, CHECKPOINT, RESULT, EXPLORED, TENSORBOARD, *named, *logs])
        if config.get("pictures") or config.get("value_gif"):
            self.adopt(picture_names(self.has(EXPLORED), bool(config.get("value_gif"))))

    @property
    def is_run(self) -> bool:
        return self.lists(CONFIG) and self.has(CONFIG)

    def is_unused(self, names: Iterable[str]) -> bool:
        return self.path.is_dir() == self.path.exists() and not self.is_run and not any(map(self.has, names))

    def check_unused(self, names: Iterable[str]) -> None:
        """Refuse to begin anything here that would write these names."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is not a folder")
        if self.is_run or seed_folders(self.path):
            raise InputError(
                f"{self.path} already holds a run; choose another --out, or go on with: dqnlab resume {self.path}"
            )
        if name := next(filter(self.has, names), None):
            raise InputError(f"a run would overwrite {self.path / name}; choose another --out")

    def write_config(self, settings: Settings) -> None:
        earlier = (self.path / CONFIG).read_text(encoding="utf-8-sig") if self.is_run else ""
        self.write(CONFIG, to_toml(asdict(settings), earlier).encode(), editable=True)

    def write_result(self, record: dict[str, Any]) -> None:
        self.write(RESULT, (json.dumps({"format": RUN_FORMAT} | record, indent=2, ensure_ascii=False) + "\n").encode())


def picture_names(with_maps: bool, with_film: bool) -> list[str]:
    return [CURVE, RETURNS, *[VALUES, VISITS] * with_maps, *[VALUE_FILM] * with_film]


def _runs_among(folders: Iterable[Path]) -> list[Path]:
    runs = (folder for folder in folders if (folder / CONFIG).is_file() and RunFolder(folder).is_run)
    return sorted(runs, key=lambda run: (len(run.name), run.name))


def seed_folders(folder: Path) -> list[Path]:
    """The runs of a group."""
    return _runs_among(folder.glob("seed-*"))


def runs_in(folder: PathLike) -> list[Path]:
    """The folder if it is a run, and else the runs directly inside it."""
    folder = Path(folder)
    if runs := _runs_among([folder]) or _runs_among(folder.glob("*")):
        return runs
    if (folder / CONFIG).is_file():
        read_toml(folder / CONFIG)  # says so if it is damaged
    raise InputError(f"{folder} holds no run" if folder.exists() else f"{folder}: no such folder")


def read_result(folder: Path) -> dict[str, Any]:
    path = folder / RESULT
    if not path.is_file():
        raise InputError(f"{folder} has not finished; go on with: dqnlab resume {folder}")
    try:
        result = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged") from None
    check_format(result.get("format"), RUN_FORMAT, path)
    if (field := _misfit(result, _RESULT_FIELDS)) is not None:
        raise InputError(f"{path} is damaged: {field.lstrip('.')} is missing or wrong")
    return result


def _misfit(value: Any, form: Any) -> str | None:
    """The path to the first part of `value` that does not have this form."""
    kind: Any = type(form) if isinstance(form, dict | list) else form
    if not isinstance(value, kind):
        return ""
    if isinstance(form, dict):
        parts = [(f".{key}", value.get(key, ...), inner) for key, inner in form.items()]
    else:
        parts = [(f"[{i}]", part, form[0]) for i, part in enumerate(value)] if isinstance(form, list) else []
    return next((name + found for name, part, inner in parts if (found := _misfit(part, inner)) is not None), None)
