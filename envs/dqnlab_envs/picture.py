"""Mazes drawn as pictures: dark walls on a light floor, with two openings in the border or coloured marks."""

import io
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from dqnlab_envs.cells import MOST_CELLS_PER_SIDE, block_maze, check_size, naming_ends, rectangles, runs
from dqnlab_envs.maze import Maze, MazeError
from dqnlab_envs.pixels import find_cells, square_cells

MOST_PIXELS_PER_SIDE = 5000
_FORMATS = ("PNG", "GIF", "BMP", "JPEG", "TIFF", "WEBP", "PPM")
_COLOURS = ("red", "green", "blue")
_VIVID = 60  # how far a mark's own channel is above the other two
_TOO_LARGE = f"the limit is {MOST_PIXELS_PER_SIDE:,} pixels a side"


class Spot(NamedTuple):
    """A place, in pixels from the picture's top left corner."""

    x: float
    y: float

    def __str__(self) -> str:
        return f"pixel {int(self.x)}, {int(self.y)}"


class Mark(NamedTuple):
    colour: str
    spot: Spot


def open_picture(data: bytes) -> Image.Image | None:
    """The decoded picture, or None if the data is of another kind."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if max(image.size) <= MOST_PIXELS_PER_SIDE:
            return ImageOps.exif_transpose(image)
    except Image.UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise MazeError(f"the picture is too large; {_TOO_LARGE}") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise MazeError(f"the picture is damaged: {error}") from None
    raise MazeError(f"the picture is {image.width:,} × {image.height:,}; {_TOO_LARGE}")


def read_picture(image: Image.Image) -> Maze:
    light, colours = _light_and_colours(image)
    rows, columns = _inside_margin(light < 0.5, colours)
    left, top = columns.start, rows.start
    light, colours = light[rows, columns], colours[rows, columns]
    marks, hidden = _marks(colours, left, top)
    free, xs, ys = find_cells(light, hidden)
    check_size(len(xs) - 1, len(ys) - 1)
    start, *goals = _marked_ends(marks) if marks else _openings(free, xs + left, ys + top)
    with naming_ends(str(start), str(goals[0])):
        return _maze(free, xs, ys, [Spot(spot.x - left, spot.y - top) for spot in (start, *goals)])


def _light_and_colours(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's lightness, from 0 for wall to 1 for floor; and 1, 2 or 3 in a red, green or blue mark."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    colours = np.zeros(image.size[::-1], np.uint8)
    if Image.getmodebase(image.mode) != "L":
        image = image.convert("RGB")
        channels = [np.asarray(band, np.int16) for band in image.split()]
        for number, own in enumerate(channels):
            colours[own - np.maximum(channels[number - 1], channels[number - 2]) >= _VIVID] = number + 1
        if np.count_nonzero(colours) > colours.size / 10 and colours.size > 100:
            colours[colours == np.bincount(colours[colours > 0]).argmax()] = 0  # the walls' or the floor's colour
    light = np.array(image.convert("F"))
    plain = light[colours == 0]
    if plain.size == 0 or plain.min() == plain.max():
        raise MazeError("the picture has no walls: it needs dark walls on a light floor")
    light = (light - plain.min()) / (plain.max() - plain.min())
    light[colours > 0] = 1
    return light, colours


def _ring(cells: np.ndarray) -> np.ndarray:
    """The border, clockwise from the top left corner."""
    return np.concatenate([cells[0, :-1], cells[:-1, -1], cells[-1, :0:-1], cells[:0:-1, 0]])


def _inside_margin(dark: np.ndarray, colours: np.ndarray) -> tuple[slice, slice]:
    """The outer wall and what it encloses. A marked maze needs no outer wall, and then has no margin."""
    ys, xs = np.flatnonzero(dark.any(axis=1)), np.flatnonzero(dark.any(axis=0))
    inside = slice(ys[0], ys[-1] + 1), slice(xs[0], xs[-1] + 1)
    walled = dark[inside] | (colours[inside] > 0)
    if min(walled.shape) >= 3 and _ring(walled).mean() > 0.6 and not dark[inside].all():
        return inside
    if colours.any():
        return slice(0, dark.shape[0]), slice(0, dark.shape[1])
    raise MazeError("the picture needs a dark outer wall with two openings, or a green start and a red goal")


def _marks(colours: np.ndarray, left: int, top: int) -> tuple[list[Mark], np.ndarray]:
    """The marks, and the pixels that they hide: a rectangle is a piece of floor, but a dot may lie over a wall."""
    marks, hidden = [], np.zeros(colours.shape, bool)
    for number, colour in enumerate(_COLOURS, 1):
        if (coloured := colours == number).any():
            from scipy import ndimage  # slow to import

            labels, count = ndimage.label(coloured, np.ones((3, 3)))
            if count > MOST_CELLS_PER_SIDE:
                raise MazeError(f"the picture has {count:,} {colour} marks; the limit is {MOST_CELLS_PER_SIDE}")
            for label, box in enumerate(ndimage.find_objects(labels), 1):
                blob = labels[box] == label
                hidden[box] |= blob & ~blob.all()
                x, y = (box[1].start + box[1].stop) / 2, (box[0].start + box[0].stop) / 2
                marks.append(Mark(colour, Spot(left + x, top + y)))
    return marks, hidden


def _marked_ends(marks: list[Mark]) -> list[Spot]:
    """Green is the start. Without green it is red, as in our own frames."""
    first_of = {mark.colour: mark.spot for mark in reversed(marks)}
    if len(first_of) != 2:
        found = " and ".join(f"{colour} ({spot})" for colour, spot in first_of.items())
        raise MazeError(f"the picture has marks in {found}; it needs a green start and a red or blue goal")
    colour = "green" if "green" in first_of else "red"
    starts = [mark.spot for mark in marks if mark.colour == colour]
    if len(starts) > 1:
        raise MazeError(f"the picture has {len(starts)} {colour} starts, as at {starts[0]} and {starts[1]}")
    return starts + [mark.spot for mark in marks if mark.colour != colour]


def _openings(free: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> list[Spot]:
    """The middles of the two gaps in the border. The start is the one at the top, or else at the left."""
    ring, rows, columns = (_ring(each) for each in (free, *np.mgrid[: len(free), : free.shape[1]]))
    order = np.roll(np.arange(len(ring)), -int(ring.argmin()))  # from a wall, so that no gap is cut in two
    found = []
    for _, first, after in zip(*runs(ring[order][None]), strict=True):
        row, column = rows[order[first:after]], columns[order[first:after]]
        if np.ptp(row) and np.ptp(column):  # round a corner
            row, column = row[[len(row) // 2]], column[[len(row) // 2]]
        spot = Spot((xs[column.min()] + xs[column.max() + 1]) / 2, (ys[row.min()] + ys[row.max() + 1]) / 2)
        found.append((row.max() > 0, column.max() > 0, spot.y, spot))
    spots = [each[-1] for each in sorted(found)]
    if len(spots) != 2:
        places = f" ({'; '.join(map(str, spots[:4]))})" if spots else ""
        raise MazeError(
            f"the border needs two openings and has {len(spots)}{places}; or mark the start green and the goal red"
        )
    return spots


def _maze(free: np.ndarray, xs: np.ndarray, ys: np.ndarray, ends: list[Spot]) -> Maze:
    if squares := square_cells(xs, ys):
        columns, rows = squares
        cells = [(int(np.interp(spot.y, ys, rows)), int(np.interp(spot.x, xs, columns))) for spot in ends]
        return block_maze(free.repeat(np.diff(rows), axis=0).repeat(np.diff(columns), axis=1), cells[0], cells[1:])
    side = max(xs[-1], ys[-1])
    points = [(spot.x / side, (ys[-1] - spot.y) / side) for spot in ends]
    return Maze(points[0], points[1:], rectangles(free, xs / side, (ys[-1] - ys) / side))
