from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from PIL import Image

import dqnlab
from dqnlab_envs.drawing import Window
from support import QUICK, Counter


@pytest.mark.parametrize("name", ["maze", "lander"])
def test_watch_with_no_screen_writes_a_gif(cli, name):
    assert f"Wrote {name}.gif" in cli("watch", name).out
    assert Image.open(f"{name}.gif").n_frames > 30


def test_watch_and_play_in_a_window(cli, monkeypatch):
    assert cli("play").refused("no screen")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Path("line.txt").write_text("S..G................")
    assert ", solved" in cli("watch", "navigator", "--maze", "line.txt").out and not list(Path().glob("*.gif"))
    wait = Window.wait

    def holding_right(window):
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_RIGHT))
        wait(window)

    monkeypatch.setattr(Window, "wait", holding_right)
    assert "in 7 steps, solved" in cli("play", "maze", "--maze", "line.txt", "--episodes", 1).out


class Painted(Counter):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((10, 10, 3), (1.0, 0.0, 0.0))


gym.register("Painted-v0", Painted)


def test_frames_of_floats_are_shown_large():
    episodes = dqnlab.watch(dqnlab.train("Painted-v0", steps=10, **QUICK).folder, gif="a.gif")
    picture = Image.open("a.gif").convert("RGB")
    assert episodes[0].total == 10 and picture.size == (300, 300) and picture.getpixel((5, 5)) == (255, 0, 0)


def test_an_mp4_holds_every_frame(cli):
    run = dqnlab.train("Painted-v0", steps=10, **QUICK)
    assert "Wrote a.mp4" in cli("watch", run.folder, "--out", "a.mp4", "--episodes", 2).out
    about, *frames = imageio_ffmpeg.read_frames("a.mp4")
    assert about["size"] == (300, 300) and len(frames) == 10 and frames[0][0] > 245 and frames[0][1] < 10
    assert cli("watch", run.folder, "--out", "a.avi").refused(".gif or .mp4")
