"""Frames of a maze, and a window to show frames in."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from dqnlab_envs.geometry import TOLERANCE, Point
from dqnlab_envs.maze import Bounds, Maze

WALL, FLOOR, AGENT, GOAL, RAY, TRAIL = "#2b2f3a", "#f7f7f2", "#e02020", "#2050e0", "#f2b560", "#eeb4b4"
_SHORTEST_SIDE, _LONGEST_SIDE = 480, 1000  # of a frame's longer side, in pixels
_PIXELS_PER_STRIDE = 6
_OVERSAMPLING = 2  # so that thin walls look equally thick wherever they fall
_SMALLEST_DOT = 4.0


def free_raster(maze: Maze, size: int, bounds: Bounds | None = None) -> np.ndarray:
    """Whether each pixel's centre is free, over `bounds` (the maze's own by default).

    Row 0 is the top, and the longer side has `size` pixels.
    """
    bounds = bounds or maze.bounds
    return _raster(maze, bounds, *_shape(bounds, size))


def _shape(bounds: Bounds, size: int) -> tuple[int, int]:
    width, height = bounds[2] - bounds[0], bounds[3] - bounds[1]
    scale = size / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _raster(maze: Maze, bounds: Bounds, width: int, height: int) -> np.ndarray:
    left, bottom, right, top = bounds
    # Edges that meet but for rounding must fall on the same side of every pixel's centre.
    free = maze.free + TOLERANCE * np.array([-1, -1, 1, 1])
    x0, x1 = np.rint((free[:, ::2].T - left) / (right - left) * width).astype(int).clip(0, width)
    y1, y0 = np.rint((top - free[:, 1::2].T) / (top - bottom) * height).astype(int).clip(0, height)
    corners = np.zeros((height + 1, width + 1), np.int32)  # summed along both axes, they count the rectangles
    for rows, columns, sign in ((y0, x0, 1), (y0, x1, -1), (y1, x0, -1), (y1, x1, 1)):
        np.add.at(corners, (rows, columns), sign)
    return corners.cumsum(0, np.int32).cumsum(1, np.int32)[:-1, :-1] > 0


class Painter:
    """Draws one maze's frames. They have the shape of `bounds`, with even sides for video encoders."""

    def __init__(self, maze: Maze, bounds: Bounds) -> None:
        self.maze, self._bounds = maze, bounds
        extent = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
        size = min(_LONGEST_SIDE, max(_SHORTEST_SIDE, round(_PIXELS_PER_STRIDE * extent / maze.stride)))
        width, height = (2 * half for half in _shape(bounds, size // 2))
        walls = ~_raster(maze, bounds, _OVERSAMPLING * width, _OVERSAMPLING * height)
        self._walls = Image.fromarray(walls).convert("L").reduce(_OVERSAMPLING)
        self._scale = size / extent

    def _pixel(self, x: float, y: float) -> Point:
        (left, bottom, right, top), (width, height) = self._bounds, self._walls.size
        return (x - left) / (right - left) * width, (top - y) / (top - bottom) * height

    def draw(self, agent: Point, goals: Sequence[Point], ray_ends: np.ndarray, trail: np.ndarray) -> np.ndarray:
        image = Image.new("RGB", self._walls.size, FLOOR)
        pen, here = ImageDraw.Draw(image), self._pixel(*agent)
        for place in trail.tolist():
            pen.circle(self._pixel(*place), 0.3 * self.maze.stride * self._scale, TRAIL)
        for end in ray_ends:
            pen.line([here, self._pixel(*end)], RAY)
        for goal in goals:
            pen.circle(self._pixel(*goal), max(2 * _SMALLEST_DOT, self.maze.goal_radius * self._scale), GOAL)
        image.paste(WALL, mask=self._walls)
        pen.circle(here, max(_SMALLEST_DOT, 0.6 * self.maze.stride * self._scale), AGENT)
        return np.array(image)


class Window:
    def __init__(self, title: str, frames_per_second: int) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        self._pygame = pygame
        pygame.display.init()
        pygame.display.set_caption(title)
        self._clock, self._rate = pygame.time.Clock(), frames_per_second
        self.dismissed = False
        self._down: set[str] = set()
        self._tapped: set[str] = set()

    def show(self, frame: np.ndarray) -> None:
        pygame = self._pygame
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        screen = pygame.display.get_surface()
        if not screen or screen.get_size() != picture.get_size():
            screen = pygame.display.set_mode(picture.get_size())
        screen.blit(picture, (0, 0))
        pygame.display.flip()
        self.wait()

    def wait(self) -> None:
        """Let one frame's time pass, and take in the keys."""
        pygame = self._pygame
        self._clock.tick(self._rate)
        self._tapped.clear()
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                self._down.add(pygame.key.name(event.key))
                self._tapped.add(pygame.key.name(event.key))
            elif event.type == pygame.KEYUP:
                self._down.discard(pygame.key.name(event.key))
            self.dismissed |= event.type == pygame.QUIT or "escape" in self._tapped

    def held(self, keys: list[str]) -> str:
        """The first of these keys that is down, or was during the last frame; "" for none."""
        return next((key for key in keys if key in self._down | self._tapped), "")

    def close(self) -> None:
        self._pygame.display.quit()
