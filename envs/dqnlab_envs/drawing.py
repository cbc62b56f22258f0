"""Frames of a maze, and a window to show frames in."""

import numpy as np
from PIL import Image, ImageDraw

from dqnlab_envs.dynamics import GOAL_RADIUS
from dqnlab_envs.maze import Maze

SIZE = 400
WALL, FLOOR, AGENT, GOAL, RAY = "#2b2f3a", "#f7f7f2", "#e02020", "#2050e0", "#f2b560"
_AGENT_RADIUS = 0.012


def draw(
    maze: Maze, agent: tuple[float, float], goal: tuple[float, float], ray_ends: np.ndarray
) -> np.ndarray:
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
        import pygame

        self._pygame = pygame
        pygame.display.init()
        pygame.display.set_caption(title)
        self._clock, self._rate = pygame.time.Clock(), frames_per_second

    def show(self, frame: np.ndarray) -> None:
        pygame = self._pygame
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        screen = pygame.display.get_surface() or pygame.display.set_mode(picture.get_size())
        screen.blit(picture, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._rate)

    def close(self) -> None:
        self._pygame.display.quit()
