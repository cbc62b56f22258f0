"""A whole study: trials, finalists, the winner's zip and the report."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from optuna.trial import FrozenTrial

from dqnlab.common.control import Control
from dqnlab.parallel.pool import Pool
from dqnlab.storage.run_folder import TENSORBOARD, RunFolder
from dqnlab.viz.tables import to_csv
from dqnlab_tune import best_run, finals, pictures, report, trials
from dqnlab_tune.folder import BEST_CONFIG, BEST_RUN, BEST_ZIP, OUTPUTS, PICTURES, REPORT, TRIALS
from dqnlab_tune.plan import Plan, make_plan
from dqnlab_tune.requests import Request, StudyOptions
from dqnlab_tune.results import StudyResult
from dqnlab_tune.sharing import Home
from dqnlab_tune.space import starting_values
from dqnlab_tune.trials import Search


def run_study(request: Request, options: StudyOptions, pool: Pool) -> StudyResult:
    home = Home(request, "study")
    with home.shared.database.explained():
        folder, plan = home.folder, _begin(request, options, home)
        if lost := home.record.lost_settings if home.record else []:
            notice = (
                "which dqnlab no longer has; new trials go without, and so do the finalists, which are trained again"
            )
            print(f"This study's stored trials had {' and '.join(lost)}, {notice}.", file=sys.stderr)
        search = Search(home.shared, plan, options.trials, options.pruning, bool(lost))
        study, _ = home.shared.join()
        # The start is a finalist whatever happens, so its runs fill the time while the last trials end.
        searches = [partial(trials.work, search, waits=False)] * pool.size
        pool.run([*searches, *finals.missing_runs(search, study, [None], options.final_seeds)])
        pool.map(trials.work, [search] * pool.size)
        anticipate = partial(best_run.anticipate, plan, folder.path)
        verdict = finals.retrain(search, study, pool, options.finalists, options.final_seeds, anticipate)
        with folder.locked(wait=True):
            stored = study.trials  # each read is a query and a deep copy
            found = report.findings(plan, stored)
            train_best = partial(best_run.train, plan, folder.path, verdict.finalists[0].params)
            best, files = pool.run([train_best, partial(_describe, plan, stored, found, folder.reserve(TENSORBOARD))])
            text = f"{report.summary(plan, stored, verdict, found)}\n\n{BEST_ZIP}: {best.evaluation}."
            shown = "\n".join(f"![{Path(picture).stem}]({picture})" for picture in PICTURES)
            best_run.copy_outputs(plan, best, folder)
            files[REPORT] = f"# Study of {request.title}\n\n{text}\n\n{shown}\n".encode()
            for file, content in files.items():
                folder.write(file, content)
    winner = {name: getattr(plan.settings(verdict.finalists[0].params), name) for name in plan.space}
    drawn, config = [folder.path / picture for picture in PICTURES], folder.path / BEST_CONFIG
    return StudyResult(folder.path, text, drawn, winner, verdict.is_better, config, report.rows(plan, stored, found))


def _begin(request: Request, options: StudyOptions, home: Home) -> Plan:
    start = home.read_start()
    steps = home.record.trial_steps(request.named) if home.record else None
    plan = make_plan(start, request.named, options.space, options.wide, options.objective, steps)
    if home.record and not options.space and home.record.space.keys() == plan.space.keys():
        plan = replace(plan, space=home.record.space)  # the built-in ranges may have changed since
    home.check([*OUTPUTS, *plan.inputs.files])
    if home.is_new:
        RunFolder(home.folder.path / BEST_RUN).check_unused(plan.inputs.names)
    home.begin(plan.identity, "minimize" if plan.minimizes else "maximize", starting_values(plan.space, plan.start))
    return plan


def _describe(
    plan: Plan, stored: list[FrozenTrial], found: report.Findings, logs: Path, _: Control
) -> dict[str, bytes]:
    report.write_hparams(plan, stored, logs)
    return {TRIALS: to_csv(report.rows(plan, stored, found))} | pictures.draw_study(plan, stored, found)
