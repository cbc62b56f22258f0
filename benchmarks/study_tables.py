"""Tables of real runs, with each combination of three settings on 20 seeds, from which searches can be replayed."""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dqnlab.common.control import Control
from dqnlab.tasks.resolving import resolve
from dqnlab_tune.objective import measure

FOLDER, SEEDS, REPORTS = Path(__file__).parent / "tables", 20, 12
_QUICK = {"preset": "zoo", "net_arch": (32, 32), "batch_size": 32, "train_freq": 8, "gradient_steps": 8}
_QUICK |= {"eval_episodes": 10, "screen_episodes": 3, "eval_every": 200, "learning_starts": 100}
_BEND = {"start": [0.1, 0.1], "goal": [0.1, 0.9], "stride": 0.1}
_BEND |= {"free": [[0, 0, 1, 0.25], [0.75, 0, 1, 1], [0, 0.75, 1, 1], [0.25, 0.2, 0.55, 0.65]]}  # with a dead end

# The fixed settings, and the values of those that vary. The search was designed on the first two tables alone.
TABLES: dict[str, tuple[dict[str, Any], dict[str, list[Any]]]] = {
    "cartpole": (
        _QUICK
        | {"env": "CartPole-v1", "env_kwargs": {"max_episode_steps": 200}, "target": 180, "steps": 4992}
        | {"exploration_steps": 1000, "buffer_size": 5000},
        {
            "learning_rate": [3e-4, 1e-3, 3e-3, 1e-2],
            "target_update_interval": [16, 64, 256, 1024],
            "n_steps": [1, 3, 8, 20],
        },
    ),
    "frozenlake": (
        _QUICK
        | {"env": "FrozenLake-v1", "env_kwargs": {"is_slippery": False, "max_episode_steps": 20}, "target": 1}
        | {"steps": 4992, "gamma": 0.9, "target_update_interval": 100},
        {
            "learning_rate": [1e-4, 5e-4, 2.5e-3, 1.25e-2],
            "buffer_size": [40, 200, 1000, 5000],
            "exploration_steps": [100, 500, 2500, 12_500],
        },
    ),
    "maze": (
        {"env": "maze", "env_kwargs": {"maze": _BEND}, "steps": 4992, "patience": 0}
        | {"net_arch": (32,), "batch_size": 32, "learning_starts": 100},
        {
            "learning_rate": [1e-3, 3e-3, 9e-3, 2.7e-2],
            "target_update_interval": [4, 16, 64, 256],
            "hold_random": [1, 3, 9, 27],
        },
    ),
}


def _one_run(settings: dict[str, Any]) -> list[float]:
    """Its value and its steps, and then each of its reports, or 0 for one that it did not make."""
    reports = [0.0] * REPORTS

    def note(value: float, number: int, _: float) -> None:
        reports[number - 1] = value

    outcome = measure([resolve(settings)], "steps", Control(), note)
    return [outcome.value, outcome.steps, *reports]


def build(name: str) -> None:
    fixed, grid = TABLES[name]
    cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    by_seed = []
    for seed in range(SEEDS):
        by_seed.append([_one_run(fixed | cell | {"seed": seed}) for cell in cells])
        runs = np.rint(by_seed).astype(np.uint16).swapaxes(0, 1).reshape(*map(len, grid.values()), seed + 1, -1)
        np.savez_compressed(FOLDER / name, runs=runs)
        print(f"{name}: {seed + 1} of {SEEDS} seeds", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    for table in parser.parse_args().tables:
        build(table)
