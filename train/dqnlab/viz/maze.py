"""The maze's own pictures: its value map with the greedy path, the places visited, and a film of the values."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Circle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from PIL import Image

from dqnlab.storage import checkpoint
from dqnlab.storage.run_folder import EXPLORED, VALUE_FILM, VALUES, VISITS
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.environments import SavedAgent
from dqnlab.storage.zips.models import rebuild
from dqnlab.tasks.maze import Maze
from dqnlab.tasks.maze_map import MazeMap
from dqnlab.viz import figures
from dqnlab.viz.gifs import gif
from dqnlab_envs import ContinuousMaze, drawing
from dqnlab_envs.wrappers import PUSHES

_MOST_GIF_FRAMES = 40
_SIDE_INCHES, _SIDE_PIXELS = 4.6, 598  # of the map's longer side, at the figures' resolution
_MOST_ARROWS_PER_SIDE = 55  # finer ones would hide the values


def draw_maps(folder: Path) -> dict[str, bytes]:
    explored, archive = checkpoint.read(folder / EXPLORED), Archive(folder)
    with SavedAgent(archive).open() as task:
        assert isinstance(task, Maze)
        final, maze = task.value_map(rebuild(archive, task.env, device="cpu")), task.maze
    pictures = {VALUES: figures.png(_values(maze, final, "Value map and greedy path").figure)}
    if len(explored["visits"]):
        pictures[VISITS] = figures.png(_visits(maze, final, explored["visits"]).figure)
    if frames := explored["frames"]:
        chosen = np.unique(np.linspace(0, len(frames) - 1, _MOST_GIF_FRAMES).round().astype(int))
        pictures[VALUE_FILM] = gif([_frame(maze, *frames[number]) for number in chosen], 200)
    return pictures


def _map(maze: ContinuousMaze, where: MazeMap, cells: np.ndarray, title: str, key: str, **colours: Any) -> Axes:
    left, bottom, right, top = maze.maze.bounds
    width, height = np.array([right - left, top - bottom]) * _SIDE_INCHES / max(right - left, top - bottom)
    inches = np.array([max(width, 3.6) + 1.2, max(height, 2.4) + 0.5])
    figure = figures.figure(*inches)

    def placed(*box: float) -> Any:
        return np.array(box) / np.tile(inches, 2)

    axes = figure.add_axes(placed(0.1, inches[1] - 0.4 - height, width, height), facecolor=drawing.FLOOR)
    axes.set_title(title, loc="left", fontsize=11, y=1.0)
    stride = maze.maze.stride
    x, y = where.corner - stride / 2
    extent = x, x + stride * len(cells), y, y + stride * len(cells)
    shown = axes.imshow(_spread(cells, where), origin="lower", extent=extent, interpolation="nearest", **colours)
    free = drawing.free_raster(maze.maze, _SIDE_PIXELS)
    walls = np.ma.masked_array(np.zeros(free.shape, np.float32), free)
    axes.imshow(walls, ListedColormap([drawing.WALL]), extent=(left, right, bottom, top), interpolation="nearest")
    bar = figure.colorbar(shown, figure.add_axes(placed(width + 0.2, 0.1, 0.17, inches[1] - 0.5)), label=key)
    if "norm" in colours:
        bar.minorticks_off()
        bar.formatter = StrMethodFormatter("{x:g}")
    else:
        bar.locator = MaxNLocator(5)
    least = 0.012 * max(right - left, top - bottom)
    for goal in maze.goals:
        axes.add_patch(Circle(goal, max(least, maze.maze.goal_radius), fc=drawing.GOAL, ec="white", zorder=4))
    axes.add_patch(Circle(maze.start, least, fc=drawing.AGENT, ec="white", zorder=5))
    axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
    return axes


def _spread(cells: np.ndarray, where: MazeMap) -> np.ndarray:
    """A lattice point in a wall takes a neighbour's colour, since part of its square may be free."""
    padded, spread = np.pad(cells, 1, constant_values=np.nan), cells.copy()
    for row, column in sorted(np.ndindex(3, 3), key=lambda at: abs(at[0] - 1) + abs(at[1] - 1)):
        lacking = np.isnan(spread) & np.isnan(where.values)
        spread[lacking] = padded[row : row + len(cells), column : column + len(cells)][lacking]
    return spread


def _values(maze: ContinuousMaze, where: MazeMap, title: str) -> Axes:
    ending = f"{len(where.path) - 1:,} steps" if where.arrived else "does not arrive"
    learned = np.where(where.values == 0, np.nan, where.values)  # a table's 0 stands for a move never tried
    axes = _map(maze, where, learned, f"{title} ({ending})", "max Q, in training's reward units")
    stride = maze.maze.stride
    if len(where.values) <= _MOST_ARROWS_PER_SIDE:
        rows, columns = np.nonzero(np.isfinite(learned))
        pushes = np.array(PUSHES)[where.actions[rows, columns]]
        arrows = 0.6 * stride * pushes / np.linalg.norm(pushes, axis=1, keepdims=True)
        x, y = where.corner[:, None] + stride * np.array([columns, rows])
        look: dict[str, Any] = {"scale": 1, "scale_units": "xy", "units": "inches", "width": 0.008, "headwidth": 4}
        axes.quiver(x, y, *arrows.T, color="white", alpha=0.6, pivot="mid", **look)
    thickness = min(2.0, max(0.8, 150 * stride))
    outline = [withStroke(linewidth=1.6 * thickness, foreground="white")]
    axes.plot(*where.path.T, color=drawing.AGENT, lw=thickness, path_effects=outline)
    return axes


def _visits(maze: ContinuousMaze, where: MazeMap, visits: np.ndarray) -> Axes:
    counts = np.where(np.isnan(where.values), np.nan, 0.0)
    columns, rows = ((visits[:, :2] - where.corner) / maze.maze.stride).round().astype(int).clip(0, len(counts) - 1).T
    np.add.at(counts, (rows, columns), visits[:, 2])
    scale = LogNorm(1, max(10, np.nanmax(counts)))
    return _map(maze, where, counts, "Where the agent explored", "visits", cmap="YlOrRd", norm=scale)


def _frame(maze: ContinuousMaze, steps: int, where: list[Any]) -> Image.Image:
    axes = _values(maze, MazeMap(*where), f"After {steps:,} steps")
    axes.figure.set_dpi(90)
    return figures.image(axes.figure)
