"""Each training aid turned off in turn, and prioritised replay turned on."""

from math import exp, log
from statistics import fmean, stdev
from typing import Any

from common import across_cores, chosen_parts, show
from dqnlab.common.control import Control
from dqnlab.tasks.resolving import resolve
from dqnlab.training.trainer import Trainer

FIRST = 6000
PRIORITIES = {"priority_exponent": 0.6}
LESSER_AIDS = "action_costs scale_inputs average_steps episode_cut advantage"  # the lander's
OFF: dict[str, Any] = {
    **{"reward_shift": 0, "action_costs": [], "advantage": 0, "mirror": False},
    **{"scale_inputs": False, "average_steps": 0, "episode_cut": 0, "weight_decay": 0},
}


def trained(settings: dict[str, Any], _: Control) -> tuple[bool, int, bool]:
    """Whether the run met its stopping rule, its steps, and whether its path arrived by a detour."""
    with Trainer(resolve(settings)) as trainer:
        trainer.run()
        detour = False
        if trainer.task.single_path():
            episode = trainer.player(trainer.best())("path", 0)
            detour = bool(episode.success) and episode.steps != trainer.task.shortest_path()
        return trainer.rule.met_at is not None, trainer.steps, detour


def compare(title: str, runs: list[dict[str, Any]], aids: str, *more: dict[str, Any]) -> None:
    """`aids` joined by + are turned off together."""
    changes = [{}, *({name: OFF[name] for name in group.split("+")} for group in aids.split()), *more]
    results = across_cores(trained, [run | change for change in changes for run in runs])
    rows = []
    for number, change in enumerate(changes):
        solved, steps, detours = zip(*results[number * len(runs) : (number + 1) * len(runs)], strict=True)
        name = ", ".join(f"{name} = {value}" for name, value in change.items()) or "none"
        logs = [log(ours / usual[1]) for ours, usual in zip(steps, results, strict=False)]
        margin = 2 * stdev(logs) / len(logs) ** 0.5
        ratio = "{:.2f} ({:.2f}–{:.2f})".format(*(exp(fmean(logs) + side * margin) for side in (0, -1, 1)))
        rows.append([name, f"{sum(solved)} of {len(runs)}", ratio, sum(detours)])
    show([f"change to {title}", "solved", "steps ÷ unchanged (95%)", "paths not the shortest"], rows)


def maze() -> None:
    seeds = range(FIRST, FIRST + 12)
    runs = [{"env": "maze", "maze": f"perfect:15:{seed}", "seed": seed, "steps": 60_000} for seed in seeds]
    compare("perfect mazes", runs, "reward_shift", {"gamma": 0.99}, {"tabular": False})


def _landers(count: int) -> list[dict[str, Any]]:
    return [{"env": "lander", "seed": seed, "steps": 40_000} for seed in range(FIRST, FIRST + count)]


def lander() -> None:
    compare("the lander", _landers(20), f"reward_shift mirror weight_decay {LESSER_AIDS}", PRIORITIES)


def lesser() -> None:
    compare("the lander", _landers(80), LESSER_AIDS.replace(" ", "+"))


if __name__ == "__main__":
    for part in chosen_parts(__doc__, maze, lander, lesser):
        part()
