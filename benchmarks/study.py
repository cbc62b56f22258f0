"""Studies: their time, their scaling with workers, their memory, whether tuning helps, and how well the search does."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import optuna
import psutil

import dqnlab
import dqnlab_tune
from common import across_cores, chosen_parts, lander_model, process, seconds, show, spread, target, zoo_seconds
from dqnlab.common.control import Control
from dqnlab.evaluation import intervals
from dqnlab.tasks.resolving import resolve
from dqnlab_tune.objective import measure
from study_replay import INERT, Outcome, Replay, our_search, plain_tpe, pruned_tpe
from study_tables import TABLES

TUNE = "-c", "from dqnlab_tune.cli import main; main()"
POOR_START: dict[str, Any] = {
    "buffer_size": 1000,
    "exploration_steps": 30_000,
    "target_update_interval": 1000,
    "tau": 1,
}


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


def replay(count: int = 200, trials: int = 50, tables: Iterable[str] = TABLES) -> None:
    for table in tables:
        outcomes, found = zip(*(_replay_once(table, seed, trials) for seed in range(count)), strict=True)
        names = ["version 0.1's search", "plain TPE, equal steps", f"ours, {trials} trials", "ours, equal steps"]
        regrets, steps, _ = np.transpose(outcomes)
        rows = zip(names, map(intervals.mean, regrets.tolist()), map("{:,.0f}".format, steps.mean(axis=1)), strict=True)
        show([f"{table}, {count} replays", "regret, in steps to solve", "training steps"], list(rows))
        for name, theirs in zip(names[:2], regrets, strict=False):
            ratio = regrets[3].mean() / theirs.mean() if theirs.any() else np.inf
            print(target(f"{ratio:.2f}× the regret of {name}, at most 0.5", ratio <= 0.5))
        detected = {name: fmean(one[name].is_detectable for one in found) for name in found[0]}
        quiet = 1 - fmean(map(detected.pop, INERT))
        print(
            target(f"a setting that does nothing has no detectable effect in {quiet:.1%}, at least 95%", quiet >= 0.95)
        )
        print(
            f"real effects detected: {', '.join(f'{name} {share:.0%}' for name, share in detected.items())}\n",
            flush=True,
        )


def _replay_once(table: str, seed: int, trials: int) -> tuple[list[Outcome], dict[str, Any]]:
    earlier = pruned_tpe(Replay(table, seed), trials)
    *ours, found = our_search(Replay(table, seed), trials, earlier.search_steps)
    return [earlier, plain_tpe(Replay(table, seed), earlier.steps), *ours], found


def poor_start(studies: int = 10, seeds: int = 20) -> None:
    def mean_steps(settings: dict[str, Any]) -> float:
        runs = [resolve({"env": "lander", "steps": 60_000, "seed": 5000 + seed} | settings) for seed in range(seeds)]
        return fmean(across_cores(lambda run, control: measure([run], "steps", control).value, runs))

    usual, ratios = mean_steps({}), []
    for seed in range(studies):
        with tempfile.TemporaryDirectory() as folder:
            best = dqnlab_tune.tune("lander", seed=100 * seed, out=folder, quiet=True, **POOR_START).best
        ratios.append(mean_steps(best) / usual)
        print(f"{ratios[-1]:.2f}× the default preset's {usual:,.0f} steps, with {best}", flush=True)
    good = sum(ratio <= 1.1 for ratio in ratios)
    print(target(f"at most 1.1× in {good} of {studies} studies, at least 9 in 10", good >= 0.9 * studies))


if __name__ == "__main__":
    for part in chosen_parts(__doc__, lander, workers, memory, gain, replay, poor_start):
        part()
