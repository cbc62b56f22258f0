import math

import gymnasium as gym
import numpy as np
import pytest

from dqnlab_envs import ContinuousMaze, Maze, corridor_maze, shortest_path_length, varied_maze
from dqnlab_envs.varied import KINDS

RIGHT, UP, LEFT = (1, 0), (0, 1), (-1, 0)
HALL = [0.09, 0.49, 0.91, 0.51]


def walked(maze, pushes):
    env = ContinuousMaze(maze, observation="trail", reward="exploring", rays=4)
    env.reset()
    return env, [env.step(push) for push in pushes]


def test_new_ground_costs_least_and_treading_on_the_spot_most():
    _, steps = walked(Maze((0.5, 0.5), (0.9, 0.5), [HALL]), [RIGHT, LEFT, LEFT, UP, UP])
    again = [0.12 * math.log(1 + age) - 1.3 - 0.25 * math.log(visits) for age, visits in ((2, 2), (1, 2), (1, 3))]
    assert [step[1] for step in steps] == pytest.approx([0, again[0], -0.3, *again[1:]])


def test_the_trail_shows_behind_the_agent_and_not_ahead():
    env, steps = walked(Maze((0.1, 0.5), (0.9, 0.5), [HALL]), [RIGHT] * 15)
    axes, rays = steps[-1][0][15:31].reshape(4, 4), steps[-1][0][31:].reshape(4, 3)
    behind = [0, 0, 0, 0.1 * math.log(2)]
    assert axes == pytest.approx(np.array([[0, -1 / 3, 1, 1], [1, 0, 0, 0], behind, [1, 0, 0, 0]]))
    assert rays[::2, 1:] == pytest.approx(np.array([[1, 1], 0.1 * np.log([3, 11])]))
    assert env.fingerprint() is None and env.step_limit == 5000
    assert np.array_equal(env.reset()[0], walked(env.maze, [])[0].reset()[0])


def test_what_lies_behind_a_wall_changes_nothing_that_the_agent_remembers_or_sees():
    beyond = [0.09, 0.512, 0.91, 0.6]
    (one, steps), (other, others) = (
        walked(Maze((0.1, 0.5), (0.9, 0.5), free), [RIGHT] * 9 + [UP, LEFT]) for free in ([HALL], [HALL, beyond])
    )
    np.testing.assert_equal((one.state, steps), (other.state, others))


@pytest.mark.parametrize("kind", KINDS)
def test_generated_mazes_are_seeded_passable_and_observed_within_bounds(kind):
    env = gym.make("dqnlab_envs:DiscreteMaze-v0", observation="trail", new_mazes="test", maze_kind=kind)
    env.action_space.seed(0)
    mazes = set()
    for seed in range(25):
        env.reset(seed=seed)
        mazes.add(maze := env.unwrapped.maze)
        assert maze == varied_maze(kind, seed) and maze.stride == 0.02 and shortest_path_length(maze) > 1
        assert all(env.step(env.action_space.sample())[0] in env.observation_space for _ in range(20))
    assert len(mazes) == 25


def test_new_mazes_are_corridors_unless_a_kind_is_named():
    env = ContinuousMaze(new_mazes="validation")
    env.reset(seed=4)
    assert env.maze == corridor_maze(10**6 + 4)


def test_copies_of_a_vector_maze_keep_trails_of_their_own():
    maze = Maze((0.5, 0.5), (0.9, 0.5), [HALL])
    envs = gym.make_vec("dqnlab_envs:DiscreteMaze-v0", 2, maze=maze, observation="trail", rays=4)
    envs.reset()
    np.testing.assert_equal(envs.step([0, 2])[0], [walked(maze, [push])[1][0][0] for push in (RIGHT, LEFT)])
