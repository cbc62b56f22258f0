"""A saved agent in the environment that it was trained in."""

import pickletools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from dqnlab.common.control import Progress
from dqnlab.common.errors import InputError
from dqnlab.common.system import quoted
from dqnlab.config.checks import coerce_all
from dqnlab.config.files import read_toml
from dqnlab.evaluation.scores import Evaluation, score_policy
from dqnlab.storage.run_folder import CONFIG
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.models import observation_shape, rebuild
from dqnlab.tasks import callables
from dqnlab.tasks.episodes import Policy
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.registry import env_id, profile_named
from dqnlab.tasks.resolving import with_callables_as_text
from dqnlab.tasks.spec import EnvSpec
from dqnlab.wrappers.actions import with_first_action
from dqnlab.wrappers.statistics import RunningStatistics, Statistics


class SavedAgent:
    def __init__(
        self, archive: Archive, env: Any = None, overrides: dict[str, Any] | None = None, wrappers: Any = None
    ):
        """`env` and `wrappers` take the place of those that the zip records. `overrides` go to the environment."""
        given = {name: value for name, value in (("env", env), ("wrappers", wrappers)) if value is not None}
        self.archive = archive
        spec = _spec_of(archive, coerce_all(with_callables_as_text(given)), overrides or {})
        self.spec = spec.for_observations(observation_shape(archive))

    def open(self, render_mode: str | None = None) -> TaskProfile:
        """The environment, with its wrappers' state as it was in training, and its actions as the zip numbers them."""
        task = self.spec.open(render_mode)
        statistics = RunningStatistics([task.env])
        statistics.freeze_for_scoring(saved_statistics(self.archive, statistics))
        with suppress(LookupError, TypeError, ValueError):  # `rebuild` says what is wrong with a damaged zip
            task.env = with_first_action(task.env, int(self.archive.data["action_space"].get("start", 0)))
        return task

    @contextmanager
    def acting(self, render_mode: str | None = None) -> Iterator[tuple[TaskProfile, Policy]]:
        with self.open(render_mode) as task:
            yield task, task.greedy_policy(rebuild(self.archive, task.env, device="cpu"))

    def evaluate(self, seeds: range, progress: Progress) -> Evaluation:
        with self.acting() as (task, policy):
            ours = self.archive.ours
            target = ours.get("target") if _stands_for(self.spec.id, ours.get("env", "")) else None
            target = target if isinstance(target, int | float) else task.default_target()
            return score_policy(policy, task, self.spec.id, seeds, target, progress, may_share=True)


def _spec_of(archive: Archive, given: dict[str, Any], overrides: dict[str, Any]) -> EnvSpec:
    stored = {name: archive.ours[name] for name in ("env", "env_kwargs", "wrappers") if name in archive.ours}
    recorded, kwargs, wrappers = stored.get("env", ""), stored.get("env_kwargs", {}), stored.get("wrappers", [])
    is_sound = isinstance(recorded, str) and isinstance(kwargs, dict) and isinstance(wrappers, list)
    if not (
        is_sound and all(isinstance(one, str) for one in wrappers) and profile_named(recorded).is_self_contained(kwargs)
    ):
        raise archive.refusal("its record of its environment is damaged")
    env, numbers_only = given.get("env", recorded), bool(archive.ours.get("numbers_only", not archive.ours))
    if not env:
        rebuild(archive, device="cpu")  # another algorithm's zip is refused as that
        raise InputError(f"{archive.path} does not record its environment; name it with --env")
    if not _stands_for(env, recorded):
        return EnvSpec.create(env, overrides, given.get("wrappers", ()), numbers_only)
    needs = {} if "env" in given or not _runs_code(recorded) else {"--env": [recorded]}
    if "wrappers" not in given and not all(wrapper in callables.given for wrapper in wrappers):
        needs["--wrappers"] = wrappers
    if any(callables.is_local(text) for texts in needs.values() for text in texts):
        raise InputError(f"{archive.path} was trained with a function that cannot be imported; pass env= and wrappers=")
    if needs and not _run_names(archive, recorded, wrappers):
        flags = " ".join(f"{flag} {quoted(*texts)}" for flag, texts in needs.items())
        raise InputError(f"{archive.path} names code that it needs; to run that code, give {flags}")
    spec = EnvSpec.create(env, kwargs, given.get("wrappers", wrappers), numbers_only)
    return spec.on_split("test").with_kwargs(overrides)


def _stands_for(env: str, recorded: str) -> bool:
    """Whether this is the recorded environment, or a factory given again for one that cannot be imported."""
    return env_id(env) == recorded or (callables.is_local(recorded) and callables.is_callable_text(env))


def _runs_code(env: str) -> bool:
    """Whether making this environment would run code that the user has not already chosen to run."""
    if callables.is_callable_text(env):
        return env not in callables.given
    module = env.rpartition(":")[0]
    return bool(module) and not profile_named(env).id and module not in sys.modules


def _run_names(archive: Archive, env: str, wrappers: list[str]) -> bool:
    """Whether the user pointed at a folder whose own settings name this environment and these wrappers."""
    paths = [archive.path.with_name(name) for name in (CONFIG, "best.toml")] if archive.in_folder else []
    configs = [read_toml(path) for path in paths if path.is_file()]
    return any(env_id(str(one.get("env"))) == env and one.get("wrappers", []) == wrappers for one in configs)


def saved_statistics(archive: Archive, needed: RunningStatistics) -> Statistics:
    """An agent that learned from normalised observations is refused unless they can be normalised as they were."""
    if cause := _vec_normalize_evidence(archive):
        raise archive.refusal(
            f"it was trained under VecNormalize ({cause}), whose statistics exist only as a pickle; "
            "score it in Python, with SB3's VecNormalize.load"
        )
    saved = archive.ours.get("statistics", [])
    with suppress(LookupError, TypeError, ValueError):
        if needed.fits(saved) or not (saved or needed.normalizes_observations):
            return saved
    raise archive.refusal("it does not hold the running statistics that this environment's normalising wrappers need")


def _vec_normalize_evidence(archive: Archive) -> str | None:
    if archive.data.get("normalized_observations") is True:
        return "as it records"
    if archive.ours or "normalized_observations" in archive.data:
        return None
    # A stock zip does not say. SB3's callbacks save the statistics beside it, and RL Zoo in a folder beside it.
    folder = archive.path.parent
    nearby = [*folder.glob("*.pkl"), *folder.glob("*normaliz*"), *folder.glob("*/vecnormalize.pkl")]
    own = (path for path in nearby if path.parent == folder or not any(path.parent.glob("*.zip")))
    return next((f"{path} lies beside it" for path in own if _normalizes_observations(path)), None)


def _normalizes_observations(path: Path) -> bool:
    """Whether this is a pickled VecNormalize with `norm_obs`, from a listing of its opcodes, which runs none."""
    with suppress(ValueError, OSError), path.open("rb") as file:
        opcodes = (pair[:2] for pair in pickletools.genops(file) if "PUT" not in pair[0].name)
        words = (str(value or opcode.name) for opcode, value in opcodes if opcode.name not in ("MEMOIZE", "FRAME"))
        if any("VecNormalize" in word for word in islice(words, 4)):
            return "norm_obs" not in words or next(words) != "NEWFALSE"
    return False
