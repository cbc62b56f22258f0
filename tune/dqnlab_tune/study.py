"""A whole study: trials, finalists, the winner's zip and the report."""

import shlex
from argparse import Namespace
from functools import partial
from pathlib import Path

from optuna.trial import FrozenTrial

from dqnlab import folders
from dqnlab.common.files import write_text
from dqnlab.presets import short_name
from dqnlab.settings import Settings
from dqnlab.workers import Link, Pool
from dqnlab_tune import best_run, finals, formats, pictures, report, trials
from dqnlab_tune.plan import Plan, make_plan
from dqnlab_tune.storage import Database


def tune(start: Settings, options: Namespace, pool: Pool) -> str:
    """Run or go on with the study that the command's `options` describe. Returns the closing text."""
    search = options.space, options.wide, options.objective, "steps" in options.named
    plan = make_plan(start, *search)
    usual = short_name(start.env) + ("" if start.preset == "default" else f"-{start.preset}")
    name = options.study or usual
    folder = Path(options.out or Path("studies", folders.file_name(name)))
    database = Database(options.storage or folder / "study.db")
    if not options.storage:
        folders.make(folder, "", "")
    # In a file of its own a study needs no name, so another task is refused and not added beside it.
    name = name if options.storage else "dqnlab"
    with database.explained():
        if trials.stored_format(database, name) == 1:
            plan = make_plan(formats.start_in_format_1(start, options.named), *search)
        order = trials.Order(database, name, plan, options.trials, options.prune)
        study, _ = trials.join(order)
        folders.make(folder, "", "")
        # The start is a finalist whatever happens, so its runs fill the time while the last trials end.
        searches = [partial(trials.work, order, waits=False)] * pool.size
        pool.run([*searches, *finals.missing_runs(order, study, [None], options.final_seeds)])
        pool.map(trials.work, [order] * pool.size)
        anticipate = partial(best_run.anticipate, plan, folder)
        verdict = finals.hold(order, study, pool, options.finalists, options.final_seeds, anticipate)
        with best_run.lock(folder):
            stored = study.trials  # each read is a query and a deep copy
            text = report.summary(plan, stored, verdict)
            save_best = partial(best_run.save, plan, folder, verdict.finalists[0].params)
            score, _ = pool.run([save_best, partial(_save_trials, plan, stored, folder)])
            shown = "\n".join(f"![{picture}]({picture}.png)" for picture in ("history", "importance", "slices"))
            write_text(folder / "report.md", f"# Study of {usual}\n\n{text}\n\n{score}\n\n{shown}\n")
    command = f"dqnlab train {shlex.quote(short_name(start.env))} --config {shlex.quote(str(folder / 'best.toml'))}"
    return f"{text}\n{score}\nFiles: {folder}\nNext:  {command} --seeds 5"


def _save_trials(plan: Plan, stored: list[FrozenTrial], folder: Path, _: Link) -> None:
    report.write_csv(plan, stored, folder / "trials.csv")
    report.write_hparams(plan, stored, folder / "tensorboard")
    pictures.draw_study(plan, stored, folder)
