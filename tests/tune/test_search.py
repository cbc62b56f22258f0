"""The search, on made-up functions whose truth is known, and on the tables of real runs."""

import importlib
import math
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState
from scipy.optimize import OptimizeResult, approx_fprime

from dqnlab_tune.search.effects import effects
from dqnlab_tune.search.gaussian_process import GaussianProcess, Observations
from dqnlab_tune.search.model import Model
from dqnlab_tune.search.problem import Problem
from dqnlab_tune.search.steering import reporter, steer
from dqnlab_tune.space import suggest

SPACE = {
    "tau": {"low": 0.01, "high": 1.0, "log": True},
    "n_steps": {"low": 1, "high": 8, "log": False},
    "activation": {"choices": ["tanh", "relu"]},
    "gamma": {"choices": [0.9]},
}


def searched(problem, truth, trials, prunes=True, sign=None, seed=0):
    """A run reports every 1,000 steps. Its reports follow `sign`, or else the truth, with noise of their own."""
    rng, study = np.random.default_rng(seed), optuna.create_study()

    def objective(trial):
        trial.set_user_attr("start", False)
        params, report = suggest(trial, problem.space), reporter(trial)
        value = float(problem.value(truth(params) + rng.normal(0, 0.3)))
        for number in range(1, min(12, math.ceil(value / 1000)) if problem.minimizes else 12):
            report(float(problem.value((sign or truth)(params) + rng.normal(0, 0.3))), number, 1000 * number)
        return value

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for _ in range(trials):
        steer(study, problem, seed, prunes)
        study.optimize(objective, 1)
    return study.trials


def pruned_at(trials, number):
    return [trial for trial in trials if trial.state == TrialState.PRUNED and trial.last_step == number]


def bowl(params):
    return 8 + math.log10(params["tau"] / 0.1) ** 2 + (params["activation"] == "tanh")


@pytest.mark.parametrize("minimizes", [True, False])
def test_with_pruning_it_finds_the_best_and_tells_what_matters_from_what_does_not(minimizes):
    """An interval may miss, and an effect may go unseen, so one of the four studies may be wrong about them."""
    problem, right = Problem(SPACE, minimizes), 0
    for seed in range(4):
        found = effects(model := Model(problem, searched(problem, bowl, 40, seed=seed)))
        assert bowl(model.finalists(1)[0].params) < 8.15 and found["activation"].good == ["relu"]
        for low, is_detectable in ((effect.size.low, effect.is_detectable) for effect in found.values()):
            assert low > minimizes if is_detectable else low == minimizes  # no effect is a ratio of 1, or a gap of 0
        right += (
            [name for name in found if found[name].is_detectable] == ["tau", "activation"]
            and 0.01 < min(found["tau"].good) <= 0.1001 < 1 / max(found["tau"].good)
            and found["activation"].size.low < (math.e if minimizes else 1) < found["activation"].size.high
        )
    assert right >= 3


@pytest.mark.parametrize("minimizes", [True, False])
def test_runs_are_pruned_by_their_early_signs_only_while_those_tell_something(minimizes):
    problem = Problem(SPACE, minimizes)
    telling, idle = (searched(problem, bowl, 40, sign=sign)[20:] for sign in (None, lambda _: 8))
    cut = pruned_at(telling, problem.early_report)
    assert len(cut) >= 5 and len(pruned_at(idle, problem.early_report)) <= 3
    assert np.mean([bowl(one.params) for one in cut]) > np.mean([bowl(one.params) for one in telling if one not in cut])


def test_with_equal_signs_a_run_is_pruned_once_it_has_taken_half_as_long_again_as_good_runs():
    study, distributions = optuna.create_study(), {"tau": FloatDistribution(**SPACE["tau"])}
    for value in (2000, 2000, 5000, 9000):
        facts = {"value": value, "params": {"tau": 0.1}, "intermediate_values": {1: 7}}
        study.add_trial(optuna.create_trial(distributions=distributions, **facts))
    steer(study, Problem({"tau": SPACE["tau"]}, True), 0, True)
    (trial := study.ask()).set_user_attr("start", False)
    reporter(trial)(7, 1, 1000)
    reporter(trial)(7, 2, 3000)
    with pytest.raises(optuna.TrialPruned):
        reporter(trial)(7, 3, 3001)


def test_luck_is_not_taken_for_a_gain():
    trials = searched(problem := Problem(SPACE, True), lambda _: 8, 40, prunes=False)
    luckiest, best_estimate = min(trial.value for trial in trials), min(Model(problem, trials).estimates().values())
    assert 8 - math.log(luckiest) > 0.5 and abs(8 - math.log(best_estimate)) < 0.25


def test_bounds_push_an_estimate_above_them():
    inputs, values = np.linspace(0, 1, 20)[:, None], np.array([-0.5, 0.5] * 5 + [0.5] * 10)
    seen = (Observations(inputs, values, (inputs[:, 0] > 0.5) & on, values > 1, np.arange(20)) for on in (False, True))
    exact, bounded = (GaussianProcess(one, np.array([False])) for one in seen)
    assert exact.mean(inputs[-3:]).max() < 0.55 and bounded.mean(inputs[-3:]).min() > 0.7


def test_the_fit_follows_the_true_gradient(monkeypatch):
    def checked(cost_and_gradient, start, **_):
        at = start + rng.normal(0, 0.5, len(start))
        assert cost_and_gradient(at)[1] == pytest.approx(approx_fprime(at, lambda x: cost_and_gradient(x)[0]), abs=1e-4)
        return OptimizeResult(x=at)

    rng, rows = np.random.default_rng(0), np.arange(20)
    monkeypatch.setattr("dqnlab_tune.search.gaussian_process.minimize", checked)
    seen = Observations(rng.random((20, 2)), rng.normal(size=20), rows < 3, rows >= 10, rows % 10)
    GaussianProcess(seen, np.array([False, False]))


def test_the_replay_benchmark(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    importlib.import_module("study").replay(2, 10)
    assert capsys.readouterr().out.count("× the regret of") == 6
    replay = importlib.import_module("study_replay").Replay("cartpole", 0)
    assert replay.regret({"learning_rate": 0.009, "target_update_interval": 900, "n_steps": 7}) == 0
    poor = {"learning_rate": 3e-4, "target_update_interval": 16, "n_steps": 1}
    assert replay.regret(poor) > 6000 and replay.run(poor) > replay.spent == 4992
