import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageColor

from dqnlab_envs import ContinuousMaze, Maze, corridor_maze, perfect_maze
from dqnlab_envs.drawing import AGENT, FLOOR, GOAL, free_raster

HALL = Maze((0.2, 0.5), (0.8, 0.5), [[0.1, 0.45, 0.9, 0.55]])


def frame(maze, **options):
    env = gym.make("dqnlab_envs:DiscreteMaze-v0", maze=maze, render_mode="rgb_array", **options)
    env.reset()
    return env.render()


def where(picture, colour):
    return (picture == ImageColor.getrgb(colour)).all(axis=2)


def test_frames_show_the_agent_the_goal_and_rays_and_little_margin():
    picture = frame(HALL)
    height, width, _ = picture.shape
    assert where(picture, FLOOR).mean() > 0.65 and width > 5 * height and width % 2 == height % 2 == 0
    assert where(picture, AGENT)[height // 2, round(width * 0.139)]
    assert where(picture, GOAL)[height // 2, round(width * 0.861)]
    assert (frame(HALL, observation="sensors") != picture).any()
    assert (frame(HALL, observation="sensors", draw_rays=False) == picture).all()


def test_frames_of_new_mazes_keep_one_size():
    env = ContinuousMaze(new_mazes="test", render_mode="rgb_array")
    assert len({(env.reset(seed=seed), env.render().shape)[1] for seed in range(4)}) == 1


def test_rectangles_that_touch_leave_no_sliver_and_a_thin_wall_shows():
    edges = np.linspace(0, 1, 98)
    strips = [[left, 0, left + 1 / 97, 0.4985] for left in edges[:-1]]
    maze = Maze((0.1, 0.1), (0.9, 0.1), [*strips, [0, 0.5015, 1, 1]])
    picture = frame(maze)
    assert where(picture, FLOOR)[300, 12:-12].all()
    assert (picture[200:280, 12:-12, 0].min(axis=0) < 160).all()


@pytest.mark.parametrize("maze", [corridor_maze(1), perfect_maze(9, 0)])
def test_the_raster_tells_which_pixels_are_free(maze):
    raster, (left, bottom, right, top) = free_raster(maze, 101), maze.bounds
    rows, columns = np.indices(raster.shape)[..., None] + 0.5
    x, y = left + (right - left) * columns / raster.shape[1], top - (top - bottom) * rows / raster.shape[0]
    boxes = maze.free.T
    assert max(raster.shape) == 101
    assert (raster == ((boxes[0] <= x) & (x <= boxes[2]) & (boxes[1] <= y) & (y <= boxes[3])).any(axis=2)).all()
