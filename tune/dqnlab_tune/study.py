"""A whole study: trials, finalists, the winner's zip and the report."""

import shlex
from argparse import Namespace
from functools import partial
from pathlib import Path

from optuna.trial import FrozenTrial

from dqnlab.common.control import Control
from dqnlab.common.text import file_name
from dqnlab.config.settings import Settings
from dqnlab.parallel.pool import Pool
from dqnlab.storage.owned import make_folder
from dqnlab.storage.run_folder import TENSORBOARD
from dqnlab.tasks.registry import env_id, short_name
from dqnlab_tune import best_run, finals, pictures, report, trials
from dqnlab_tune.database import Database
from dqnlab_tune.folder import BEST_CONFIG, BEST_ZIP, DATABASE, DATABASE_FILES, PICTURES, REPORT, TRIALS, StudyFolder
from dqnlab_tune.plan import Plan, make_plan
from dqnlab_tune.trials import Search


def tune(start: Settings, options: Namespace, pool: Pool) -> str:
    """Run or go on with the study that the command's `options` describe. Returns the closing text."""
    title = short_name(start.env) + ("" if start.preset == "default" else f"-{start.preset}")
    folder = StudyFolder(options.out or Path("studies", file_name(options.study or title)))
    database = Database(options.storage or folder.path / DATABASE)
    # In a file of its own a study needs no name, so another task is refused and not added beside it.
    name = options.study or title if options.storage else "dqnlab"
    with database.explained():
        search = _begin(start, options, folder, database, name)
        plan, (study, _) = search.plan, trials.join(search)
        # The start is a finalist whatever happens, so its runs fill the time while the last trials end.
        searches = [partial(trials.work, search, waits=False)] * pool.size
        pool.run([*searches, *finals.missing_runs(search, study, [None], options.final_seeds)])
        pool.map(trials.work, [search] * pool.size)
        anticipate = partial(best_run.anticipate, plan, folder.path)
        verdict = finals.retrain(search, study, pool, options.finalists, options.final_seeds, anticipate)
        with folder.locked(wait=True):
            stored = study.trials  # each read is a query and a deep copy
            train_best = partial(best_run.train, plan, folder.path, verdict.finalists[0].params)
            best, files = pool.run([train_best, partial(_describe, plan, stored, folder.reserve(TENSORBOARD))])
            text = f"{report.summary(plan, stored, verdict)}\n\n{BEST_ZIP}: {best.evaluation}."
            shown = "\n".join(f"![{Path(picture).stem}]({picture})" for picture in PICTURES)
            best_run.copy_outputs(plan, best, folder)
            for file, content in (files | {REPORT: f"# Study of {title}\n\n{text}\n\n{shown}\n".encode()}).items():
                folder.write(file, content)
    command = (
        f"dqnlab train {shlex.quote(short_name(start.env))} --config {shlex.quote(str(folder.path / BEST_CONFIG))}"
    )
    return f"{text}\nFiles: {folder.path}\nNext:  {command} --seeds 5"


def _begin(start: Settings, options: Namespace, folder: StudyFolder, database: Database, name: str) -> Search:
    """Create the study or match the stored one, having refused whatever could not be finished."""
    own_files = () if options.storage else DATABASE_FILES
    folder.check(own_files)
    record, steps = trials.read_record(database, name), None
    if record and record.fields["task"]["id"] == env_id(start.env) and record.settings["preset"] == start.preset:
        start, steps = record.start(start, options.named), record.trial_steps(options.named)
    plan = make_plan(start, options.named, options.space, options.wide, options.objective, steps)
    folder.check_for(plan, record)
    make_folder(folder.path)
    with folder.locked(wait=True):
        for file in own_files:
            folder.reserve(file)
        search = Search(database, name, plan, options.trials, options.prune)
        folder.owner = trials.create(search).key
        folder.save_manifest()
    return search


def _describe(plan: Plan, stored: list[FrozenTrial], logs: Path, _: Control) -> dict[str, bytes]:
    report.write_hparams(plan, stored, logs)
    return {TRIALS: report.to_csv(plan, stored).encode()} | pictures.draw_study(plan, stored)
