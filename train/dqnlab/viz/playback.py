"""Watching an agent in a window or as a GIF or an MP4, and steering by hand."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count

import gymnasium as gym
import numpy as np
from PIL import Image

from dqnlab.common.errors import InputError
from dqnlab.tasks.episodes import Episode, Policy
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.spec import EnvSpec
from dqnlab.viz.gifs import gif
from dqnlab.viz.videos import Video
from dqnlab_envs.drawing import Window

RENDER_MODE = "rgb_array"
_MOST_GIF_FRAMES = 600
_GIF_FRAMES_PER_SECOND = 25
_LEAST_PIXELS = 300  # on a frame's longer side


def has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))


def check_drawable(spec: EnvSpec) -> None:
    with spec.open() as task:
        if RENDER_MODE not in task.env.metadata.get("render_modes", ()):
            raise InputError(f"{spec.id} cannot be drawn: it has no {RENDER_MODE} render mode")


def _frame(env: gym.Env) -> np.ndarray:
    """As bytes of red, green and blue, large enough to see. Environments also draw in floats, and in grey."""
    frame = np.atleast_3d(np.asarray(env.render()))
    if frame.dtype.kind not in "buif" or frame.ndim != 3 or frame.shape[2] not in (1, 3, 4):
        raise InputError("the environment's render() does not give a picture")
    if frame.dtype.kind in "bf" and frame.max() <= 1:
        frame = (frame * 255.0).round()
    if frame.dtype != np.uint8 or frame.shape[2] != 3:
        frame = np.broadcast_to(frame[..., :3], (*frame.shape[:2], 3)).clip(0, 255).astype(np.uint8)
    zoom = _LEAST_PIXELS // max(frame.shape[:2])
    return frame.repeat(zoom, 0).repeat(zoom, 1) if zoom > 1 else frame


def _rate(env: gym.Env) -> int:
    return env.metadata.get("render_fps") or 30


def record(policy: Policy, task: TaskProfile, seeds: range) -> tuple[list[Episode], bytes]:
    """The episodes, and a GIF of them."""
    frames: list[Image.Image] = []
    every, ticks = max(1, round(_rate(task.env) / _GIF_FRAMES_PER_SECOND)), count()

    def capture() -> None:
        nonlocal every
        if next(ticks) % every == 0:
            frames.append(Image.fromarray(_frame(task.env)))
        if len(frames) > _MOST_GIF_FRAMES:  # a long recording gets coarser, not larger
            frames[:], every = frames[::2], 2 * every

    episodes = [task.play(policy, seed, capture) for seed in seeds]
    frames.append(Image.fromarray(_frame(task.env)))
    return episodes, gif(frames, 1000 * every / _rate(task.env))


def record_video(policy: Policy, task: TaskProfile, seeds: range) -> tuple[list[Episode], bytes]:
    """The episodes, and an MP4 with every frame of them."""
    with closing(Video(_rate(task.env))) as video:
        episodes = [task.play(policy, seed, lambda: video.add(_frame(task.env))) for seed in seeds]
        return episodes, video.finish()


def show(task: TaskProfile, seeds: range, policy_in: Callable[[Window], Policy]) -> Iterator[Episode]:
    """Episodes in a window, until it is closed."""
    if not has_screen():
        raise InputError("there is no screen to open a window on")
    with closing(Window("dqnlab", _rate(task.env))) as window:
        policy = policy_in(window)

        def draw() -> bool:
            window.show(_frame(task.env))
            return window.dismissed

        for seed in seeds:
            episode = task.play(policy, seed, draw)
            if window.dismissed:
                return
            yield episode


def keyboard_policy(task: TaskProfile, window: Window) -> Policy:
    keys, first = task.keys(), int(task.env.action_space.start)  # type: ignore[attr-defined]

    def policy(*_: object) -> int:
        while not window.dismissed:
            action = keys[window.held([name for name in keys if name])]
            if action is not None:
                return first + action
            window.wait()
        return first

    return policy
