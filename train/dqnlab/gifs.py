"""Animated GIFs, by Pillow alone."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from dqnlab.common.files import replacing

_LAST_FRAME_MS = 1000


def save_gif(frames: Sequence[Image.Image], path: Path, milliseconds: float) -> Path:
    shown = max(20, round(milliseconds, -1))  # GIFs count hundredths, and browsers slow down anything faster
    reduced = [frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames]
    with replacing(path) as file:
        durations = [shown] * (len(frames) - 1) + [_LAST_FRAME_MS]
        reduced[0].save(
            file, "gif", save_all=True, append_images=reduced[1:], duration=durations, loop=0, optimize=False
        )
    return path
