"""MP4 films, which are encoded as their frames come, by the FFmpeg that imageio-ffmpeg carries."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from dqnlab.common.errors import InputError


class Video:
    def __init__(self, rate: float) -> None:
        try:
            from imageio_ffmpeg import write_frames
        except ImportError:
            raise InputError("an MP4 needs its encoder: pip install imageio-ffmpeg") from None
        self._folder = tempfile.TemporaryDirectory()
        self._path, self._rate, self._write_frames = Path(self._folder.name, "film.mp4"), rate, write_frames
        self._writer: Any = None

    def add(self, frame: np.ndarray) -> None:
        frame = np.pad(frame, [(0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")  # H.264 needs even sides
        if self._writer is None:
            self._writer = self._write_frames(self._path, frame.shape[1::-1], fps=self._rate, macro_block_size=2)
            next(self._writer)
        self._writer.send(np.ascontiguousarray(frame))

    def finish(self) -> bytes:
        self._writer.close()
        return self._path.read_bytes()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._folder.cleanup()
