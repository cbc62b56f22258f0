import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import dqnlab
from dqnlab.agent.masks import read_mask

BACKENDS = ["compiled", "torch"]
TABLE = {"tabular": True, "policy_kwargs": {"net_arch": []}}


class Ring(gym.Env):
    """In state s, only actions s and s + 1 of four are legal. It writes each mask over the last."""

    action_space = spaces.Discrete(4, start=2)

    def __init__(self, source="info"):
        self.source, self.mask, self.observation_space = source, np.zeros(4, np.int8), spaces.Discrete(4)
        if source == "observation":
            self.observation_space = spaces.Dict(state=spaces.Discrete(4), action_mask=spaces.MultiBinary(4))
        if source == "method":
            self.action_masks = lambda: self.mask.tolist()

    def _show(self):
        state = int(self.np_random.integers(4))
        self.mask[:] = legal_in(state)
        observation = {"state": state, "action_mask": self.mask} if self.source == "observation" else state
        return observation, {"action_mask": self.mask} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show()

    def step(self, action):
        assert self.mask[action - 2]
        observation, info = self._show()
        return observation, -1.0, False, self.np_random.random() < 0.2, info


def legal_in(states):
    return (np.arange(4) - np.asarray(states)[..., None]) % 4 < 2


def ring(source="info", env=None, **options):
    policy = "MultiInputPolicy" if source == "observation" else "MlpPolicy"
    defaults = {"seed": 0, "device": "cpu", "buffer_size": 600, "mask_actions": True, "exploration_final_eps": 0.3}
    return dqnlab.DQN(policy, env or Ring(source), **defaults | options)


@pytest.mark.parametrize("source", ["info", "method", "observation"])
def test_no_illegal_action_is_taken_and_each_state_keeps_its_own_mask(source):
    env = VecMonitor(DummyVecEnv([lambda: Ring(source)] * 3))
    model = ring(source, env, backend="torch", hold_random=5, random_weights=[1, 0, 0, 3], n_steps=2).learn(200)
    sample = model.learn(100).replay.sample(500, 2, 0.9, 0)
    for states, illegal in zip(sample.observations, (sample.batch.illegal, sample.batch.next_illegal), strict=True):
        assert np.array_equal(~illegal, legal_in((states["state"] if source == "observation" else states)[:, 0]))
    single = Ring(source)
    assert np.array_equal(read_mask(single, *single.reset(seed=0)), single.mask)


def test_random_legal_actions_keep_their_odds():
    buffer = ring(random_weights=[1, 3, 0, 0], learning_starts=10**6, buffer_size=2000).learn(2000).replay_buffer
    means = [buffer.actions[buffer.observations == state].mean() for state in range(4)]
    assert means == pytest.approx([0.75, 1, 2.5, 0], abs=0.07)


@pytest.mark.parametrize("backend", BACKENDS)
def test_illegal_actions_lend_no_value_to_the_target(backend):
    model = ring(backend=backend, gamma=0.5, learning_rate=1, target_update_interval=4, **TABLE).learn(300)
    values = model.q_net(torch.arange(4)).detach().numpy()
    assert values == pytest.approx(np.where(legal_in(range(4)), -2, 0), abs=1e-3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_predict_obeys_masks(backend):
    model, states = ring(backend=backend, mask_actions=False, **TABLE), np.arange(4).repeat(25)
    model.q_net.q_net[0].bias.data[:] = torch.arange(4.0)
    assert model.predict(states, deterministic=True, action_masks=legal_in(states))[0][::25].tolist() == [3, 4, 5, 5]
    assert set(model.predict(states, deterministic=True, action_masks=[1, 0, 0, 0])[0]) == {2}
    assert (
        model.predict(0, deterministic=True, action_masks=legal_in(0))[0] == model.greedy_policy()(0, legal_in(0)) == 3
    )
    model.exploration_rate = 1
    assert set(model.predict(states, action_masks=[0, 1, 1, 0])[0]) == {3, 4}
    for mask, cause in (([1, 1], "4 entries"), ([0] * 4, "no action")):
        with pytest.raises(ValueError, match=cause):
            model.predict(0, action_masks=mask)


def test_a_mask_in_the_observation_needs_no_argument():
    model = ring("observation", backend="torch")
    for action, mask in enumerate(np.eye(4, dtype=np.int8), 2):
        assert model.greedy_policy()({"state": 0, "action_mask": mask}) == action


def test_masks_are_off_by_default_and_refused_where_there_are_none():
    with pytest.raises(AssertionError):
        dqnlab.DQN("MlpPolicy", Ring(), backend="torch").learn(100)
    with pytest.raises(ValueError, match="mask_actions needs"):
        ring("nowhere").learn(1)


def test_masks_are_part_of_the_state():
    model, other = ring(**TABLE).learn(200), ring(seed=1, **TABLE).learn(8)
    other.load_state_dict(model.state_dict())
    assert np.array_equal(other.replay_buffer.illegal_actions, model.replay_buffer.illegal_actions)
    assert np.array_equal(~other._illegal, legal_in(other._last_obs))


def test_the_penalty_makes_the_unmasked_choice_legal_and_leaves_legal_values_alone():
    model = ring(gamma=0.5, learning_rate=1, target_update_interval=4, illegal_penalty=0.5, **TABLE).learn(300)
    values = model.q_net(torch.arange(4)).detach().numpy()
    assert values == pytest.approx(np.where(legal_in(range(4)), -2, -2.2), abs=1e-3)


def test_a_mirrored_sample_has_a_mirrored_mask():
    env = gym.wrappers.TransformObservation(Ring(), lambda state: np.float32([state]), spaces.Box(-3, 3, (1,)))
    model = ring(env=env, backend="torch", mirror={"signs": [-1], "actions": [1, 2, 3, 0]}).learn(40)
    batch = model.replay.sample(50, 1, 0.9, 0).batch
    assert np.array_equal(~batch.next_illegal, legal_in(abs(batch.next_observations[:50, 0]) + (np.arange(50) >= 25)))
