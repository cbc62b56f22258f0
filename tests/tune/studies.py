"""A study small enough for tests, and ways to look into one."""

import sqlite3
import time
from contextlib import closing

import optuna
import sqlalchemy
from optuna.trial import TrialState

TINY = (
    *("CartPole-v1", "--steps", 1500, "--eval-every", 250, "--objective", "area", "--net-arch", 16),
    *("--finalists", 1, "--final-seeds", 2, "--quiet", "--no-pictures", "--eval-episodes", 10, "--screen-episodes", 3),
)
SMALL = (*TINY, "--preset", "zoo", "--batch-size", 8)  # TINY is what the stored studies were made with


def trials_in(storage="sqlite:///study/study.db", name="dqnlab"):
    time.sleep(0.05)  # it is polled, and would take a core from the workers
    try:
        with sqlalchemy.create_engine(storage, poolclass=sqlalchemy.NullPool).connect() as database:
            # Opened by Optuna any sooner, it would race the workers to make the tables.
            database.execute(sqlalchemy.text("select 1 from studies where study_name = :name"), {"name": name}).one()
    except sqlalchemy.exc.SQLAlchemyError:
        return []
    return optuna.load_study(study_name=name, storage=storage).trials


def finished(trials):
    return [trial for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)]


def running(trials):
    return [trial for trial in trials if trial.state == TrialState.RUNNING]


def forget_heartbeats():
    """As if a killed worker's grace had passed."""
    with closing(sqlite3.connect("study/study.db")) as database, database:
        database.execute("update trial_heartbeats set heartbeat = datetime(heartbeat, '-1 hour')")
