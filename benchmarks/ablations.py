"""Each training aid turned off in turn, and prioritised replay turned on."""

import argparse
from contextlib import closing
from statistics import median
from typing import Any

from common import SHARED_MAZES, across_cores, heading, show
from dqnlab.config import resolve
from dqnlab.session import Session
from dqnlab.workers import Link

SEEDS = range(6000, 6010)
PRIORITIES = {"priority_exponent": 0.6}
OFF: dict[str, Any] = {
    **{"wander": 0, "hold_random": 1, "reward_shift": 0, "action_costs": [], "advantage": 0},
    **{"mirror": False, "scale_inputs": False, "average_steps": 0, "episode_cut": 0},
    "env_kwargs": {"observation": "position"},
}


def trained(settings: dict[str, Any], _: Link) -> tuple[bool, int]:
    with closing(Session(resolve(settings))) as session:
        while not session.ending:
            session.advance()
        return session.judge.solved_at is not None, session.steps


def compare(title: str, runs: list[dict[str, Any]], aids: str, *more: dict[str, Any]) -> None:
    changes = [{}, *({name: OFF[name]} for name in aids.split()), *more]
    results = across_cores(trained, [run | change for change in changes for run in runs])
    rows = []
    for number, change in enumerate(changes):
        solved, steps = zip(*results[number * len(runs) : (number + 1) * len(runs)], strict=True)
        name = ", ".join(f"{name} = {value}" for name, value in change.items()) or "none"
        rows.append([name, f"{sum(solved)} of {len(runs)}", f"{median(steps):,.0f}"])
    show([f"change to {title}", "solved", "median steps"], rows)


def maze() -> None:
    aids = "wander hold_random reward_shift advantage env_kwargs"
    corridors = [{"env": "maze", "maze": seed, "seed": seed, "steps": 25_000} for seed in SEEDS]
    compare("corridors", corridors, aids, PRIORITIES)
    grids = [*sorted(SHARED_MAZES.glob("grids/*")), *(f"perfect:15:{seed}" for seed in SEEDS[:2])]
    compare(
        "grids", [{"env": "maze", "maze": grid, "seed": SEEDS[0], "steps": 60_000} for grid in grids], aids, PRIORITIES
    )


def lander() -> None:
    runs = [{"env": "lander", "seed": seed, "steps": 35_000} for seed in SEEDS[:5]]
    compare("the lander", runs, "reward_shift action_costs mirror scale_inputs average_steps episode_cut advantage")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (maze, lander)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    heading()
    for name in parser.parse_args().parts:
        parts[name]()
