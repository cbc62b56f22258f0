"""Pictures deflated for a checkpoint, a chunk at a time, so that no second copy of them all is ever in memory."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_CHUNK_BYTES = 2**24


def pack(pieces: Iterable[Any]) -> list[np.ndarray]:
    """Each piece is bytes or a contiguous array, and lies whole in one chunk."""
    chunks, waiting = [], bytearray()
    for piece in pieces:
        waiting += memoryview(piece)
        if len(waiting) >= _CHUNK_BYTES:
            chunks.append(zlib.compress(waiting, 1))
            waiting.clear()
    return [np.frombuffer(chunk, np.uint8) for chunk in (*chunks, zlib.compress(waiting, 1))]


def unpack(chunks: Iterable[np.ndarray]) -> Iterator[bytes]:
    return (zlib.decompress(chunk.data) for chunk in chunks)
