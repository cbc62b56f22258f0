"""Each training aid turned off in turn, and prioritised replay turned on."""

import argparse
from statistics import fmean, median
from typing import Any

from common import SHARED_MAZES, across_cores, heading, run_once, show

SEEDS = range(6000, 6020)
PRIORITIES = {"priority_exponent": 0.6}
OFF: dict[str, Any] = {
    **{"wander": 0, "hold_random": 1, "reward_shift": 0, "action_costs": [], "advantage": 0, "n_steps": 1},
    **{"mirror": False, "scale_inputs": False, "average_steps": 0, "episode_cut": 0},
    "env_kwargs": {"observation": "position"},
}


def compare(title: str, runs: list[dict[str, Any]], aids: str, *more: dict[str, Any]) -> None:
    changes = [{}, *({name: OFF[name]} for name in aids.split()), *more]
    results = across_cores(run_once, [run | change for change in changes for run in runs])
    rows = []
    for number, change in enumerate(changes):
        group = results[number * len(runs) : (number + 1) * len(runs)]
        scores = [run["evaluation"] for run in group]
        ratios = [score["path_ratio"] for score in scores if score["path_ratio"]]
        rows.append(
            [
                ", ".join(f"{name} = {value}" for name, value in change.items()) or "none",
                f"{sum(run['ending'] == 'stopping rule' for run in group)} of {len(group)}",
                f"{median(run['env_steps'] for run in group):,.0f}",
                f"{fmean(score['success_rate'] for score in scores):.1%}",
                f"{max(ratios):.2f}" if ratios else "",
            ]
        )
    show([f"change to {title}", "stopped as solved", "median steps", "episodes solved", "longest path ratio"], rows)


def maze() -> None:
    common, aids = {"env": "maze", "eval_episodes": 10}, "wander hold_random reward_shift advantage n_steps env_kwargs"
    compare("corridors", [common | {"maze": seed, "seed": seed, "steps": 30_000} for seed in SEEDS], aids, PRIORITIES)
    grids = [*sorted(SHARED_MAZES.glob("grids/*")), *(f"perfect:15:{seed}" for seed in SEEDS[:2])]
    compare("grids", [common | {"maze": grid, "seed": SEEDS[0], "steps": 100_000} for grid in grids], aids, PRIORITIES)


def lander() -> None:
    runs = [{"env": "lander", "seed": seed, "steps": 40_000} for seed in SEEDS[:6]]
    compare("the lander", runs, "reward_shift action_costs mirror scale_inputs average_steps episode_cut advantage")


def navigator() -> None:
    short = {"steps": 300_000, "schedule_steps": 300_000, "eval_every": 300_000, "eval_episodes": 500}
    runs = [{"env": "maze", "preset": "navigator", "seed": seed} | short for seed in SEEDS[:2]]
    compare("the navigator", runs, "mirror scale_inputs average_steps episode_cut hold_random")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (maze, lander, navigator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    heading()
    for name in parser.parse_args().parts:
        parts[name]()
