"""The search, on made-up functions whose truth is known, and on the tables of real runs."""

import importlib
import math
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

from dqnlab_tune.search.effects import effects
from dqnlab_tune.search.gaussian_process import GaussianProcess
from dqnlab_tune.search.model import Model
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.search.racing import MOST_SEEDS, race, seed_values
from dqnlab_tune.search.sampler import ThompsonSampler
from dqnlab_tune.space import suggest

SPACE = {
    "tau": {"low": 0.01, "high": 1.0, "log": True},
    "n_steps": {"low": 1, "high": 8, "log": False},
    "activation": {"choices": ["tanh", "relu"]},
    "gamma": {"choices": [0.9]},
}


def searched(problem, truth, trials, seed=0, prunes=True):
    rng, study = np.random.default_rng(seed), optuna.create_study(sampler=ThompsonSampler(problem, seed))

    def objective(trial):
        trial.set_user_attr("start", False)
        params = suggest(trial, problem.space)

        def run(_, report):
            value = float(problem.value(truth(params) + rng.normal(0, 0.3)))
            report(value, 1)
            return value

        return race(problem, trial, run, prunes)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study.optimize(objective, trials)
    return study.trials


def bowl(params):
    return 8 + math.log10(params["tau"] / 0.1) ** 2 + (params["activation"] == "tanh")


@pytest.mark.parametrize("minimizes", [True, False])
def test_it_finds_the_best_and_tells_what_matters_from_what_does_not(minimizes):
    model = Model(problem := Problem(SPACE, minimizes, 12), searched(problem, bowl, 40, prunes=False))
    found = effects(model)
    assert bowl(model.finalists(1)[0].params) < 8.15
    assert [name for name in found if found[name].is_detectable] == ["tau", "activation"]
    assert found["activation"].good == ["relu"] and 0.01 < min(found["tau"].good) <= 0.1001 < 1 / max(found["tau"].good)
    assert found["activation"].size.low < (math.e if minimizes else 1) < found["activation"].size.high


def test_a_trial_that_stays_ahead_gets_more_seeds_and_one_behind_is_pruned():
    trials = searched(Problem(SPACE, True, 12), bowl, 30)
    assert max(len(seed_values(trial)) for trial in trials) == MOST_SEEDS
    cut = [bowl(trial.params) for trial in trials if trial.state == TrialState.PRUNED and not seed_values(trial)]
    assert np.mean(cut) > np.mean([bowl(trial.params) for trial in trials if len(seed_values(trial)) > 1])


def test_luck_is_not_taken_for_a_gain():
    trials = searched(problem := Problem(SPACE, True, 12), lambda _: 8, 40, prunes=False)
    luckiest, best_estimate = min(trial.value for trial in trials), min(Model(problem, trials).estimates().values())
    assert 8 - math.log(luckiest) > 0.5 and abs(8 - math.log(best_estimate)) < 0.25


def test_bounds_push_an_estimate_above_them():
    inputs, values = np.linspace(0, 1, 20)[:, None], np.array([-0.5, 0.5] * 5 + [0.5] * 10)
    exact, bounded = (
        GaussianProcess(inputs, values, (inputs[:, 0] > 0.5) & on, np.array([False])) for on in (False, True)
    )
    assert exact.mean(inputs[-3:]).max() < 0.55 and bounded.mean(inputs[-3:]).min() > 0.7


def test_the_replay_benchmark(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    importlib.import_module("study").replay(3, 10)
    assert capsys.readouterr().out.count("× the regret of") == 4
    replay = importlib.import_module("study_replay").Replay("cartpole", 0)
    assert replay.regret({"learning_rate": 0.009, "target_update_interval": 900, "n_steps": 7}) == 0
    poor = {"learning_rate": 3e-4, "target_update_interval": 16, "n_steps": 1}
    assert replay.regret(poor) > 6000 and replay.run(poor) > replay.spent == 4992
