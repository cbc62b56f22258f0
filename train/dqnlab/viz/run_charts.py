"""A run's pictures, drawn from its folder."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dqnlab.common.text import number
from dqnlab.storage.run_folder import CURVE, EXPLORED, RETURNS, RunFolder, read_result
from dqnlab.tasks.registry import short_name
from dqnlab.viz import figures, maze
from dqnlab.viz.curves import column
from dqnlab.viz.figures import BLUE, GREEN, GREY, ORANGE


def pictures_of(path: Path) -> dict[str, bytes]:
    result = read_result(path)
    charts = {CURVE: figures.png(_curve(result).figure), RETURNS: figures.png(_returns(result).figure)}
    return charts | (maze.draw_maps(path) if RunFolder(path).lists(EXPLORED) else {})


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
    if returns.min() == returns.max():
        return _one_return(result, count, bool(solved.all()))
    axes, episode = figures.chart(count, "episode", "return"), np.arange(1, len(returns) + 1)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    axes.plot(episode[solved], returns[solved], ".", color=BLUE, zorder=3)
    axes.plot(episode[~solved], returns[~solved], "x", color=ORANGE, zorder=3)
    axes.axhline(scored["mean"], color=GREY, label=f"mean: {number(scored['mean'])}")
    if scored["threshold"] is not None:
        axes.axhline(scored["threshold"], color=GREEN, ls="--", label=f"target: {scored['threshold']:g}")
    axes.legend(loc="lower right")
    return axes


def _one_return(result: dict[str, Any], count: str, is_solved: bool) -> Axes:
    """Episodes that are all alike have no spread to show, so their one outcome is set beside its goal."""
    scored = result["evaluation"]
    if scored["path_length"] is not None and scored["shortest_path"] is not None:
        unit, bars = "path length", {"shortest": scored["shortest_path"], "greedy": scored["path_length"]}
    else:
        unit, bars = "return", {"target": scored["threshold"], "greedy": scored["mean"]}
    bars = {name: value for name, value in bars.items() if value is not None}
    axes = figures.figure(6.4, 2.2).add_axes((0.125, 0.24, 0.845, 0.6))
    figures.style(axes, f"{count}, all with a return of {number(scored['mean'])}", unit, "").grid(False, axis="y")
    colours = [GREEN, BLUE if is_solved else ORANGE][-len(bars) :]
    axes.bar_label(
        axes.barh(list(bars), list(bars.values()), 0.6, color=colours), list(map(number, bars.values())), padding=4
    )
    axes.margins(x=0.12)
    return axes
