"""How often and how soon the presets solve their tasks, seed by seed. Runs share the cores, one thread each."""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from typing import Any

import gymnasium as gym
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback

import dqnlab
from common import (
    SHARED_MAZES,
    ZOO_STEPS,
    across_cores,
    heading,
    lander_model,
    process,
    run_once,
    show,
    spread,
    target,
    update_timer,
    zoo_seconds,
)
from dqnlab.common.control import Control
from dqnlab.storage.run_folder import read_result
from dqnlab.tasks.episodes import play_episode
from dqnlab_envs import load_maze

Results = list[dict[str, Any]]
FIRST = 9000  # the presets were tuned on seeds and mazes below this


def per_seed(names: list[Any], results: Results) -> None:
    def row(name: Any, run: dict[str, Any]) -> list[Any]:
        scored = run["evaluation"]
        ratio = f"{scored['path_ratio']:.3f}" if scored["path_ratio"] else ""
        effort = f"{run['env_steps']:,}", f"{run['training_seconds']:.2f}"
        return [name, run["seed"], run["solved"], *effort, f"{scored['mean']:.1f}", scored["success_rate"], ratio]

    header = ["task", "seed", "solved", "steps", "training s", "mean return", "success", "path ÷ shortest"]
    show(header, [row(*pair) for pair in zip(names, results, strict=True)])
    steps, times = (
        spread([run[key] for run in results], form)
        for key, form in (("env_steps", ",.0f"), ("training_seconds", ".2f"))
    )
    print(f"{sum(run['solved'] for run in results)} of {len(results)} solved; steps {steps}; training seconds {times}")


def mazes(cases: list[tuple[Any, int]], within: float | None, **settings: Any) -> Results:
    common = {"env": "maze", "eval_episodes": 10} | settings
    results = across_cores(run_once, [common | {"maze": maze, "seed": seed} for maze, seed in cases])
    per_seed([Path(str(maze)).name for maze, _ in cases], results)
    ratios = [run["evaluation"]["path_ratio"] or float("inf") for run in results]
    if within:
        near, longest = sum(ratio <= within for ratio in ratios), max(ratios)
        print(
            target(f"{near} of {len(cases)} within {within}× the shortest (longest {longest:.3f})", near == len(cases))
        )
    return results


def _five_hundred_updates(_: Any, __: Control) -> float:
    timer = update_timer(stable_baselines3.DQN, 64, 64)
    return median(500 * timer(500) for _ in range(5))


def corridors(first: int) -> None:
    results = mazes([(seed, seed) for seed in range(first, first + 200)], 1.05)
    bar = median(across_cores(_five_hundred_updates, [0, 1]))
    share = median(run["training_seconds"] for run in results) / bar
    print(target(f"median time {share:.2f}× that of 500 SB3 gradient steps ({bar:.2f} s), at most 1", share <= 1))


def grids(first: int) -> None:
    sources = [
        *sorted(SHARED_MAZES.glob("grids/*")),
        *(f"perfect:{size}:{first + n}" for n, size in enumerate((11, 13, 15, 15, 15))),
    ]
    mazes([(source, seed) for source in sources for seed in range(first, first + 5)], 1.05)


def contest(first: int) -> None:
    files = sorted(SHARED_MAZES.glob("contest/*"))
    mazes([(file, first + number) for number, file in enumerate(files)], 1.05)
    ratios = []
    for file in files[::6]:  # one at a time, each beside its own yardstick
        with tempfile.TemporaryDirectory() as folder:
            whole, _ = process("-m", "dqnlab", "train", "maze", "--maze", file, "--seed", first, "--out", folder)
        ratios.append(whole / process("-c", "import stable_baselines3")[0])
    print(target(f"the whole process takes {spread(ratios)}× importing SB3, at most 3", median(ratios) <= 3))


def large(first: int) -> None:
    files = [file for kind in ("contest-large", "pictures") for file in sorted(SHARED_MAZES.glob(f"{kind}/*"))]
    sources: list[Any] = [*files, *(f"perfect:{size}:{first}" for size in (21, 41, 61, 81, 101))]
    results = mazes([(source, first) for source in sources], 1.05)
    rows = []
    for source, run in zip(sources, results, strict=True):
        places, path = load_maze(source).step_limit, run["evaluation"]["shortest_path"] or math.nan
        rows.append([Path(str(source)).name, places, path, f"{1e6 * run['training_seconds'] / places / path:.2f}"])
    show(["maze", "free places", "shortest path", "µs ÷ (places × path), which must not grow"], rows)


class FirstSolved(BaseCallback):
    """Stops at the first policy that averages 200 over 100 episodes. Its own time is not counted."""

    began, evaluating, solved = 0.0, 0.0, False

    def _on_training_start(self) -> None:
        self.began = time.perf_counter()

    def _act(self, observation: Any, _: Any) -> int:
        return int(self.model.predict(observation, deterministic=True)[0])

    def _on_step(self) -> bool:
        if self.num_timesteps % 5000 == 0:
            paused, totals = time.perf_counter(), list[float]()
            env = gym.make("LunarLander-v3")
            while len(totals) < 100 and (len(totals) < 3 or fmean(totals) > 200 - 200 / len(totals) ** 0.5):
                totals.append(play_episode(self._act, env, len(totals)).total)
            self.solved = len(totals) == 100 and fmean(totals) >= 200
            self.evaluating += time.perf_counter() - paused
        return not self.solved


def _stock_lander(seed: int, _: Control) -> tuple[bool, int, float]:
    watch = FirstSolved()
    model = lander_model(stable_baselines3.DQN, seed=seed).learn(ZOO_STEPS, watch)
    return watch.solved, model.num_timesteps, time.perf_counter() - watch.began - watch.evaluating


def _whole_process(seed: int, _: Control) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        elapsed, _peak = process("-m", "dqnlab", "train", "lander", "--seed", seed, "--out", folder)
        return read_result(Path(folder)) | {"process": elapsed}


def lander(first: int) -> None:
    results = across_cores(_whole_process, range(first, first + 20))
    per_seed(["lander"] * 20, results)
    print(target("every mean ≥ 200", all(run["evaluation"]["mean"] >= 200 for run in results)))
    print(target("median steps ≤ 25,000", median(run["env_steps"] for run in results) <= 25_000))
    ours = [run["process"] for run in results]
    print(f"whole process, seconds: {spread(ours)}\n", flush=True)
    stock = across_cores(_stock_lander, range(first, first + 2))
    show(
        ["SB3 reached 200", "steps", "training s"],
        [[done, f"{steps:,}", f"{spent:.0f}"] for done, steps, spent in stock],
    )
    print(f"SB3's seconds for {ZOO_STEPS:,} steps: {spread([ZOO_STEPS * spent / steps for _, steps, spent in stock])}")
    sooner = median(spent for *_, spent in stock) / median(ours)
    print(target(f"{sooner:.1f}× sooner (an unsolved SB3 run counts as solved at its end), at least 40", sooner >= 40))


def best(first: int) -> None:
    settings = {"env": "lander", "preset": "best"}
    results = across_cores(_scored_at_length, [settings | {"seed": seed} for seed in range(first, first + 5)])
    per_seed(["lander"] * 5, results)
    mean, share = (fmean(run["evaluation"][key] for run in results) for key in ("mean", "success_rate"))
    print(target(f"mean {mean:.1f}, at least 285", mean >= 285))
    print(target(f"{share:.2%} of episodes ≥ 200, at least 99%", share >= 0.99))
    longest, bar = max(run["seconds"] for run in results), median(across_cores(zoo_seconds, [0, 1]))
    print(target(f"longest run {longest:.0f} s, at most RL Zoo's {bar:.0f} s (from a tenth of it)", longest <= bar))


def _scored_at_length(settings: dict[str, Any], _: Control) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        result = read_result(dqnlab.train(out=folder, quiet=True, pictures=False, **settings).folder)
        result["evaluation"] = dqnlab.evaluate(folder, 1000).to_dict()
        return result


def classic(first: int) -> None:
    runs = [{"env": "lander", "preset": "classic", "seed": first + number} for number in range(2)]
    results = across_cores(run_once, runs)
    per_seed([f"classic lander, ended by the {run['ending']}" for run in results], results)


def classic_maze(first: int) -> None:
    """On the course's own mazes, for which the agent was written."""
    mazes([(file, first) for file in sorted(SHARED_MAZES.glob("corridors/*"))], None, preset="classic", steps=20_000)


SUITES: list[Callable[[int], None]] = [corridors, grids, contest, large, lander, best, classic, classic_maze]

if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in SUITES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=suites)
    parser.add_argument("--first-seed", type=int, default=FIRST)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    heading()
    for name in arguments.suites:
        suites[name](arguments.first_seed)
