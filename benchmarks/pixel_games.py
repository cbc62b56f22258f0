"""Small games that are seen in pixels, in the style of users' own."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Colour = tuple[int, int, int]


class PixelGame(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, cells: int, scale: int, background: Colour, render_mode: str | None = None) -> None:
        self.cells, self.scale, self.background, self.render_mode = cells, scale, background, render_mode
        self.observation_space = spaces.Box(0, 255, (cells * scale, cells * scale, 3), np.uint8)

    def sprites(self) -> list[tuple[int, int, Colour]]:
        raise NotImplementedError

    def render(self) -> Any:
        picture = np.full((self.cells, self.cells, 3), self.background, np.uint8)
        for row, column, colour in self.sprites():
            picture[row, column] = colour
        return picture.repeat(self.scale, 0).repeat(self.scale, 1)


class Catch(PixelGame):
    """A ball falls, and a paddle must be under it when it lands. Random play scores about -0.8, and the best 1."""

    action_space = spaces.Discrete(3)

    def __init__(self, cells: int = 10, scale: int = 2, background: Colour = (0, 0, 0), **kwargs: Any) -> None:
        super().__init__(cells, scale, background, **kwargs)

    def sprites(self) -> list[tuple[int, int, Colour]]:
        return [(self.cells - 1, self.paddle, (60, 120, 255)), (self.row, self.column, (255, 60, 60))]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.row, (self.column, self.paddle) = 0, self.np_random.integers(self.cells, size=2).tolist()
        return self.render(), {}

    def step(self, action: int) -> Any:
        self.row, self.paddle = self.row + 1, min(max(self.paddle + int(action) - 1, 0), self.cells - 1)
        has_landed = self.row == self.cells - 1
        return self.render(), has_landed * (1.0 if self.paddle == self.column else -1.0), has_landed, False, {}


class Forage(PixelGame):
    """Walk to the food, which then moves, and keep off the poison, for 50 steps on a light ground."""

    action_space = spaces.Discrete(4)

    def __init__(self, cells: int = 8, scale: int = 4, background: Colour = (235, 230, 210), **kwargs: Any) -> None:
        super().__init__(cells, scale, background, **kwargs)

    def sprites(self) -> list[tuple[int, int, Colour]]:
        return [(*self.food, (40, 170, 60)), (*self.poison, (150, 40, 160)), (*self.agent, (30, 30, 30))]

    def _free_cell(self, *taken: Any) -> tuple[int, int]:
        cell = divmod(int(self.np_random.integers(self.cells**2)), self.cells)
        return self._free_cell(*taken) if cell in taken else cell

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.steps, self.agent = 0, self._free_cell()
        self.food = self._free_cell(self.agent)
        self.poison = self._free_cell(self.agent, self.food)
        return self.render(), {}

    def step(self, action: int) -> Any:
        down, right = ((-1, 0), (1, 0), (0, -1), (0, 1))[action]
        row, column = (min(max(at, 0), self.cells - 1) for at in (self.agent[0] + down, self.agent[1] + right))
        self.steps, self.agent = self.steps + 1, (row, column)
        reward = 10.0 * (self.agent == self.food) - 10.0 * (self.agent == self.poison)
        if self.agent == self.food:
            self.food = self._free_cell(self.agent, self.poison)
        return self.render(), reward, False, self.steps == 50, {}


for game in (Catch, Forage):
    gym.register(f"{game.__name__}-v0", game)
