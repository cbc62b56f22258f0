"""The winner's own run, and its copies in the study's folder. With it, no zip has to travel between hosts."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

from dqnlab.api.runs import resume_run, start_run
from dqnlab.common.control import Control
from dqnlab.config.settings import METADATA, Settings, changed
from dqnlab.storage.owned import Busy
from dqnlab.storage.run_folder import CHECKPOINT, CONFIG, MODEL, RESULT, RunFolder
from dqnlab.tasks.resolving import resolve
from dqnlab.training.result import Result
from dqnlab_tune.folder import BEST_CONFIG, BEST_RUN, BEST_ZIP, EARLIER_MARK, StudyFolder
from dqnlab_tune.plan import Plan


def train(plan: Plan, path: Path, params: Mapping[str, Any], control: Control) -> Result:
    """Call it while the study's folder is locked. It goes on with, or replaces, only a run that is the study's."""
    study, wanted = StudyFolder(path), plan.settings(params)
    if not plan.minimizes:
        wanted = replace(wanted, steps=min(wanted.steps, plan.trial_steps))
    run = _folder_for_run(plan, study)
    # Resuming refuses a zip whose checkpoint and result the user has both removed.
    is_bare_zip = run.has(MODEL) and not run.has(CHECKPOINT) and not run.has(RESULT)
    if run.is_run and _has_settings(run, wanted) and not is_bare_zip:
        return resume_run(run.path, control, owner=study.owner)
    if run.owner:
        with run.locked():
            run.clear()
    return start_run(wanted, run.path, control, study.owner)


def _folder_for_run(plan: Plan, study: StudyFolder) -> RunFolder:
    """The usual one, or the next by number once the user has worked in it."""
    for number in count(1):
        run = RunFolder(study.path / (BEST_RUN + f"-{number}" * (number > 1)))
        if number == 1 and run.is_run and not run.has_manifest and _is_marked(run, study):
            with run.locked():
                run.owner = study.owner
                run.save_manifest()
        is_ours = run.owner == study.owner and run.is_untouched() and not run.clash(plan.inputs.names)
        if is_ours or run.is_unused(plan.inputs.names):
            break
    return run


def _is_marked(run: RunFolder, study: StudyFolder) -> bool:
    """Whether a study of format 1 or 2 trained this run, and nobody has resumed it with another budget since."""
    if not study.lists(EARLIER_MARK):
        return False
    mark, settings = (study.path / EARLIER_MARK).read_text("utf-8"), resolve({}, run.path / CONFIG)
    return f" steps={settings.steps}," in mark and f" early_stop={settings.early_stop}," in mark


def _has_settings(run: RunFolder, wanted: Settings) -> bool:
    differing = changed(asdict(resolve({}, run.path / CONFIG)), asdict(wanted))
    return not any(METADATA[name].tunable for name in differing)  # the study fixes all the others


def anticipate(plan: Plan, path: Path, params: Mapping[str, Any], control: Control) -> None:
    """Train the likely winner. A guess never replaces an earlier run."""
    with suppress(Busy), (study := StudyFolder(path)).locked():
        if not _folder_for_run(plan, study).is_run:
            train(plan, path, params, control)


def copy_outputs(plan: Plan, result: Result, study: StudyFolder) -> None:
    for name, copy in ({MODEL: BEST_ZIP, CONFIG: BEST_CONFIG} | {name: name for name in plan.inputs.files}).items():
        study.write(copy, (result.folder / name).read_bytes())
