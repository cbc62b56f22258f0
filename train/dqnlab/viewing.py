"""Watching an agent in a window or as a GIF, and steering by hand."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium as gym
from PIL import Image

from dqnlab.common.errors import InputError
from dqnlab.episodes import Episode, Policy, play
from dqnlab.gifs import save_gif
from dqnlab.presets import LANDER_ID, MAZE_ID
from dqnlab.task import Task
from dqnlab_envs.drawing import Window

_MOST_GIF_FRAMES = 600
_GIF_FRAMES_PER_SECOND = 25
# The action for each key, and for no key; None waits for one.
_KEYS: dict[str, dict[str, int | None]] = {
    MAZE_ID: {"right": 0, "up": 1, "left": 2, "down": 3, "": None},
    LANDER_ID: {"right": 3, "up": 2, "left": 1, "": 0},
}


def has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))


def rendered(task: Task) -> gym.Env:
    with task.make() as plain:
        if "rgb_array" not in plain.metadata.get("render_modes", ()):
            raise InputError(f"{task.id} cannot be drawn: it has no rgb_array render mode")
    return task.make(render_mode="rgb_array")


def _rate(env: gym.Env) -> int:
    return env.metadata.get("render_fps") or 30


def record(policy: Policy, env: gym.Env, seeds: range, path: Path) -> list[Episode]:
    frames: list[Image.Image] = []
    every, ticks = max(1, round(_rate(env) / _GIF_FRAMES_PER_SECOND)), count()

    def capture() -> bool:
        nonlocal every
        if next(ticks) % every == 0:
            frames.append(Image.fromarray(env.render()))  # type: ignore[arg-type]
        if len(frames) > _MOST_GIF_FRAMES:  # a long recording gets coarser, not larger
            frames[:], every = frames[::2], 2 * every
        return False

    episodes = [play(policy, env, seed, capture) for seed in seeds]
    frames.append(Image.fromarray(env.render()))  # type: ignore[arg-type]
    save_gif(frames, path, 1000 * every / _rate(env))
    return episodes


def show(env: gym.Env, seeds: range, policy_in: Callable[[Window], Policy]) -> Iterator[Episode]:
    """Episodes in a window, until it is closed."""
    if not has_screen():
        raise InputError("there is no screen to open a window on")
    with closing(Window("dqnlab", _rate(env))) as window:
        policy = policy_in(window)

        def draw() -> bool:
            window.show(env.render())  # type: ignore[arg-type]
            return window.dismissed

        for seed in seeds:
            episode = play(policy, env, seed, draw)
            if window.dismissed:
                return
            yield episode


def keys_for(task: Task, env: gym.Env) -> dict[str, int | None]:
    actions = int(env.action_space.n)  # type: ignore[attr-defined]
    digits: dict[str, int | None] = {str(action): action for action in range(min(10, actions))}
    return _KEYS.get(task.id) or digits | {"left": 0, "right": actions - 1, "": None}


def person(window: Window, keys: dict[str, int | None]) -> Policy:
    def policy(_: Any) -> int:
        while not window.dismissed:
            action = keys[window.held([name for name in keys if name])]
            if action is not None:
                return action
            window.wait()
        return 0

    return policy
