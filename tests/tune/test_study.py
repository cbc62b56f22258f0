import csv
import json
import os
import shutil
import signal
import sqlite3
import time
import traceback
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import optuna
import optuna_dashboard
import pytest
import sqlalchemy
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState
from scipy import stats
from sqlalchemy.engine.default import DefaultDialect
from studies import SMALL, TINY, finished, forget_heartbeats, running, trials_in

import dqnlab
from dqnlab.common.control import Control
from dqnlab.common.errors import InputError
from dqnlab.config.settings import changed
from dqnlab.tasks.resolving import resolve
from dqnlab_tune import best_run, finals, report, space
from dqnlab_tune.database import Database
from dqnlab_tune.folder import StudyFolder
from dqnlab_tune.objective import Outcome
from dqnlab_tune.plan import make_plan
from dqnlab_tune.record import StudyRecord
from dqnlab_tune.sharing import SharedStudy
from dqnlab_tune.trials import Search
from support import FIXTURES, QUICK_FLAGS, contents, launch, wait_until

URL = "sqlite:///study/study.db"


def finalist_values(name):
    stored = optuna.load_study(study_name="dqnlab", storage=URL).user_attrs
    return [stored[f"final area {name} {seed}"][0] for seed in range(2)]


def test_a_study_prunes_the_runs_that_start_learning_late(tune):
    Path("space.toml").write_text("learning_starts = { low = 100, high = 3000, log = true }")
    run = "Match-v0", "--steps", 3600, "--eval-every", 100, "--learning-starts", 100, "--net-arch", 16
    tune(
        *run,
        "--space",
        "space.toml",
        "--trials",
        13,
        "--workers",
        1,
        "--finalists",
        1,
        "--final-seeds",
        2,
        "--out",
        "study",
    )
    starts = {TrialState.COMPLETE: [], TrialState.PRUNED: []}
    for trial in trials_in():
        starts[trial.state].append(trial.params["learning_starts"])
    assert max(starts[TrialState.PRUNED]) > 1000 and len(starts[TrialState.COMPLETE]) >= 4


def test_a_study_its_files_and_going_on_with_it(tune):
    said = tune(*TINY, "--out", "study", "--trials", 14, "--workers", 2)
    trials, start = trials_in(), resolve({"env": "CartPole-v1"})
    assert said.code == 0 and len(finished(trials)) == len(trials) == 14
    assert trials[0].params == {name: getattr(start, name) for name in trials[1].params}
    finalists = {key.split()[2] for key in optuna.load_study(study_name="dqnlab", storage=URL).user_attrs if " " in key}
    means = {name: fmean(finalist_values(name)) for name in finalists}
    winner = max(means, key=means.get)
    gain = stats.ttest_rel(finalist_values(winner), finalist_values("start")).confidence_interval()
    assert ("\nBetter than the defaults" in said.out) == (winner != "start" and gain.low > 0)
    assert ("no finalist beat them" if winner == "start" else f"trial {winner} gains") in said.out
    assert "| setting " in said.out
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

    # A user's file under any name that the study wrote is kept, in a new folder and in the study's own.
    for number, name in enumerate([*os.listdir("study"), "best-run/model.zip"]):
        (path := Path(f"new-{number}", name)).parent.mkdir(parents=True)
        path.write_text("mine")
        assert tune(*TINY, "--out", f"new-{number}", "--workers", 1).refused(path.name)
        assert contents(f"new-{number}") == {path: b"mine"}
    Path("study/report.md").write_text("mine")
    before = contents("study")
    assert tune(*TINY, "--out", "study", "--trials", 20, "--workers", 1).refused("report.md", "changed")
    assert contents("study") == before
    Path("study/report.md").unlink()
    Path("study/study.db").write_bytes(b"")
    assert tune(*TINY, "--out", "study", "--workers", 1).refused("no longer holds")
    assert Path("study/best.zip").read_bytes() == before[Path("study/best.zip")]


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
    assert "no longer has" in (said := tune(*words, "--trials", 2)).err and said.code == 0
    assert "final area again start 0" in optuna.load_study(study_name="dqnlab", storage=URL).user_attrs
    assert trials_in() == before and Path("study/best-run/notes.txt").exists()
    assert resolve({}, "study/best.toml").gamma == {1: 0.996, 2: 0.998}[version]


def test_a_stored_study_keeps_its_ranges_when_the_built_in_ones_change(tune, monkeypatch):
    shutil.copytree(FIXTURES / "study-1", "study")
    changed_range = {"tau": {"low": 1e-4, "high": 1e-3, "log": True}}
    monkeypatch.setattr("dqnlab_tune.plan.built_in", lambda *given: space.built_in(*given) | changed_range)
    assert tune(*TINY, "--out", "study", "--trials", 4, "--workers", 1).code == 0
    assert trials_in()[3].params["tau"] >= 0.01


@pytest.fixture
def plan():
    Path("study").mkdir()
    (folder := StudyFolder("study")).owner = "a study"
    folder.save_manifest()
    return make_plan(resolve({"env": "CartPole-v1", "steps": 300, "pictures": False, "eval_episodes": 10}))


def test_a_wrong_guess_at_the_winner_is_replaced_and_replaces_nothing(plan):
    best_run.anticipate(plan, Path("study"), {"tau": 0.25}, Control())
    assert resolve({}, "study/best-run/config.toml").tau == 0.25
    Path("study/best-run/notes.txt").write_text("mine")
    result = best_run.train(plan, Path("study"), {"tau": 0.5}, Control())
    best_run.anticipate(plan, Path("study"), {"tau": 0.25}, Control())
    assert resolve({}, "study/best-run/config.toml").tau == 0.5 and Path("study/best-run/notes.txt").exists()
    assert best_run.train(plan, Path("study"), {"tau": 0.5}, Control()) == result
    assert len(os.listdir("study/best-run/tensorboard")) == 1


def test_the_winner_is_trained_again_only_if_nothing_is_left_to_go_on_from(plan, monkeypatch):
    def refuse(*_, **__):
        raise InputError("the disk is full")

    first = best_run.train(plan, Path("study"), {}, Control())
    before = contents("study")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        patch.setattr(best_run, "resume_run", refuse)
        best_run.train(plan, Path("study"), {}, Control())
    assert contents("study") == before
    for names in (["checkpoint.npz", "result.json"], ["model.zip"]):
        for name in names:
            Path("study/best-run", name).unlink()
        assert best_run.train(plan, Path("study"), {}, Control()).evaluation == first.evaluation


@pytest.mark.parametrize(
    "work",
    [
        lambda: dqnlab.resume("study/best-run", steps=400, quiet=True),
        lambda: Path("study/best-run/model.zip").write_text("mine"),
        lambda: Path("study/best-run/config.toml").write_text("format = 3 # mine"),
    ],
)
def test_a_winners_run_that_the_user_has_worked_in_is_left_whole(plan, work):
    best_run.train(plan, Path("study"), {"tau": 0.25}, Control())
    work()
    before = contents("study/best-run")
    assert best_run.train(plan, Path("study"), {"tau": 0.5}, Control()).folder == Path("study/best-run-2")
    assert contents("study/best-run") == before


def test_a_guess_at_the_winner_waits_for_most_seeds_and_stops_once_it_is_wrong():
    plan = make_plan(resolve({"env": "maze"}))
    search = Search(SharedStudy(Database(Path("study.db")), "dqnlab"), plan, 1, False)
    search.shared.create(StudyRecord.new(plan.identity, ()), "minimize")
    study, _ = search.shared.join()
    rival = optuna.create_trial(value=1, params={"tau": 1}, distributions={"tau": FloatDistribution(0, 1)})
    guesses = []

    def finish(seed, start, theirs):
        for name, steps in (("start", start), (rival.number, theirs)):
            study.set_user_attr(f"final {name} {seed}", Outcome(steps, 1, False, steps))

    def job(params, control):
        guesses.append((params, control.should_stop()))
        finish(2, 100, 900)
        wait_until(control.should_stop, 10)

    for seed in range(2):
        assert not guesses
        finish(seed, 100, 90)
        finals.with_likely_winner(search, [None, rival], 3, job, Control())
    assert guesses == [({"tau": 1}, False)]


@pytest.mark.parametrize("place", ["study", "study/best-run"])
def test_a_run_that_the_study_did_not_make_is_never_replaced(tune, place):
    shutil.copytree(FIXTURES / "run-1", place)
    before = contents("study")
    assert tune(*TINY, "--out", "study", "--workers", 1).refused("holds a run") and contents("study") == before


def test_a_study_goes_on_from_its_stored_settings_whatever_the_presets_have_become():
    for stored in json.loads((FIXTURES / "presets-1.json").read_text()):
        record = StudyRecord({"format": 1, "settings": stored, "task": {"kwargs": stored["env_kwargs"]}})
        start = asdict(record.start(resolve({"env": stored["env"], "preset": stored["preset"]}), ()))
        assert (
            changed(
                stored | {"mask_actions": False},
                start | {"steps": record.trial_steps(())},
            )
            == []
        )


def test_a_command_that_leaves_out_a_setting_of_the_first_does_not_join():
    first = make_plan(resolve({"env": "CartPole-v1", "gamma": 0.5}), {"gamma"})
    record = StudyRecord.new(first.identity, first.named)
    assert "gamma = 0.5" in record.difference(make_plan(record.start(resolve({"env": "CartPole-v1"}), ())).identity)


@pytest.mark.parametrize("pragma", ["query_only = 1", "max_page_count = 1"])
def test_a_read_only_or_full_database_fails_at_once(pragma, monkeypatch):
    storage = (database := Database(Path("study.db"))).open()
    storage.engine.dispose()
    sqlalchemy.event.listen(storage.engine, "connect", lambda connection, _: connection.execute(f"pragma {pragma}"))
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waited"))
    with pytest.raises(ValueError, match=r"readonly|full"), database.explained():
        storage.create_new_study([optuna.study.StudyDirection.MINIMIZE], "x" * 100_000)


@pytest.mark.parametrize("call", ["get_trial_user_attrs", "get_trial_system_attrs", "get_trial"])
def test_a_read_outlasts_an_outage(call):
    storage = Database(Path("study.db")).open()
    trial = storage.create_new_trial(storage.create_new_study([optuna.study.StudyDirection.MINIMIZE]))
    outages = [sqlalchemy.exc.OperationalError("", (), ConnectionError("server closed the connection"))]

    @sqlalchemy.event.listens_for(storage.engine, "before_cursor_execute")
    def fail_once(*_):
        if outages:
            raise outages.pop()

    assert getattr(storage, call)(trial) is not None and not outages


def test_a_connection_may_be_lost_at_any_statement_of_a_read_or_as_a_write_begins(monkeypatch):
    storage = Database(Path("study.db")).open()
    study = optuna.create_study(storage=storage)
    study.optimize(lambda trial: trial.suggest_float("tau", 0, 1), n_trials=1)
    (trial,), execute, fates = study.trials, DefaultDialect.do_execute, []

    def may_disconnect(*args):
        if fates and fates.pop(0):
            error = sqlite3.ProgrammingError("Cannot operate on a closed database.")  # a disconnection, to SQLAlchemy
            error.sqlite_errorname = "SQLITE_BUSY"
            raise error
        execute(*args)

    monkeypatch.setattr(DefaultDialect, "do_execute", may_disconnect)
    monkeypatch.setattr("dqnlab_tune.database._RETRY_SECONDS", 0)
    for read in (lambda: [storage.get_trial(trial._trial_id)], lambda: storage.get_all_trials(study._study_id)):
        for before in range(6):
            fates[:] = [False] * before + [True]
            assert read() == [trial] and not fates
    running_id = storage.create_new_trial(study._study_id)
    fates[:] = [True]
    storage.set_trial_param(running_id, "tau", 0.5, FloatDistribution(0, 1))
    assert storage.get_trial_params(running_id) == {"tau": 0.5} and not fates


@pytest.mark.parametrize("words", [("--trials", 3), ("--grid", "tau=0.5,1", "--seeds", 1)])
def test_a_study_outlasts_an_outage_at_each_kind_of_call(tune, monkeypatch, words):
    interrupted, execute = set(), DefaultDialect.do_execute

    def busy_at_first(*args):
        stack = [frame.f_code for frame, _ in traceback.walk_stack(None)]
        if (call := [code.co_name for code in stack if "_rdb" in code.co_filename][-1]) not in interrupted:
            interrupted.add(call)
            error = sqlite3.OperationalError("database is locked")
            error.sqlite_errorname = "SQLITE_BUSY"
            raise error
        execute(*args)

    monkeypatch.setattr(DefaultDialect, "do_execute", busy_at_first)
    monkeypatch.setattr("dqnlab_tune.database._RETRY_SECONDS", 0)
    said = tune(*(SMALL if "--trials" in words else ("CartPole-v1", "--steps", 200, *QUICK_FLAGS)), *words)
    assert said.code == 0, said.err
    assert {"__init__", "set_trial_state_values"} < interrupted


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_or_killed_study_goes_on(tune, number):
    words = *SMALL, "--steps", 3000, "--out", "study", "--trials", 6, "--workers", 1
    process = launch("dqnlab_tune", *words)
    wait_until(lambda: Path("study/study.db").exists() and finished(trials := trials_in()) and running(trials))
    os.killpg(process.pid, number)
    errors = process.communicate(timeout=60)[1]  # which also waits for the workers, who share the pipe
    if number == signal.SIGINT:
        assert "same command" in errors and "Traceback" not in errors and not running(trials_in())
    lost = [trial.params for trial in running(trials_in()) if trial.user_attrs.get("begun") is not None]
    forget_heartbeats()
    assert tune(*words).code == 0
    trials = trials_in()
    assert len(finished(trials)) == 6 and not running(trials)
    assert all(params in [trial.params for trial in finished(trials)] for params in lost)


def test_divergence_is_recorded_and_a_study_with_nothing_else_says_why(tune):
    Path("space.toml").write_text("tau = [0.5, 1]")
    words = *SMALL, "--space", "space.toml", "--loss", "mse", "--reward-scale", 1e15, "--workers", 1, "--trials", 3
    assert tune(*words, "--out", "study", "--reward-shift", 1e15).refused("every trial diverged")
    assert [trial.state for trial in trials_in()] == [TrialState.COMPLETE] * 3


def test_a_study_whose_trials_all_fail_says_why(tune):
    said = tune("support:Counter-v0", "--env-kwargs", "spoil=reward", "--workers", 1, "--quiet")
    assert said.refused("in a row failed", "reward of nan")


def test_maze_trials_cover_several_mazes_and_no_seed_is_used_twice():
    plan = make_plan(resolve({"env": "maze"}))
    searched, fresh = ({run.maze for run in plan.runs({}, 0, fresh)} for fresh in (False, True))
    assert len(searched) == len(fresh) == 3 and not searched & fresh
    seeds = [run.seed for fresh in (False, True) for number in range(50) for run in plan.runs({}, number, fresh)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(("theirs", "better"), [([50, 52, 49], True), ([50, 140, 100], False), ([150] * 3, False)])
def test_a_winner_must_be_clear_of_the_noise(theirs, better):
    plan = make_plan(resolve({"env": "maze"}))
    trial = optuna.create_trial(value=1, user_attrs={"start": False, "diverged": False})
    rows = [(None, [100, 101, 102]), (trial, theirs)]
    verdict = finals.rank([finals.Finalist(one, [Outcome(v, 1, False, v) for v in values]) for one, values in rows], -1)
    text = report.summary(plan, [trial], verdict, report.Findings({}, {}))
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
    assert space.read("space.toml") == expected
