import csv
import os
import shutil
import signal
from pathlib import Path
from statistics import fmean

import gymnasium as gym
import optuna
import pandas as pd
import pytest
from scipy import stats
from studies import finished, forget_heartbeats, running, trials_in

import dqnlab
import dqnlab_tune
from dqnlab_tune.sweeps.grid import parse_words, read_grid
from support import FIXTURES, QUICK, QUICK_FLAGS, contents, launch, wait_until

SMALL = {"preset": "zoo", "net_arch": [8], "batch_size": 8, "steps": 400, "eval_every": 100, "buffer_size": 500}
FLAGS = "CartPole-v1", "--preset", "zoo", "--net-arch", 8, "--batch-size", 8, "--eval-every", 100, *QUICK_FLAGS
SWEEP = *FLAGS, "--steps", 400, "--buffer-size", 500, "--out", "study", "--workers", 1


def rows(name="runs.csv"):
    return list(csv.DictReader(Path("study", name).read_text().splitlines()))


def test_a_sweep_trains_what_train_would_and_adds_only_missing_runs(tune):
    said = tune(*SWEEP, "--grid", "buffer_size=50,500", "tau=0.01,1", "--seeds", 2, "--formats", "svg,pdf")
    first = rows()
    cells = [(size, tau, seed) for size in ("50", "500") for tau in ("0.01", "1.0") for seed in "01"]
    assert [(row["buffer_size"], row["tau"], row["seed"]) for row in first] == cells
    alone = dqnlab.train("CartPole-v1", **SMALL | {"buffer_size": 50, "tau": 0.01, "seed": 1}, **QUICK)
    assert float(first[1]["mean_return"]) == alone.evaluation.mean
    returns, summary = [float(row["mean_return"]) for row in first[:2]], rows("summary.csv")[0]
    interval = stats.ttest_1samp(returns, 0).confidence_interval()
    assert [float(summary[f"mean_return{end}"]) for end in ("_low", "_high")] == pytest.approx(interval)
    assert f"{fmean(returns):.4g} [" in said.out and "| 0 of 2 |" in Path("study/report.md").read_text()
    assert (
        "buffer_size=50" in Path("study/curves-tau.svg").read_text() and Path("study/curves-buffer_size.pdf").exists()
    )
    drawn = [row for row in rows("curves-tau.csv") if row["line"] == "seed 1" and row["group"] == "tau=0.01"]
    assert [float(row["y"]) for row in drawn[:4]] == [row["score"] for row in alone.history]

    assert tune(*SWEEP, "--grid", "tau=1.0,1e-2", "buffer-size=500,50", "--seeds", 3).code == 0
    assert len(trials_in()) == len(rows()) == 12 and all(row in rows() for row in first)
    # With a new setting, the runs at its starting value are there already.
    assert tune(*SWEEP, "--grid", "tau=0.01,1", "gamma=0.5,0.99", "--seeds", 1, "--one-at-a-time").code == 0
    assert [(row["tau"], row["gamma"]) for row in rows()] == [("0.01", "0.99"), ("1.0", "0.99"), ("1.0", "0.5")]
    assert len(trials_in()) == 13 and {row["group"] for row in rows("curves-gamma.csv")} == {"gamma=0.5", "gamma=0.99"}

    assert tune(*SWEEP, "--grid", "tau=1", "--gamma", 0.7).refused("gamma")
    assert tune(*SWEEP).refused("holds a sweep")
    Path("study/runs.csv").write_text("mine")
    before = contents("study")
    assert tune(*SWEEP, "--grid", "tau=0.3").refused("runs.csv", "changed") and contents("study") == before


@pytest.mark.parametrize(
    "name", ["runs.csv", "summary.csv", "report.md", "curves-tau.png", "curves-tau.csv", "study.db"]
)
def test_a_users_file_is_kept(tune, name):
    Path("study").mkdir()
    Path("study", name).write_text("mine")
    assert tune(*SWEEP, "--grid", "tau=1").refused(name) and os.listdir("study") == [name]


def test_a_study_is_not_taken_for_a_sweep(tune):
    shutil.copytree(FIXTURES / "study-1", "study")
    assert tune(*SWEEP, "--grid", "tau=1").refused("holds a study")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tau"], "SETTING=VALUE"),
        (["tau="], "list of values"),
        (["tua=1"], "did you mean 'tau'"),
        (["tau=0.5,2"], "at most 1"),
        (["seed=1,2"], "--seeds"),
        (["pictures=true,false"], "cannot be swept"),
        (["mirror=false,true"], "with mirror=true"),
        (["tau=1", "--trials", 3], "--trials is for a study"),
        (["tau=1", "--formats", "jpg"], "unknown format"),
        (["tau=1", "--panels", "los"], "did you mean 'loss'"),
        (["n_steps=" + ",".join(map(str, range(1, 99))), "--seeds", 9999], "the most is 100,000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(tune, words, cause):
    assert tune(*SWEEP, "--grid", *words).refused(cause) and not os.listdir()


def test_values_as_people_type_them():
    words = ["net-arch=[64, 64],[8],16", "double_q=True,false", "buffer_size=1e3, 1000,", "env_kwargs.g=-1.5,low"]
    expected = {"net_arch": [(64, 64), (8,), (16,)], "double_q": [True, False], "buffer_size": [1000]}
    assert read_grid(parse_words(words), 1, False) == expected | {"env_kwargs.g": [-1.5, "low"]}


def test_from_python_with_a_factory_and_the_environments_own_arguments():
    def counter(**arguments):
        return gym.make("Counter-v0", **arguments)

    grid = {"env_kwargs.length": range(2, 4), "env_kwargs.spoil": ["=$x^$"], "preset": ["plain", "zoo"]}
    swept = dqnlab_tune.sweep(counter, grid, seeds=1, workers=1, **SMALL | {"steps": 100}, **QUICK)
    runs = pd.DataFrame(swept.runs)
    assert runs["mean_return"].tolist() == [3, 3, 6, 6] and len(pd.DataFrame(swept.history)) == 4
    assert swept.history[0]["epsilon"] != swept.history[1]["epsilon"]  # the presets differ
    assert swept._repr_html_().count("<img") == 3 and len(repr(swept)) < 100
    assert "'=$x^$" in (swept.folder / "runs.csv").read_text()


def test_a_trial_that_died_before_it_took_a_run_is_not_left_running(tune, monkeypatch):
    words = *FLAGS, "--steps", 200, "--out", "study", "--workers", 1, "--grid", "tau=0.5,1", "--seeds", 1
    assert tune(*words).code == 0
    optuna.load_study(study_name="dqnlab", storage="sqlite:///study/study.db").ask()
    monkeypatch.setattr("dqnlab_tune.database.GRACE_SECONDS", 1)
    assert tune(*words).code == 0 and len(finished(trials_in())) == 2 and not running(trials_in())


def test_a_killed_sweep_goes_on(tune):
    words = *FLAGS, "--steps", 2000, "--out", "study", "--workers", 1, "--grid", "tau=0.5,1", "--seeds", 2
    process = launch("dqnlab_tune", *words)
    wait_until(lambda: Path("study/study.db").exists() and finished(trials := trials_in()) and running(trials))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate(timeout=60)
    before = finished(trials_in())
    forget_heartbeats()
    assert tune(*words).code == 0 and len(rows()) == len(finished(trials_in())) == 4
    assert all(trial in trials_in() for trial in before) and not running(trials_in())
