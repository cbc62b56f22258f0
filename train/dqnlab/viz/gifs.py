"""Animated GIFs, by Pillow alone."""

import io
from collections.abc import Sequence

from PIL import Image

_LAST_FRAME_MS = 1000


def gif(frames: Sequence[Image.Image], milliseconds: float) -> bytes:
    shown = max(20, round(milliseconds, -1))  # GIFs count hundredths, and browsers slow down anything faster
    first, *rest = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    durations, content = [shown] * len(rest) + [_LAST_FRAME_MS], io.BytesIO()
    first.save(content, "gif", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
    return content.getvalue()
