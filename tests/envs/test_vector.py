import gymnasium as gym
import numpy as np
import pytest

from dqnlab_envs import Maze
from dqnlab_envs.vector import VectorMaze

IDS = "dqnlab_envs:ContinuousMaze-v0", "dqnlab_envs:DiscreteMaze-v0"
SMALL = Maze((0.5, 0.5), [(0.56, 0.5), (0.46, 0.54)], [[0.45, 0.45, 0.6, 0.55]])
OTHER = Maze((0.21, 0.2), (0.25, 0.2), [[0.15, 0.15, 0.3, 0.25]])
RESETS = [{}, {"start": (0.52, 0.48)}, {"goal": (0.5, 0.46)}, {"maze": OTHER}, {}, {"maze": SMALL}]


def pair(name, **options):
    return [gym.make_vec(name, 5, mode, maze=SMALL, **options) for mode in ("vector_entry_point", "sync")]


@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize("observation", ["position", "sensors", "tiles"])
@pytest.mark.parametrize(
    "limits", [{"step_limit": 9}, {"max_episode_steps": 3}, {"max_episode_steps": 7, "step_limit": 4}]
)
def test_native_vector_maze_equals_separate_ones(name, observation, limits):
    native, separate = pair(name, observation=observation, **limits)
    assert isinstance(native, VectorMaze) and native.observation_space == separate.observation_space
    np.testing.assert_equal(native.reset(seed=0), separate.reset(seed=0))
    native.action_space.seed(0)
    endings, rng = np.zeros(2), np.random.default_rng(0)
    for options in RESETS:
        for _ in range(30):
            actions = native.action_space.sample()
            np.testing.assert_equal(ours := native.step(actions), separate.step(actions))
            endings += ours[2].sum(), ours[3].sum()
        options = options | {"reset_mask": rng.permutation([True, True, False, False, False])}
        np.testing.assert_equal(native.reset(options=dict(options)), separate.reset(options=dict(options)))
    assert endings.all()


def test_a_time_limit_does_not_lengthen_an_episode():
    for envs in pair(IDS[1], max_episode_steps=500):
        envs.reset()
        assert [envs.step(np.full(5, 3))[3].all() for _ in range(200)] == [False] * 199 + [True]


@pytest.mark.parametrize("mode", ["rgb_array", "rgb_array_list"])
def test_rendered_copies(mode):
    results = []
    for envs in pair(IDS[1], render_mode=mode, max_episode_steps=1, directions=8):
        envs.reset(seed=0)
        results.append((envs.step(np.arange(3, 8)), envs.render()))
    np.testing.assert_equal(*results)
