"""RL Zoo's hyperparameter files, which hold an entry for each environment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike
from dqnlab.config.sb3_names import translated

# The plain preset has SB3's other defaults. RL Zoo trains for the whole budget, and knows of no masks.
_UNSAID = {"preset": "plain", "early_stop": False, "mask_actions": False}
_DEFAULTS = {"exploration_fraction": 0.1, "train_freq": 4}  # those that depend on other settings


def is_zoo_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".yml", ".yaml")


def read_entry(path: PathLike, ids: Sequence[str]) -> dict[str, Any]:
    """The settings under the first of these ids that the file has, or else under `default`."""
    import yaml  # `--help` should not wait for it

    try:
        entries = yaml.safe_load(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not plain YAML: {error!s:.200}") from None
    if not (isinstance(entries, dict) and any(isinstance(entry, dict) for entry in entries.values())):
        raise InputError(f"{path}: RL Zoo's files have each environment's id, with its settings indented below it")
    is_atari = ids[0].startswith("ALE/") or "NoFrameskip" in ids[0]
    name = next((name for name in (*ids, *["atari"] * is_atari, "default") if name in entries), None)
    if name is None or not isinstance(entries[name], dict):
        raise InputError(f"{path} has no entry for {ids[0]}; it has {', '.join(map(str, entries)):.300}")
    entry = {str(key): value for key, value in entries[name].items()}
    if entry.pop("normalize", False):  # there it means VecNormalize
        advice = "its counterpart is the flag --normalize, or Gymnasium's NormalizeObservation among the wrappers"
        raise InputError(f"{path}, {name}: a run cannot honour RL Zoo's normalize; {advice}")
    unsaid = {key: value for key, value in _DEFAULTS.items() if key == "train_freq" or "exploration_steps" not in entry}
    try:
        return _UNSAID | translated(unsaid | entry)
    except InputError as error:
        raise InputError(f"{path}, {name}: {error}") from None
