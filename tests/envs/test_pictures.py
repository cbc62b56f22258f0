from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from dqnlab_envs import MazeError, load_maze, shortest_path_length
from dqnlab_envs.drawing import free_raster
from dqnlab_envs.grid import parse_grid

ROWS = [
    "###S#########",
    "#...#.......#",
    "#.###.#####.#",
    "#.#...#...#.#",
    "#.#.#####.#.#",
    "#...#.....#.#",
    "###.#.#.###.#",
    "#.....#.....#",
    "#########G###",
]
CELLS = np.array([list(row) for row in ROWS])
MAZE = parse_grid("\n".join(ROWS))
PLAIN = Image.fromarray(CELLS != "#")


def loaded(image, name="maze.png", **options):
    image.save(name, **options)
    return load_maze(name)


def scaled(image, factor, resample=Image.Resampling.NEAREST):
    return image.convert("RGB").resize((round(image.width * factor), round(image.height * factor)), resample)


def marked(start, goal):
    image = PLAIN.convert("RGB")
    image.putpixel((3, 0), start)
    image.putpixel((9, 8), goal)
    return image


def transparent(image):
    ink = Image.new("RGBA", image.size)
    ink.putalpha(ImageOps.invert(image.convert("L")))
    return ink


SAVED = {
    **{mode: PLAIN.convert(mode) for mode in ("1", "L", "P", "LA", "RGB", "RGBA")},
    **{f"times {factor}": scaled(PLAIN, factor) for factor in (2, 2.5, 7, 10.3, 40)},
    **{resample.name: scaled(PLAIN, 9, resample) for resample in Image.Resampling},
    "16 bits": Image.fromarray(np.where(CELLS == "#", 9000, 60_000).astype(np.uint16)),
    "transparent floor": transparent(PLAIN),
    "margin": ImageOps.expand(scaled(PLAIN, 4), (3, 10, 25, 7), "white"),
    "navy on cream": ImageOps.colorize(PLAIN.convert("L"), "navy", "cornsilk"),
    "grey on grey": ImageOps.colorize(PLAIN.convert("L"), "#999", "#eee"),
    "green and red": marked((0, 200, 0), (255, 0, 0)),
    "red and blue": scaled(marked((224, 32, 32), (32, 80, 224)), 5).quantize(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_picture_is_the_maze_that_its_text_would_be(name):
    assert loaded(SAVED[name]) == MAZE


@pytest.mark.parametrize("suffix", ["jpg", "gif", "bmp", "tiff", "webp"])
def test_other_formats(suffix):
    assert loaded(scaled(PLAIN, 10), f"maze.{suffix}") == MAZE


def test_openings_at_the_sides_lead_from_left_to_right():
    assert loaded(PLAIN.transpose(Image.Transpose.TRANSPOSE)) == parse_grid("\n".join(map("".join, CELLS.T)))


def test_a_dot_that_overlaps_walls_makes_no_hole():
    image = scaled(PLAIN, 10)
    pen = ImageDraw.Draw(image)
    pen.circle((75, 35), 8, "green")
    pen.circle((15, 75), 3, "red")
    rows = [list(row.replace("S", ".").replace("G", ".")) for row in ROWS]
    rows[3][7], rows[7][1] = "SG"
    assert loaded(image) == parse_grid("\n".join(map("".join, rows)))


@pytest.mark.parametrize(("wall", "passage"), [(1, 9), (2, 14), (1, 70), (3, 100)])
def test_walls_thinner_than_cells(wall, passage):
    heights, widths = (np.resize([wall, passage], count) for count in CELLS.shape)
    pixels = (CELLS != "#").repeat(heights, axis=0).repeat(widths, axis=1)
    maze = loaded(Image.fromarray(pixels))
    assert (free_raster(maze, pixels.shape[1], (0, 0, 1, len(pixels) / pixels.shape[1])) == pixels).all()
    assert maze.start[1] > 0.6 and maze.goal[1] < 0.03 and maze.stride == 0.02 and shortest_path_length(maze) > 60


def changed(*places):
    return Image.fromarray((CELLS != "#") ^ np.isin(np.arange(CELLS.size), places).reshape(CELLS.shape))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (changed(3), r"two openings and has 1 .pixel 9, 8"),
        (changed(7), "has 3"),
        (changed(13 + 3), r"no way through from the start .pixel 3, 0. to the goal .pixel 9, 8"),
        (ImageOps.invert(PLAIN.convert("L")), "dark outer wall"),
        (Image.new("L", (9, 9), 255), "no walls"),
        (marked((0, 255, 0), (255, 255, 255)), r"marks in green .pixel 3, 0"),
        (Image.new("1", (5001, 3)), "limit is 5,000 pixels"),
        (ImageOps.expand(Image.fromarray(np.random.default_rng(0).random((300, 300)) < 0.5), 1), "limit is 301"),
    ],
    ids=range(8),
)
def test_bad_pictures_are_refused_with_the_cause(image, cause):
    with pytest.raises(MazeError, match=cause):
        loaded(image)


def test_a_picture_cut_short_is_refused():
    scaled(PLAIN, 20).save("maze.png")
    Path("maze.png").write_bytes(Path("maze.png").read_bytes()[:300])
    with pytest.raises(MazeError, match="damaged"):
        load_maze("maze.png")


def test_real_pictures(shared):
    for path in (shared / "mazes/pictures").iterdir():
        maze, image = load_maze(path), Image.open(path)
        assert (free_raster(maze, image.width, (0, 0, 1, 1)) == np.array(image.convert("1"))).all()
        assert maze.start[1] > 0.9 and maze.goal[1] < 0.1 and loaded(scaled(image, 6)) == maze
