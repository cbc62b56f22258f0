"""A whole sweep. Each run is a trial in a study's database, which also keeps its result."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from dqnlab.common.control import Control, Progress
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab.config.settings import Settings
from dqnlab.parallel.pool import Pool
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.environments import SavedAgent
from dqnlab.training.clock import Stopwatch
from dqnlab.training.result import to_record
from dqnlab.training.trainer import Trainer
from dqnlab_tune import sharing
from dqnlab_tune.requests import Request, SweepOptions
from dqnlab_tune.results import SweepResult
from dqnlab_tune.sharing import Home, SharedStudy
from dqnlab_tune.sweeps import outputs
from dqnlab_tune.sweeps.design import Design, label, make_design


def run_sweep(request: Request, options: SweepOptions, pool: Pool) -> SweepResult:
    home = Home(request, "sweep")
    with home.shared.database.explained():
        design = make_design(request, home.read_start(), options)
        home.check(outputs.names(options))
        home.begin(design.identity, "maximize")
        pool.map(partial(_work, home.shared), [design] * pool.size)
        records = _records(home.shared.join()[0].get_trials(deepcopy=False))
    runs = {label(one.values): [records[one.run_key(seed)] for seed in design.seeds] for one in design.combinations}
    return outputs.write(home.folder, request.title, design, options, runs)


def _records(trials: list[FrozenTrial]) -> dict[str, dict[str, Any]]:
    complete = (trial.user_attrs for trial in reversed(trials) if trial.state == TrialState.COMPLETE)
    return {attributes["run"]: attributes["result"] for attributes in complete}


def _work(shared: SharedStudy, design: Design, control: Control) -> None:
    """Train runs until none is missing. It goes seed by seed, so that slow combinations do not all come last."""
    wanted = {one.run_key(seed): (one, seed) for seed in design.seeds for one in design.combinations}

    def objective(key: str, turn: ExitStack, trial: optuna.Trial) -> float:
        combination, seed = wanted[key]
        trial.set_user_attr("run", key)
        sharing.begin(trial, storage, turn)
        trial.set_user_attr("settings", f"{label(combination.values)}, seed={seed}")
        trial.set_user_attr("result", record := _train(replace(combination.settings, seed=seed), control))
        return record["evaluation"]["mean"]

    with shared.database.explained():
        study, storage = shared.join(retries=False)  # a run whose worker died is simply missing again
        while not control.should_stop():
            with ExitStack() as turn:
                turn.enter_context(shared.database.turn())
                trials = sharing.tidied(study, storage)
                done = _records(trials).keys() & wanted.keys()
                control.report("runs", len(done), len(wanted), "")
                taken = done | {trial.user_attrs.get("run") for trial in trials if trial.state == TrialState.RUNNING}
                if len(done) == len(wanted) and None not in taken:  # None: a worker died before it took a run
                    return
                if key := next((key for key in wanted if key not in taken), None):
                    sharing.run_trial(study, partial(objective, key, turn))
                    continue
            time.sleep(0.1)  # the last runs are under way, but their workers may yet die
        raise KeyboardInterrupt


def _train(settings: Settings, control: Control) -> dict[str, Any]:
    """What `dqnlab train` would write to result.json."""
    clock, progress = Stopwatch().start(), Progress(Control(should_stop=control.should_stop))
    with Trainer(settings, progress) as trainer:
        trainer.run()
        archive = Archive("the run's zip", trainer.to_zip(best := trainer.best()))
        seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + settings.eval_episodes)
        scored = SavedAgent(archive, trainer.spec.id, {}, trainer.spec.wrappers).evaluate(seeds, progress)
        return to_record(trainer, best, scored, clock.seconds, True)
