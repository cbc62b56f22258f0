"""Everything around the update, on small and large inputs. It writes only to a temporary folder."""

import contextlib
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env

import dqnlab
from common import chosen_parts, lander_model, process, seconds, show, target
from dqnlab.storage.run_folder import read_result
from dqnlab.viz.run import draw_run

MAZE = "dqnlab_envs:DiscreteMaze-v0"
STOCK_RUN = "import gymnasium as g, stable_baselines3 as s; s.DQN('MlpPolicy', g.make('LunarLander-v3')).learn(10000)"


def each(work: Callable[[], Any], count: int = 1) -> float:
    work()
    return median(timeit.repeat(work, number=count, repeat=5)) / count


def maze_step(maze: Any) -> float:
    env, actions = (
        gym.make(MAZE, maze=maze, step_limit=10**9),
        np.random.default_rng(0).integers(4, size=20_000).tolist(),
    )
    env.reset()
    return each(lambda: [env.step(action)[1] for action in actions]) / len(actions)


def environments() -> None:
    rows = []
    for maze in (0, "perfect:101:0", "perfect:301:0"):
        cost = maze_step(maze) * 1e6
        rows.append([f"one step of maze {maze}", f"{cost:.2f} µs", target("< 5", cost < 5)])
    vector, actions = gym.make_vec(MAZE, 1024), np.random.default_rng(0).integers(4, size=(100, 1024))
    rate = actions.size / each(lambda: [vector.step(row)[1] for row in actions]) / 1e6
    show(
        ["environment", "cost", "target"],
        [*rows, ["1,024 copies", f"{rate:.1f} M steps/s", target("≥ 10", rate >= 10)]],
    )


def against_stock() -> None:
    def learning(name: str, envs: int, buffer: int) -> Callable[[Any], float]:
        def timed(kind: Any) -> float:
            env = make_vec_env(lambda: gym.make(name), envs)
            small: dict[str, Any] = {"policy_kwargs": {}, "batch_size": 64, "train_freq": 1, "gradient_steps": -1}
            model = lander_model(kind, env=env, buffer_size=buffer, **small).learn(160)
            if buffer > 10**6:  # as if full, so that samples come from all over it
                model.replay_buffer.observations[:] = model.replay_buffer.next_observations[:] = 0.1
                model.replay_buffer.full = True
            return each(partial(model.learn, 480, reset_num_timesteps=False)) / 480

        return timed

    def predicting(rows: int) -> Callable[[Any], float]:
        return lambda kind: each(
            partial(lander_model(kind).predict, np.ones((rows, 8), np.float32), deterministic=True), 50
        )

    jobs = {
        "learn() step, CartPole": learning("CartPole-v1", 1, 50_000),
        "learn() step, 16 CartPoles": learning("CartPole-v1", 16, 50_000),
        "learn() step, buffer of ten million": learning("CartPole-v1", 1, 10**7),
        **{f"predict, 256 × 256, {rows:,} rows": predicting(rows) for rows in (1, 16, 1024)},
        "save": lambda kind: each(partial(lander_model(kind).save, "saved.zip")),
        "load": lambda kind: each(partial(dqnlab.load if kind is dqnlab.DQN else kind.load, "saved.zip")),
    }
    times = {name: (job(dqnlab.DQN), job(stable_baselines3.DQN)) for name, job in jobs.items()}
    rows = [[name, f"{a * 1e6:,.0f}", f"{b * 1e6:,.0f}", f"{b / a:.1f}"] for name, (a, b) in times.items()]
    show(["call", "dqnlab µs", "SB3 µs", "× SB3"], rows)


def runs() -> None:
    rows = []
    cases: dict[str, dict[str, Any]] = {
        "corridor": {"env": "maze", "steps": 20_000},
        "corridor, ten times the steps": {"env": "maze", "steps": 200_000},
        "49 × 49 maze": {"env": "maze", "maze": "perfect:49:0", "steps": 20_000},
        "101 × 101 grid": {"env": "maze", "maze": hall(101), "steps": 20_000},
        "lander": {"env": "lander", "steps": 20_000},
        "lander, buffer of ten million": {"env": "lander", "steps": 20_000, "buffer_size": 10**7},
    }
    for name, settings in cases.items():
        run = dqnlab.train(quiet=True, pictures=False, early_stop=False, **settings)
        jobs = (
            partial(dqnlab.evaluate, run.folder),
            partial(dqnlab.resume, run.folder, quiet=True),
            partial(draw_run, run.folder),
            partial(dqnlab.watch, run.folder, "a.gif"),
        )
        rows.append([name, f"{run.env_steps:,}", f"{run.seconds:.2f}", *(f"{seconds(job):.2f}" for job in jobs)])
    show(["seconds", "steps", "run", "evaluate 100", "resume and finish", "pictures", "GIF"], rows)


SLOW_RUN = """
import sys, time, gymnasium as gym, dqnlab
class Slow(gym.Wrapper):
    def step(self, action):
        done = time.thread_time() + 0.001
        while time.thread_time() < done:
            pass
        return self.env.step(action)
run = dqnlab.train(
    lambda: Slow(gym.make("CartPole-v1", max_episode_steps=100)),
    envs=int(sys.argv[1]), steps=16_000, pictures=False, quiet=True, out=sys.argv[2],
)
"""


def slow_environment() -> None:
    """CartPole with a millisecond of work in each step. It needs two idle cores."""

    def run(envs: int, cores: int) -> dict[str, Any]:
        process("-c", SLOW_RUN, envs, out := tempfile.mkdtemp(dir="."), DQNLAB_CORES=str(cores))
        return read_result(Path(out))

    rows = []
    for envs in (2, 8):
        one, two = run(envs, 1), run(envs, 2)
        gains = [one[name] / two[name] for name in ("training_seconds", "seconds")]
        same = one["evaluation"]["returns"] == two["evaluation"]["returns"]
        rows.append([envs, *(f"{gain:.2f}" for gain in gains), target("≥ 1.7", min(gains) >= 1.7), same])
    show(["copies", "two cores ÷ one, training", "the whole run", "target", "the same result"], rows)


def hall(side: int) -> Path:
    """A hall of pillars. A perfect maze this fine has passages narrower than a step."""
    cells = [["#" if row % 10 > 6 and column % 10 > 6 else "." for column in range(side)] for row in range(side)]
    cells[1][1], cells[-10][-10] = "S", "G"
    (path := Path("hall.txt")).write_text("\n".join(map("".join, cells)))
    return path


def commands() -> None:
    def timed(*words: Any) -> float:
        return median(process(*words)[0] for _ in range(5))

    train = "-m", "dqnlab", "train"
    importing, helping = timed("-c", "import stable_baselines3"), timed(*train, "maze", "--help")
    warm = median(process(*train, "maze", "--maze", seed, "--seed", seed)[0] for seed in range(5000, 5007))
    compiling = process(*train, "maze", XDG_CACHE_HOME=str(Path("cache").resolve()))[0] - timed(*train, "maze")
    memory = process(*train, "lander")[1] / process("-c", STOCK_RUN)[1]
    rows = [
        ["--help", f"{helping:.2f} s", target("< 0.5", helping < 0.5)],
        ["first compile", f"{compiling:.1f} s", target("< 10", compiling < 10)],
        [
            "warm maze run",
            f"{warm:.2f} s, {warm / importing:.2f}× importing SB3",
            target("≤ 2.5", warm <= 2.5 * importing),
        ],
        ["lander run's peak memory", f"{memory:.2f}× SB3's", target("≤ 1.5", memory <= 1.5)],
    ]
    show(["command", "cost", "target"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = chosen_parts(__doc__, environments, against_stock, runs, slow_environment, commands)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in parts:
            part()
