"""Frames of a maze, and a window to show frames in."""

import os

import numpy as np
from PIL import Image, ImageDraw

from dqnlab_envs.dynamics import GOAL_RADIUS
from dqnlab_envs.maze import Maze

SIZE = 400
WALL, FLOOR, AGENT, GOAL, RAY = "#2b2f3a", "#f7f7f2", "#e02020", "#2050e0", "#f2b560"
_AGENT_RADIUS = 0.012


def draw(maze: Maze, agent: tuple[float, float], goal: tuple[float, float], ray_ends: np.ndarray) -> np.ndarray:
    def pixel(x: float, y: float) -> tuple[int, int]:
        return round(x * (SIZE - 1)), round((1 - y) * (SIZE - 1))

    image = Image.new("RGB", (SIZE, SIZE), WALL)
    pen = ImageDraw.Draw(image)
    for left, bottom, right, top in maze.free.tolist():
        pen.rectangle([pixel(left, top), pixel(right, bottom)], FLOOR)
    for end in ray_ends:
        pen.line([pixel(*agent), pixel(*end)], RAY)
    pen.circle(pixel(*goal), GOAL_RADIUS * SIZE, GOAL)
    pen.circle(pixel(*agent), _AGENT_RADIUS * SIZE, AGENT)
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
        screen = pygame.display.get_surface() or pygame.display.set_mode(picture.get_size())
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
