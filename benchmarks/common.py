"""What the benchmarks share: the peers on their best footing, clocks, and tables."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym
import psutil
import stable_baselines3
import torch

import dqnlab
from dqnlab.common.control import Control, foreground
from dqnlab.common.cores import cores
from dqnlab.common.text import table
from dqnlab.config.settings import DQN_OPTIONS, METADATA
from dqnlab.parallel.pool import Pool
from dqnlab.storage.run_folder import read_result
from dqnlab.tasks.resolving import resolve

ROUNDS = 7
SHARED_MAZES = Path(__file__).parents[2] / "shared" / "mazes"
_PRESET = resolve({"env": "lander", "preset": "zoo"})
_SHARED = [name for name in DQN_OPTIONS if METADATA[name].sb3 and name != "max_grad_norm"]  # SBX has no clipping
ZOO = {name: getattr(_PRESET, name) for name in _SHARED} | {
    "policy_kwargs": {"net_arch": list(_PRESET.net_arch)},
    "exploration_fraction": _PRESET.exploration_steps / _PRESET.steps,
}
ZOO_STEPS = _PRESET.steps


def heading() -> None:
    cpu = Path("/proc/cpuinfo")
    name = cpu.read_text().split("model name")[-1].split("\n")[0].strip("\t :") if cpu.exists() else platform.machine()
    packages = ", ".join(f"{package} {version(package)}" for package in ("stable-baselines3", "torch", "numba"))
    print(f"{name}, {cores()} cores; Python {platform.python_version()}, {packages}\n", flush=True)


def chosen_parts(description: str | None, *parts: Callable[[], None]) -> list[Callable[[], None]]:
    """Those that the command line names."""
    named, parser = {part.__name__: part for part in parts}, argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", choices=[*named, "all"], default="all")
    names = parser.parse_args().parts
    heading()
    return [named[name] for name in (named if "all" in names else names)]


def show(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    print(table(list(header), [list(map(str, row)) for row in rows]) + "\n", flush=True)


def spread(values: Sequence[float], form: str = ".1f") -> str:
    """The median, and the range."""
    return f"{median(values):{form}} ({min(values):{form}}–{max(values):{form}})"


def target(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else 'MISSED'}"


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def ratio(slow: list[float], fast: list[float], least: float | None) -> str:
    ratios = [a / b for a, b in zip(slow, fast, strict=True)]
    return spread(ratios) + (f"; {target(f'≥ {least}', median(ratios) >= least)}" if least else "")


def in_turn(timers: list[Any]) -> list[list[float]]:
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [list(times) for times in zip(*rounds, strict=True)]


def learn_timer(model: Any, steps: int) -> Any:
    """The seconds of one step: past compiling, and with nine actions in ten greedy."""
    model.learn(500).exploration_schedule = lambda _: 0.1
    return lambda: seconds(lambda: model.learn(steps, reset_num_timesteps=False)) / steps


def lander_model(kind: Any, device: str = "cpu", env: Any = None, **options: Any) -> Any:
    torch.set_flush_denormal(True)
    # Given the id, SB3 would ask for a render mode, in which the lander also simulates its exhaust.
    return kind("MlpPolicy", env or gym.make("LunarLander-v3"), device=device, **{"seed": 0} | ZOO | options)


def update_timer(kind: Any, width: int, batch: int, device: str = "cpu", **options: Any) -> Callable[[int], float]:
    """A function that takes so many gradient steps, and gives the seconds for one."""
    model = lander_model(kind, device, policy_kwargs={"net_arch": [width] * 2}, learning_starts=10**6, **options)
    model.learn(2000).train(20, batch)

    def work(count: int) -> None:
        model.train(count, batch)
        next(model.q_net.parameters()).cpu()  # waits for a GPU

    return lambda count: seconds(lambda: work(count)) / count


def zoo_seconds(seed: int, _: Control) -> float:
    """For the whole of RL Zoo's run, from a tenth of it: every step costs about the same."""
    model = lander_model(stable_baselines3.DQN, seed=seed)
    return 10 * seconds(lambda: model.learn(ZOO_STEPS // 10))


def across_cores(job: Callable[[Any, Control], Any], items: Sequence[Any]) -> list[Any]:
    with foreground(quiet=True) as control, Pool(min(cores(), len(items)), control) as pool:
        return pool.map(job, items)


def run_once(settings: dict[str, Any], _: Control) -> dict[str, Any]:
    """A whole run's result.json."""
    with tempfile.TemporaryDirectory() as folder:
        return read_result(dqnlab.train(out=folder, quiet=True, pictures=False, **settings).folder)


def process(*words: Any, **variables: str) -> tuple[float, float]:
    """The seconds that `python WORDS` takes, and the most megabytes that it holds."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as said:
        child = psutil.Popen([sys.executable, *map(str, words)], env=os.environ | variables, stdout=said, stderr=said)
        while True:
            try:
                code = child.wait(0.05)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, child.memory_info().rss)
        elapsed = time.perf_counter() - began
        if code:
            said.seek(0)
            raise subprocess.SubprocessError(said.read())
    return elapsed, peak / 1e6
