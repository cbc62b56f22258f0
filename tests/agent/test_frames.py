"""The buffer that stores each frame once, against SB3's."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

import dqnlab
from dqnlab.wrappers.pictures import with_pictures


class Static(gym.Env):
    """Random pictures, in episodes of random lengths."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(9, 8, 1)):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def _picture(self):
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._picture(), {}

    def step(self, action):
        return self._picture(), self.np_random.normal(), *(self.np_random.random(2) < 0.05), {}


def learned(steps=300, **options):
    env = VecFrameStack(make_vec_env(Static, 2), 4)
    defaults = {"filters": 4, "buffer_size": 200, "seed": 0, "n_steps": 3, "priority_exponent": 0.5, "device": "cpu"}
    return dqnlab.DQN("MlpPolicy", env, **defaults | options).learn(steps)


def distinct_planes(buffer):
    return len({id(plane) for rows in (buffer.observations, buffer.next_observations) for plane in rows.flat})


def test_it_holds_what_sb3s_buffer_does_with_a_frame_for_each_step():
    ours, stock = learned(replay_buffer_class=dqnlab.FrameBuffer), learned()
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict(), atol=0, rtol=0)
    assert 200 < distinct_planes(ours.replay_buffer) < 200 + 2 * ours.replay_buffer.dones.sum() + 10
    batches = []
    for model in (ours, learned(n_steps=1)):
        np.random.seed(0)
        batches.append(model.replay_buffer.sample(50))
    torch.testing.assert_close(batches[0].next_observations, batches[1].next_observations)
    torch.testing.assert_close(batches[0].observations, batches[1].observations)


@pytest.mark.parametrize("steps", [0, 30, 300])
def test_its_state_comes_back_whole_and_as_small(steps, monkeypatch):
    monkeypatch.setattr("dqnlab.common.packing._CHUNK_BYTES", 1000)
    saved, loaded = (learned(count, replay_buffer_class=dqnlab.FrameBuffer) for count in (steps, 0))
    loaded.load_state_dict(saved.state_dict())
    for name in ("observations", "next_observations"):
        assert getattr(loaded.replay_buffer, name).tolist() == getattr(saved.replay_buffer, name).tolist()
    assert distinct_planes(loaded.replay_buffer) <= distinct_planes(saved.replay_buffer)


@pytest.mark.parametrize("shape", [(9, 8, 1), (20, 20, 3), (1, 9, 8)])
def test_a_run_stacks_frames_as_sb3_does(shape):
    stock = dqnlab.DQN._wrap_env(VecFrameStack(make_vec_env(lambda: Static(shape), seed=3), 3))
    ours = with_pictures(Static(shape), 3)
    assert ours.observation_space == stock.observation_space
    assert np.array_equal(ours.reset(seed=3)[0], stock.reset()[0])
    for _ in range(40):
        observation, _, *ends, _ = ours.step(0)
        assert np.array_equal(ours.reset()[0] if any(ends) else observation, stock.step([0])[0][0])
