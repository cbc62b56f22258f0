"""What joins the search to Optuna's study and to a trial's run."""

from collections.abc import Callable

import optuna

from dqnlab_tune.search.model import Model
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.search.pruner import EarlySignPruner
from dqnlab_tune.search.runs import LEAST
from dqnlab_tune.search.sampler import KnowledgeSampler

_WHOLE_RUNS = 4  # before the model is asked anything

Report = Callable[[float, int, float], None]  # the value so far, the report's number, and the fewest steps possible


def steer(study: optuna.Study, problem: Problem, seed: int, prunes: bool) -> None:
    """Call it before each trial. The sampler and the pruner then go by one model of the trials so far."""
    model = Model.of(problem, study.get_trials(deepcopy=False), _WHOLE_RUNS)
    study.sampler = KnowledgeSampler(problem, seed, model)
    study.pruner = EarlySignPruner(model) if model and prunes else optuna.pruners.NopPruner()


def reporter(trial: optuna.Trial) -> Report:
    def report(value: float, number: int, least: float) -> None:
        trial.report(value, number)
        trial.set_user_attr(LEAST, least)
        if trial.should_prune():
            raise optuna.TrialPruned

    return report
