"""Each benchmark's own measuring code, on a tiny input. No time is checked."""

import importlib
import re
from pathlib import Path

import pytest
import stable_baselines3

from dqnlab.common.control import Control

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)

    def load(name):
        module = importlib.import_module(name)
        monkeypatch.setattr(module, "across_cores", lambda job, items: [job(one, Control()) for one in items], False)
        return module

    return load


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_it_imports(benchmark_module, name):
    assert benchmark_module(name).__doc__


def test_solving_counts_a_failed_seed_as_a_miss(benchmark_module, capsys):
    solve = benchmark_module("solve")
    solve.mazes([(1, 1)], 1.05)
    solve.mazes([(1, 1)], 1.05, steps=100)
    assert re.findall(r"(\d) of 1 within .*: (\w+)", capsys.readouterr().out) == [("1", "met"), ("0", "MISSED")]


def test_an_ablation_compares_with_the_unchanged_runs(benchmark_module, capsys):
    runs = [{"env": "maze", "maze": seed, "steps": 12_000} for seed in range(2)]
    benchmark_module("ablations").compare("mazes", runs, "", {"learning_starts": 10**6})
    rows = re.findall(r"\| (\d) of 2 +\| ([\d.]+)", capsys.readouterr().out)
    assert rows[0] == ("2", "1.00") and rows[1][0] == "0" and float(rows[1][1]) > 1


def test_the_timers_do_the_work_that_they_time(benchmark_module, monkeypatch):
    updates, train = [], stable_baselines3.DQN.train
    monkeypatch.setattr(
        stable_baselines3.DQN, "train", lambda model, *sizes: (updates.append(sizes), train(model, *sizes))
    )
    common = benchmark_module("common")
    timer = common.update_timer(stable_baselines3.DQN, 4, 8)
    times = common.in_turn([lambda: timer(2)])
    assert updates[1:] == [(2, 8)] * common.ROUNDS and len(times[0]) == common.ROUNDS
    assert common.ratio([6, 8], [2, 2], 4).endswith("MISSED") and benchmark_module("everyday").maze_step(0) > 0
