"""The winner's own run, and its copies in the study's folder. With it, no zip has to travel between hosts."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqnlab import folders, run
from dqnlab.common.files import replacing, write_text
from dqnlab.evaluation import Evaluation
from dqnlab.workers import Link
from dqnlab_tune.formats import fingerprint
from dqnlab_tune.plan import Plan

_RUN, _MARK = "best-run", ".best-run"
_COPIES = {folders.MODEL: "best.zip", folders.CONFIG: "best.toml"} | {n: n for n in (folders.MAZE, folders.INIT)}


def lock(folder: Path) -> FileLock:
    return FileLock(folder / ".lock")


def _trained(plan: Plan, folder: Path, params: Mapping[str, Any], link: Link) -> Evaluation:
    best, kept, mark = plan.settings(params), folder / _RUN, folder / _MARK
    if plan.trial_steps < best.steps and not plan.minimizes:
        best = replace(best, steps=plan.trial_steps)
    if mark.is_file() and mark.read_text("utf-8") == fingerprint(best) and (kept / folders.CONFIG).exists():
        if (kept / folders.RESULT).exists() and (kept / folders.MODEL).exists():
            return Evaluation(**folders.read_result(kept)["evaluation"])
        return run.go_on((kept, {}), link).evaluation
    if mark.is_file():
        shutil.rmtree(kept, ignore_errors=True)
    elif kept.exists():  # not ours, and a mark would say that it is
        folders.check_unused(kept)
    write_text(mark, fingerprint(best))
    return run.start(best, kept, link).evaluation


def anticipate(plan: Plan, folder: Path, params: Mapping[str, Any], link: Link) -> None:
    """Train the likely winner. A guess never replaces an earlier run."""
    with suppress(Timeout), lock(folder).acquire(timeout=0):
        if not (folder / _RUN).exists():
            _trained(plan, folder, params, link)


def save(plan: Plan, folder: Path, params: Mapping[str, Any], link: Link) -> str:
    """Call it with the folder's lock held. Returns the zip's score."""
    evaluation = _trained(plan, folder, params, link)
    for name, copy in _COPIES.items():
        if (folder / _RUN / name).exists():
            with replacing(folder / copy) as file:
                file.write((folder / _RUN / name).read_bytes())
    return f"best.zip: {evaluation}."
