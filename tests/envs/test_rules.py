import copy
import math
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from dqnlab_envs import ContinuousMaze, Maze, MazeError, corridor_maze, perfect_maze

IDS = "dqnlab_envs:ContinuousMaze-v0", "dqnlab_envs:DiscreteMaze-v0"
ROOM = Maze((0.1, 0.5), (0.9, 0.5), [[0.09, 0.2, 0.95, 0.8]])
OPTIONS = [
    {},
    {"observation": "fourier"},
    {"observation": "sensors", "new_mazes": "train", "random_start": True},
    {"observation": "tiles"},
    {"observation": "trail", "reward": "exploring", "new_mazes": "train", "maze_kind": "mixed"},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("name", IDS)
def test_checkers_pass_without_warnings(name, options, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")  # of any wrapper
        env = gym.make(name, **options)
        check_env(env if "Discrete" in name else env.unwrapped)
        sb3_check_env(gym.make(name, **options))


def test_works_without_torch(python):
    python(
        f"import sys, gymnasium as g; e = g.make('{IDS[1]}'); e.reset(); e.step(0); assert 'torch' not in sys.modules"
    )


@pytest.mark.parametrize("name", IDS)
def test_copies_go_the_same_way(name):
    env = gym.make(name, **OPTIONS[2])
    env.reset(seed=1)
    action = env.action_space.sample()
    twins = pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
    expected = env.step(action)[0]
    assert all(np.array_equal(twin.step(action)[0], expected) for twin in twins)


def test_eight_directions_are_one_stride_each():
    env = gym.make(IDS[1], maze=ROOM, directions=8)
    for action, degrees in enumerate([0, 90, 180, 270, 45, 135, 225, 315]):
        env.reset(options={"start": (0.5, 0.5)})
        angle = math.radians(degrees)
        assert env.step(action)[0] == pytest.approx([0.5 + 0.02 * math.cos(angle), 0.5 + 0.02 * math.sin(angle)])


@pytest.mark.parametrize(("reward", "cost"), [("shaped", 0.4), ("course", 0)])
def test_shaped_rewards(reward, cost):
    env = gym.make(IDS[1], maze=ROOM, reward=reward)
    env.reset()
    assert env.step(2)[1] == pytest.approx(0.2 * (2**0.5 - 0.8) ** 2 - 0.005 - cost)
    assert env.step(0)[1] == pytest.approx(0.2 * (2**0.5 - 0.78) ** 2 - cost)


@pytest.mark.parametrize(("reward", "ends"), [("shaped", True), ("sparse", True), ("course", False)])
def test_arriving_on_the_last_step(reward, ends):
    env = gym.make(IDS[1], maze=ROOM, reward=reward, step_limit=39)
    env.reset()
    steps = [env.step(0) for _ in range(39)]
    assert [step[4]["is_success"] for step in steps] == [False] * 38 + [True]
    assert steps[-1][2:4] == (ends, not ends)
    assert reward != "sparse" or [step[1] for step in steps] == [0] * 38 + [1]


@given(st.integers(0, 10**6), st.booleans())
def test_no_move_crosses_a_wall(seed, grid):
    maze, rng = perfect_maze(61, seed) if grid else corridor_maze(seed), np.random.default_rng(seed)
    env = ContinuousMaze(maze, random_start=True)
    env.reset(seed=seed)
    moved = 0
    for _ in range(60):
        before = env.position
        env.step(rng.uniform(-1, 1, 2))
        line = np.linspace(before, env.position, 40)[:, None]
        assert ((line >= maze.free[:, :2] - 1e-8) & (line <= maze.free[:, 2:] + 1e-8)).all(2).any(1).all()
        assert math.dist(before, env.position) <= maze.stride + 1e-9
        moved += before != env.position
    assert moved


def test_no_squeezing_between_corners():
    boxes = [[0.3, 0.3, 0.5, 0.5], [0.5, 0.5, 0.7, 0.7]]
    env = ContinuousMaze(Maze((0.495, 0.495), (0.35, 0.35), boxes))
    env.step((1, 1))
    assert env.position == (0.495, 0.495)


@pytest.mark.parametrize(("name", "action"), [(0, (np.nan, 0)), (0, (1, 2, 3)), (1, 4), (1, -1), (1, np.nan)])
def test_bad_actions_are_refused(name, action):
    env = gym.make(IDS[name], disable_env_checker=True)
    env.reset()
    with pytest.raises(MazeError, match="an action is"):
        env.step(action)


def test_sensors_give_the_goal_the_last_moves_and_the_walls():
    env = gym.make(IDS[1], maze=ROOM, observation="sensors", rays=4)
    env.reset()
    assert env.step(1)[0] == pytest.approx([0.8, -0.02, 0, 1, 0, *[0] * 6, 0.5, 0.28, 0.01, 0.32], abs=1e-6)
    assert env.step(2)[0][2:11].tolist() == [-1, 0, 1, 0, 1, 0, 0, 0, 0]


def test_training_and_test_mazes_are_apart():
    def mazes(seeds):
        env = ContinuousMaze(new_mazes=seeds)
        return {(env.reset(seed=seed), env.maze)[1] for seed in range(50)}

    assert len(mazes("train") | mazes("validation") | mazes("test")) == 150


def test_a_goal_is_not_reached_through_a_wall():
    rooms = [[0.1, 0.1, 0.499, 0.9], [0.501, 0.1, 0.9, 0.9], [0.1, 0.8, 0.9, 0.9]]
    env = ContinuousMaze(Maze((0.47, 0.2), (0.51, 0.2), rooms))
    assert not env.step((1, 0))[2] and env.position == (0.49, 0.2)
    assert env.shortest_path_length() == 30 + 2 + 29


def test_any_goal_ends_the_episode_and_the_nearest_shapes_the_reward():
    env = ContinuousMaze(Maze((0.5, 0.5), [(0.9, 0.5), (0.44, 0.5)], ROOM.free), observation="sensors")
    observation, reward, terminated, *_ = env.step((-1, 0))
    assert (observation[0], reward) == pytest.approx((-0.04, 0.2 * (2**0.5 - 0.04) ** 2 - 0.4)) and not terminated
    assert env.step((-1, 0))[2] and len(env.goals) == env.shortest_path_length() == 2
    env.reset(options={"goal": (0.6, 0.5)})
    assert not any(env.step((-1, 0))[2] for _ in range(5))
    assert (env.goals, env.shortest_path_length()) == (((0.6, 0.5),), 4)


@pytest.mark.parametrize("maze", [3, "perfect:15:0", "perfect:71:0", Maze((0, 1), (1, 0), [[0, 0, 1, 1]])])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_each_point_of_a_lattice_has_its_own_tile(maze, shift):
    env = ContinuousMaze(maze, observation="tiles")
    stride, state = env.maze.stride, env.state.copy()
    xs, ys = (np.arange((start + shift * stride) % stride, 1 + 1e-9, stride).round(12) for start in env.start)
    tiles = set()
    for state[0] in xs:
        for state[1] in ys:
            tiles.add(env.observation_at(state))
    assert len(tiles) == len(xs) * len(ys) and 0 <= min(tiles) <= max(tiles) < env.observation_space.n
    assert env.step((1, 0))[0] == env.observation_at(env.state)


def test_tiles_refuse_a_maze_with_another_stride():
    with pytest.raises(MazeError, match="another stride"):
        ContinuousMaze(observation="tiles").reset(options={"maze": "perfect:151:0"})


@pytest.mark.parametrize("observation", ["sensors", "trail"])
def test_the_symmetry_describes_the_maze_turned_upside_down(observation):
    maze = corridor_maze(5)
    left, bottom, right, top = maze.free.T
    turned = Maze(*((x, 1 - y) for x, y in (maze.start, maze.goal)), np.stack([left, 1 - top, right, 1 - bottom], 1))
    env, image = (gym.make(IDS[1], maze=each, observation=observation, directions=8) for each in (maze, turned))
    symmetry = env.unwrapped.symmetry(8)
    env.reset(), image.reset()
    for action in np.random.default_rng(0).integers(8, size=100):
        expected = env.step(action)[0][symmetry["features"]] * symmetry["signs"]
        assert image.step(symmetry["actions"][action])[0] == pytest.approx(expected, abs=1e-5)
    assert ContinuousMaze().symmetry(4) is None


def test_a_fingerprint_repeats_when_the_agent_is_back():
    env = ContinuousMaze(ROOM)
    prints = [env.fingerprint(), *((env.step((push, 0)), env.fingerprint())[1] for push in (1, -1))]
    assert prints[0] == prints[2] != prints[1]
