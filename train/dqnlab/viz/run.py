"""A run's pictures, drawn from its folder."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dqnlab.common.text import number
from dqnlab.storage.run_folder import CURVE, EXPLORED, RETURNS, RunFolder, read_result
from dqnlab.tasks.registry import short_name
from dqnlab.viz import figures, maze
from dqnlab.viz.figures import BLUE, GREEN, GREY, ORANGE


def draw_run(path: Path) -> list[Path]:
    folder, result = RunFolder(path), read_result(path)
    pictures = {CURVE: figures.png(_curve(result).figure), RETURNS: figures.png(_returns(result).figure)}
    if folder.lists(EXPLORED):
        pictures |= maze.draw_maps(path)
    with folder.locked():
        folder.check(pictures)
        return [folder.write(name, content) for name, content in pictures.items()]


def column(result: dict[str, Any], name: str) -> np.ndarray:
    return np.array([row[name] for row in result["history"]], float)


def _curve(result: dict[str, Any]) -> Axes:
    verdict = "solved" if result["solved"] else "not solved"
    title = f"{short_name(result['env'])}, seed {result['seed']}: {verdict} after {result['env_steps']:,} steps"
    axes, steps = figures.chart(title, "environment steps", result["measure"]), column(result, "steps")
    if result["measure"] == "return":
        axes.plot(steps, column(result, "return"), color=GREY, lw=1.2, label="training (last 20 episodes)")
    scores = column(result, "score")
    axes.plot(steps, scores, ".-", color=BLUE, label="greedy policy")
    if (lost := np.isnan(scores)).any():
        place = axes.get_xaxis_transform()
        axes.plot(
            steps[lost], np.full(lost.sum(), 0.97), "x", ms=4, color=ORANGE, transform=place, label="did not arrive"
        )
    if result["target"] is not None:
        axes.axhline(result["target"], color=GREEN, ls="--", label=f"target: {result['target']:g}")
    elif shortest := result["evaluation"]["shortest_path"]:
        axes.axhline(shortest, color=GREEN, ls="--", label=f"shortest path: {shortest:g}")
        axes.set_ylim(0, 1.25 * np.nanmax([shortest, *scores]))
    axes.set_xlim(0, max(1, result["env_steps"]) * 1.02)
    axes.legend(frameon=False, loc="lower right")
    return axes


def _returns(result: dict[str, Any]) -> Axes:
    scored = result["evaluation"]
    returns, successes = np.array(scored["returns"]), scored["successes"]
    solved = np.array(successes or [True] * len(returns))
    count = f"{solved.sum():,} of {len(returns):,} greedy episodes solved" if successes else "Greedy episodes"
    if len(returns) > 1 and returns.min() == returns.max():
        count, returns, solved = f"{count}, all with the same return", returns[:1], solved[:1]
    axes, episode = figures.chart(count, "episode", "return"), np.arange(1, len(returns) + 1)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    axes.plot(episode[solved], returns[solved], ".", color=BLUE, zorder=3)
    axes.plot(episode[~solved], returns[~solved], "x", color=ORANGE, zorder=3)
    axes.axhline(scored["mean"], color=GREY, label=f"mean: {number(scored['mean'])}")
    if scored["threshold"] is not None:
        axes.axhline(scored["threshold"], color=GREEN, ls="--", label=f"target: {scored['threshold']:g}")
    axes.legend(loc="lower right")
    return axes
