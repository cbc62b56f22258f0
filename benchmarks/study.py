"""Studies: their time, how they scale with workers, their memory, and whether tuning helps."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import optuna
import psutil

import dqnlab
from common import across_cores, chosen_parts, lander_model, process, seconds, spread, target, zoo_seconds
from dqnlab.common.control import Control

TUNE = "-c", "from dqnlab_tune.cli import main; main()"


def tuned(*words: Any) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        elapsed, _ = process(*TUNE, *words, "--out", folder)
        return elapsed, Path(folder, "report.md").read_text("utf-8").split("![")[0]


def lander() -> None:
    elapsed, report = tuned("lander", "--trials", 50)
    print(f"{report}50 trials and their finalists: {elapsed:.0f} s", flush=True)
    bar = median(across_cores(zoo_seconds, [0]))
    print(target(f"{elapsed / bar:.2f}× one SB3 run with RL Zoo's settings ({bar:.0f} s), under 1", elapsed < bar))


def workers() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # With one choice and no pruning, both studies do the same work.
        (space := Path(folder, "space.toml")).write_text("gamma = [0.995]")
        words = "lander", "--trials", 50, "--space", space, "--no-pruning"
        before, one, after = (_timed_with(count, words) for count in (2, 1, 2))  # in this order, against drift
    ratio = 2 * one / (before + after)
    print(target(f"two workers give {ratio:.2f}× one, at least 1.8", ratio >= 1.8))
    rounds = [[max(across_cores(_learning_seconds, range(count))) for count in (1, 2)] for _ in range(5)]
    ceiling = spread([2 * alone / together for alone, together in rounds], ".2f")
    print(f"the machine's own gain, from two runs that share nothing: {ceiling}×")


def _timed_with(count: int, words: tuple[Any, ...]) -> float:
    used = os.times()
    elapsed = tuned(*words, "--workers", count)[0]
    busy = sum(os.times()[2:4]) - sum(used[2:4])
    print(f"--workers {count}: {elapsed:.0f} s, with {busy / elapsed:.2f} cores busy", flush=True)
    return elapsed


def _learning_seconds(_: int, __: Control) -> float:
    model = lander_model(dqnlab.DQN, policy_kwargs={}).learn(1000)
    return seconds(lambda: model.learn(25_000))


def memory() -> None:
    with tempfile.TemporaryDirectory() as folder:
        words = "maze", "--trials", 200, "--steps", 2000, "--buffer-size", 100_000, "--workers", 1, "--out", folder
        study = psutil.Popen([sys.executable, *TUNE, *map(str, words), "--quiet"], stdout=subprocess.DEVNULL)
        held: dict[int, list[int]] = {}
        time.sleep(10)
        stored = optuna.load_study(study_name="dqnlab", storage=f"sqlite:///{folder}/study.db")
        while study.poll() is None:
            with suppress(psutil.Error, ValueError):
                worker = max(child.memory_info().rss for child in study.children())
                held.setdefault(len(stored.get_trials(deepcopy=False)) // 50, []).append(worker)
            time.sleep(0.5)
    quarters = [median(held[quarter]) / 1e6 for quarter in range(4)]
    text = ", ".join(f"{megabytes:.0f}" for megabytes in quarters)
    print(target(f"a worker's MB in each 50 of 200 trials: {text}; within 5%", quarters[3] <= 1.05 * quarters[0]))


def gain() -> None:
    elapsed, report = tuned("lander", "--preset", "classic", "--trials", 20, "--steps", 60_000, "--finalists", 2)
    print(report + target(f"in {elapsed:.0f} s, better than the start", "Better than" in report))


if __name__ == "__main__":
    for part in chosen_parts(__doc__, lander, workers, memory, gain):
        part()
