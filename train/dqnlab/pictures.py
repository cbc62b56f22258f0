"""A run's pictures, drawn from its folder."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.patches import Circle
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from PIL import Image

from dqnlab import checkpoint, figures, folders, zips
from dqnlab.agent.dqn import DQN
from dqnlab.figures import BLUE, GREEN, GREY, ORANGE
from dqnlab.gifs import save_gif
from dqnlab.maze_map import MazeMap, survey
from dqnlab.presets import MAZE_ID, short_name
from dqnlab.task import maze_of
from dqnlab_envs import ContinuousMaze, drawing
from dqnlab_envs.dynamics import GOAL_RADIUS, STRIDE
from dqnlab_envs.wrappers import PUSHES

_MOST_GIF_FRAMES = 40


def draw_run(folder: Path, model: DQN | None = None) -> list[Path]:
    result = folders.read_result(folder)
    drawn = {"curve.png": _curve(result), "returns.png": _returns(result)}
    others = []
    if result["env"] == MAZE_ID:
        env, explored = zips.make_env(folder), checkpoint.read(folder / folders.EXPLORED)
        final, maze = survey(model or zips.load(folder, device="cpu"), env), maze_of(env)
        assert maze
        drawn["values.png"] = _values(maze, final, "Value map and greedy path")
        if len(explored["visits"]):
            drawn["explored.png"] = _explored(maze, final, explored["visits"])
        if frames := explored["frames"]:
            chosen = np.unique(np.linspace(0, len(frames) - 1, _MOST_GIF_FRAMES).round().astype(int))
            images = [_frame(maze, *frames[number]) for number in chosen]
            others.append(save_gif(images, folder / "values.gif", 200))
    return [figures.save(axes.figure, folder / name) for name, axes in drawn.items()] + others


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
        axes.axhline(result["target"], color=GREEN, ls="--", label=f"solved: {result['target']:g}")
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
    axes, number = figures.chart(count, "episode", "return"), np.arange(1, len(returns) + 1)
    axes.plot(number[solved], returns[solved], ".", color=BLUE)
    axes.plot(number[~solved], returns[~solved], "x", color=ORANGE)
    axes.axhline(scored["mean"], color=GREY, label=f"mean: {scored['mean']:.1f}")
    if scored["threshold"] is not None:
        axes.axhline(scored["threshold"], color=GREEN, ls="--", label=f"solved: {scored['threshold']:g}")
    axes.legend(loc="lower right")
    return axes


def _maze_picture(
    maze: ContinuousMaze, where: MazeMap, cells: np.ndarray, title: str, key: str, **colours: Any
) -> Axes:
    figure = figures.figure(5.6, 5.0)
    axes = figure.add_axes((0.02, 0.02, 0.8, 0.896), facecolor=drawing.WALL, xticks=[], yticks=[])
    axes.set_title(title, loc="left", fontsize=11, y=1.0)
    corners = maze.maze.free[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    axes.add_collection(PolyCollection(list(corners), color=drawing.FLOOR, lw=0, antialiased=False, zorder=-1))
    left, bottom = where.corner - STRIDE / 2
    extent = left, left + STRIDE * len(cells), bottom, bottom + STRIDE * len(cells)
    shown = axes.imshow(cells, origin="lower", extent=extent, interpolation="nearest", **colours)
    outline = Outline.make_compound_path_from_polys(corners)
    shown.set_clip_path(outline, axes.transData)
    bar = figure.colorbar(shown, figure.add_axes((0.835, 0.02, 0.03, 0.896)), label=key)
    if "norm" in colours:
        bar.minorticks_off()
        bar.formatter = StrMethodFormatter("{x:g}")
    else:
        bar.locator = MaxNLocator(5)
    axes.add_patch(Circle(maze.goal, GOAL_RADIUS, fc=drawing.GOAL, ec="white", zorder=4))
    axes.add_patch(Circle(maze.start, 0.014, fc=drawing.AGENT, ec="white", zorder=5))
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return axes


def _values(maze: ContinuousMaze, where: MazeMap, title: str) -> Axes:
    ending = f"{len(where.path) - 1} steps" if where.arrived else "does not arrive"
    axes = _maze_picture(maze, where, where.values, f"{title} ({ending})", "max Q, in training's reward units")
    rows, columns = np.nonzero(np.isfinite(where.values))
    pushes = np.array(PUSHES)[where.actions[rows, columns]]
    arrows = 0.7 * STRIDE * pushes / np.linalg.norm(pushes, axis=1, keepdims=True)
    x, y = where.corner[:, None] + STRIDE * np.array([columns, rows])
    axes.quiver(x, y, *arrows.T, color="white", alpha=0.8, pivot="mid", scale=1, width=0.002, headwidth=4)
    axes.plot(*where.path.T, color=drawing.AGENT, lw=1.8)
    return axes


def _explored(maze: ContinuousMaze, where: MazeMap, visits: np.ndarray) -> Axes:
    counts = np.zeros(where.values.shape)
    columns, rows = ((visits[:, :2] - where.corner) / STRIDE).round().astype(int).clip(0, len(counts) - 1).T
    np.add.at(counts, (rows, columns), visits[:, 2])
    scale = LogNorm(1, max(10, counts.max()))
    return _maze_picture(maze, where, counts, "Where the agent explored", "visits", cmap="YlOrRd", norm=scale)


def _frame(maze: ContinuousMaze, steps: int, where: list[Any]) -> Image.Image:
    axes = _values(maze, MazeMap(*where), f"After {steps:,} steps")
    axes.figure.set_dpi(90)
    return figures.image(axes.figure)
