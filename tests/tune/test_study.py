import csv
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import optuna
import optuna_dashboard
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState
from studies import TINY, finished, running, trials_in

import dqnlab
from dqnlab.config import resolve
from dqnlab.workers import Link, linked
from dqnlab_tune import best_run, finals, formats, report, space
from dqnlab_tune.objective import Outcome
from dqnlab_tune.plan import make_plan
from dqnlab_tune.storage import Database
from dqnlab_tune.trials import Order, join
from support import FIXTURES, launch, wait_until


def test_a_study_its_files_and_going_on_with_it(tune):
    said = tune(*TINY, "--out", "study", "--trials", 14, "--workers", 3)
    trials, start = trials_in(), resolve({"env": "CartPole-v1"})
    assert said.code == 0 and len(finished(trials)) == len(trials) == 14
    assert trials[0].params == {name: getattr(start, name) for name in trials[1].params}
    assert "than the defaults" in said.out and "95% interval" in said.out
    names = {"best.toml", "best.zip", "report.md", "history.png", "importance.png", "slices.png", "tensorboard"}
    assert names <= set(os.listdir("study"))
    assert len(list(csv.DictReader(Path("study/trials.csv").read_text().splitlines()))) == 14
    assert dqnlab.train(config="study/best.toml", quiet=True).evaluation == dqnlab.evaluate("study", 10)

    answers, request = [], {"REQUEST_METHOD": "GET", "PATH_INFO": "/api/studies/1"}
    page = optuna_dashboard.wsgi("sqlite:///study/study.db")(request, lambda status, *_: answers.append(status))
    assert answers == ["200 OK"] and b"buffer_size" in b"".join(page)

    assert tune(*TINY, "--out", "study", "--trials", 14, "--workers", 1).out == said.out and len(trials_in()) == 14
    assert tune(*TINY, "--out", "study", "--trials", 18, "--workers", 1).code == 0
    assert len({str(trial.params) for trial in finished(trials_in())}) == len(trials_in()) == 18


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("Acrobot-v1", *TINY[1:]), "another task"),
        ((*TINY, "--wide"), "another space"),
        ((*TINY, "--objective", "return"), "another objective"),
        ((*TINY, "--gamma", 0.5), "gamma"),
    ],
)
def test_joining_with_something_else_is_refused(tune, change, cause):
    shutil.copytree(FIXTURES / "study-1", "study")
    assert tune(*change, "--out", "study", "--workers", 1).refused(cause)


def test_a_stored_study_of_format_1_goes_on_and_a_newer_one_is_refused(tune):
    shutil.copytree(FIXTURES / "study-1", "study")
    before = trials_in()
    assert tune(*TINY, "--out", "study", "--trials", 4, "--workers", 1).code == 0
    assert trials_in()[:3] == before and len(trials_in()) == 4
    with closing(sqlite3.connect("study/study.db")) as database, database:
        database.execute("""update study_user_attributes set value_json = '{"format": 9}' where key = 'dqnlab'""")
    assert tune(*TINY, "--out", "study", "--workers", 1).refused("format version 9")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_maze_study_keeps_its_start_and_its_best_run(tune, version):
    shutil.copytree(FIXTURES / f"maze-study-{version}", "study")
    Path("study/best-run/notes.txt").touch()
    before, words = trials_in(), ("maze", *TINY[1:], "--buffer-size", 100, "--out", "study", "--workers", 1)
    assert tune(*words, "--patience", 7).refused("patience")
    assert tune(*words, "--trials", 2).code == 0
    assert trials_in() == before and Path("study/best-run/notes.txt").exists()
    assert resolve({}, "study/best.toml").short_returns == {1: 0, 2: 2}[version]


def test_a_wrong_guess_at_the_winner_is_replaced_and_replaces_nothing():
    plan = make_plan(resolve({"env": "CartPole-v1", "steps": 300, "pictures": False}), None, False, None, True)
    (folder := Path("study")).mkdir()
    with linked(quiet=True) as link:
        best_run.anticipate(plan, folder, {"tau": 0.25}, link)
        assert resolve({}, "study/best-run/config.toml").tau == 0.25 and not Path("study/best.zip").exists()
        score = best_run.save(plan, folder, {"tau": 0.5}, link)
        best_run.anticipate(plan, folder, {"tau": 0.25}, link)
        assert resolve({}, "study/best-run/config.toml").tau == resolve({}, "study/best.toml").tau == 0.5
        assert best_run.save(plan, folder, {"tau": 0.5}, link) == score == f"best.zip: {dqnlab.evaluate('study')}."


def test_a_guess_at_the_winner_waits_for_most_seeds_and_stops_once_it_is_wrong():
    plan = make_plan(resolve({"env": "maze"}), None, False, None, False)
    study, _ = join(order := Order(Database(Path("study.db")), "dqnlab", plan, 1, False))
    rival = optuna.create_trial(value=1, params={"tau": 1}, distributions={"tau": FloatDistribution(0, 1)})
    guesses = []

    def finish(seed, start, theirs):
        for name, steps in (("start", start), (rival.number, theirs)):
            study.set_user_attr(f"final {name} {seed}", Outcome(steps, 1, False, steps))

    def job(params, link):
        guesses.append((params, link.stopping()))
        finish(2, 100, 900)
        wait_until(link.stopping, 10)

    for seed in range(2):
        assert not guesses
        finish(seed, 100, 90)
        finals.with_likely_winner(order, [None, rival], 3, job, Link(print, bool))
    assert guesses == [({"tau": 1}, False)]


def test_a_run_that_the_study_did_not_make_is_never_replaced():
    plan = make_plan(resolve({"env": "CartPole-v1", "steps": 300, "pictures": False}), None, False, None, True)
    shutil.copytree(FIXTURES / "run-1", "study/best-run")
    for tau in (0.25, 0.5):
        with linked(quiet=True) as link, pytest.raises(ValueError, match="already holds a run"):
            best_run.save(plan, Path("study"), {"tau": tau}, link)


def test_each_preset_of_format_1_can_be_had_again():
    added = {"short_returns": 0, "arrivals": 0}
    for stored in json.loads((FIXTURES / "presets-1.json").read_text()):
        start = formats.start_in_format_1(resolve({"env": stored["env"], "preset": stored["preset"]}), ())
        assert json.dumps(asdict(start), sort_keys=True) == json.dumps(stored | added, sort_keys=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_or_killed_study_goes_on(tune, number):
    words = *TINY, "--steps", 6000, "--out", "study", "--trials", 6, "--workers", 2
    process = launch("dqnlab_tune", *words)
    wait_until(lambda: Path("study/study.db").exists() and finished(trials := trials_in()) and running(trials))
    os.killpg(process.pid, number)
    errors = process.communicate(timeout=60)[1]  # which also waits for the workers, who share the pipe
    if number == signal.SIGINT:
        assert "same command" in errors and "Traceback" not in errors and not running(trials_in())
    lost = [trial.params for trial in running(trials_in()) if trial.user_attrs.get("begun") is not None]
    assert tune(*words).code == 0
    trials = trials_in()
    assert len(finished(trials)) == 6 and not running(trials)
    assert all(params in [trial.params for trial in finished(trials)] for params in lost)


def test_divergence_is_recorded_and_a_study_with_nothing_else_says_why(tune):
    Path("space.toml").write_text("tau = [0.5, 1]")
    words = *TINY, "--space", "space.toml", "--loss", "mse", "--reward-scale", 1e15, "--workers", 1, "--trials", 3
    assert tune(*words, "--out", "study", "--reward-shift", 1e15).refused("every trial diverged")
    assert [trial.state for trial in trials_in()] == [TrialState.COMPLETE] * 3


def test_a_study_whose_trials_all_fail_says_why(tune):
    said = tune("support:Counter-v0", "--env-kwargs", "spoil=reward", "--workers", 1, "--quiet")
    assert said.refused("in a row failed", "reward of nan")


def test_pruning_saves_steps_and_maze_trials_cover_several_mazes(tune):
    plan = make_plan(resolve({"env": "maze"}), None, False, None, False)
    searched, fresh = ({run.maze for run in plan.runs({}, 0, fresh)} for fresh in (False, True))
    assert len(searched) == len(fresh) == 3 and not searched & fresh
    few = "--final-seeds", 2, "--finalists", 1, "--steps", 5000, "--no-pictures"
    assert tune("maze", "--trials", 12, "--workers", 1, "--out", "study", *few).code == 0
    pruned = [trial for trial in trials_in() if trial.state == TrialState.PRUNED]
    assert pruned and min(trial.last_step for trial in pruned) < 24


@pytest.mark.parametrize(("theirs", "better"), [([50, 52, 49], True), ([50, 140, 100], False), ([150] * 3, False)])
def test_a_winner_must_be_clear_of_the_noise(theirs, better):
    plan = make_plan(resolve({"env": "maze"}), None, False, None, False)
    trial = optuna.create_trial(value=1, user_attrs={"start": False, "diverged": False})
    rows = [(None, [100, 101, 102]), (trial, theirs)]
    verdict = finals.rank([finals.Finalist(one, [Outcome(v, 1, False, v) for v in values]) for one, values in rows], -1)
    text = report.summary(plan, [trial], verdict)
    assert ("No better than the defaults" in text) != better
    assert "-" not in next(line for line in text.splitlines() if "95% interval" in line)  # steps are never negative


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gama = [1]", "did you mean 'gamma'"),
        ("gamma = [2]", "at most 1"),
        ("tau = { low = 1, high = 0.1 }", "low ≤ high"),
        ("steps = [1, 2]", "cannot be tuned"),
        ("", "no setting"),
    ],
)
def test_bad_spaces(tune, text, cause):
    Path("space.toml").write_text(text)
    assert tune("maze", "--space", "space.toml").refused(cause)


def test_a_space_file_as_people_save_it():
    text = "\ufeffbuffer-size = { low = 1e3, high = 10_000, log = true } \r\nnet_arch = [[8], [8, 8]]\r\n\r\n"
    Path("space.toml").write_bytes(text.encode())
    expected = {"buffer_size": {"low": 1000, "high": 10_000, "log": True}, "net_arch": {"choices": ["8", "8,8"]}}
    assert space.from_file("space.toml") == expected
