"""From what a user gives as `maze` (a seed, a file, `perfect:SIZE:SEED` or the data) to a Maze."""

import json
import os
import re
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from dqnlab_envs.generators import corridor_maze, perfect_maze
from dqnlab_envs.grid import parse_grid
from dqnlab_envs.maze import Maze, MazeError
from dqnlab_envs.micromouse import is_micromouse, parse_micromouse
from dqnlab_envs.picture import open_picture, read_picture

MOST_FILE_BYTES = 10_000_000
MazeSource = Maze | Mapping[str, Any] | int | str | os.PathLike[str]


def load_maze(source: MazeSource) -> Maze:
    if isinstance(source, Maze):
        return source
    if isinstance(source, Mapping):
        return Maze.from_dict(source)
    if isinstance(source, Integral | str) and re.fullmatch(r"-?\d+", str(source)):
        if int(source) < 0:
            raise MazeError(f"a maze's seed is 0 or more, not {source}")
        return corridor_maze(int(source))
    if isinstance(source, str) and source.startswith("perfect:"):
        if not (perfect := re.fullmatch(r"perfect:(\d+)(?::(\d+))?", source)):
            raise MazeError(f"{source}: write a perfect maze as perfect:SIZE:SEED")
        return perfect_maze(int(perfect[1]), int(perfect[2] or 0))
    if not isinstance(source, str | os.PathLike):
        raise MazeError(f"a maze is a seed, a file or perfect:SIZE:SEED, not {source!r}")
    try:
        return _read(Path(source))
    except OSError as error:
        raise MazeError(f"cannot read maze {source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MazeError(f"{source}: neither UTF-8 text nor a picture (PNG, GIF, BMP, JPEG, TIFF or WebP)") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise MazeError(f"{source}: not valid JSON: {error}") from None
    except MazeError as error:
        raise MazeError(f"{source}: {error}") from None


def _read(path: Path) -> Maze:
    with path.open("rb") as file:
        data = file.read(MOST_FILE_BYTES + 1)
    if len(data) > MOST_FILE_BYTES:
        raise MazeError(f"the file is over the limit of {MOST_FILE_BYTES // 10**6} MB")
    if picture := open_picture(data):
        return read_picture(picture)
    text = data.decode("utf-8-sig")
    if text.lstrip().startswith(("{", "[")):
        return Maze.from_dict(json.loads(text, object_pairs_hook=_without_repeats))
    return parse_micromouse(text) if is_micromouse(text) else parse_grid(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise MazeError(f'"{name}" is given twice')
        fields[name] = value
    return fields
