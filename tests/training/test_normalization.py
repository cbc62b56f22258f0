import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces

import dqnlab
from dqnlab.tasks.resolving import resolve
from dqnlab.training.experience import InputStatistics, RewardStatistics
from dqnlab.training.pacing import average_steps, pace
from dqnlab.training.trainer import Trainer
from support import QUICK, final_tensors, trained

SHORT = {"learning_starts": 200, "eval_every": 10**6, "exploration_steps": 500}


class Threshold(gym.Env):
    """Pays for saying whether a count is above 4. It also shows a constant, and a flag that is off at first."""

    action_space = spaces.Discrete(2)

    def __init__(self, scale=1.0, shift=0.0, pay=1.0, quiet_for=0, kind="float32"):
        self.scale, self.shift, self.pay, self.quiet_for, self.kind = scale, shift, pay, quiet_for, kind
        self.dtype, self.steps = np.int32 if kind in ("dict", "int32") else np.float32, 0
        box = spaces.Box(-(2**30), 2**30, (3,), self.dtype)
        self.observation_space = spaces.Dict(a=spaces.Discrete(2), b=box) if kind == "dict" else box

    def show(self, count, flag=0):
        numbers = ((np.array([count, 7, flag]) + self.shift) * self.scale).astype(self.dtype)
        return {"a": count % 2, "b": numbers} if self.kind == "dict" else numbers

    def _draw(self):
        self.count, flag = self.np_random.integers(10), self.np_random.integers(2)
        return self.show(self.count, flag * (self.steps > self.quiet_for))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def step(self, action):
        self.steps += 1
        reward = self.pay * (action == (self.count > 4)) * (self.steps > self.quiet_for)
        return self._draw(), float(reward), True, False, {}


gym.register("Threshold-v0", Threshold)


def values(model, env):
    rows = [env.show(count, flag) for count in range(10) for flag in range(2)]
    return np.concatenate([model.q_net(model.policy.obs_to_tensor(row)[0]).numpy(force=True) for row in rows])


def test_other_units_change_no_step():
    """Powers of two are exact in floating point, so even the bits must agree."""
    plain, other = (
        trained(env="Threshold-v0", env_kwargs=units | {"quiet_for": 450}, steps=1000, **SHORT)
        for units in ({}, {"scale": 2.0**-7, "pay": 2.0**10})
    )
    assert all(map(torch.equal, plain.learner.q_net.parameters(), other.learner.q_net.parameters()))
    expected, found = (values(one.export(one.snapshot()), one.task.env.unwrapped) for one in (plain, other))
    assert np.array_equal(found, expected * 2**10) and found.any()


@pytest.mark.parametrize(
    "units",
    [
        {"scale": 0.01, "shift": 5000, "pay": 0.001},
        {"scale": 1000, "shift": -300, "pay": 1000, "kind": "int32"},
        {"scale": 50, "shift": 20, "kind": "dict"},
    ],
    ids=str,
)
def test_plain_sb3_reads_the_zip_in_the_tasks_own_units(units):
    dqnlab.train("Threshold-v0", env_kwargs=units, steps=2500, out="run", **SHORT, **QUICK)
    found = values(stable_baselines3.DQN.load("run/model.zip", device="cpu"), Threshold(**units))
    assert found.argmax(axis=1).tolist() == [0] * 10 + [1] * 10
    assert found.max(axis=1) == pytest.approx(units.get("pay", 1), rel=0.2)


def test_a_change_of_units_keeps_the_networks_answers():
    trainer = trained(env="CartPole-v1", steps=400, **SHORT)
    learner, units = trainer.learner, trainer.learner.normalizer.units
    learner.replay_buffer.next_observations[300:400] *= 1.5
    learner.replay_buffer.rewards[300:400] *= 10
    before, gain, reward_gain = learner.weights(), units.gain.copy(), units.reward_gain
    learner.follow_schedules(400)
    assert (units.gain < gain).any() and units.reward_gain < reward_gain / 2
    assert learner.weights() == pytest.approx(before, rel=1e-4, abs=1e-5)


def test_init_keeps_the_zips_answers_while_the_units_are_learned():
    units = {"scale": 300, "shift": 9, "pay": 40}
    dqnlab.train("Threshold-v0", env_kwargs=units, steps=600, out="run", **SHORT, **QUICK)
    trainer = trained(env="Threshold-v0", env_kwargs=units | {"quiet_for": 250}, init="run/model.zip", steps=600)
    assert trainer.learner.normalizer.units.gain[0] < 0.01
    found, expected = (
        values(one, Threshold(**units)) for one in (trainer.export(trainer.snapshot()), dqnlab.load("run"))
    )
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("more", [{}, {"envs": 3, "buffer_size": 90, "dueling": True}], ids=str)
def test_a_resumed_run_learns_the_same_units(more):
    settings = {"env": "CartPole-v1", "early_stop": False} | more | SHORT | QUICK
    dqnlab.train(out="whole", steps=900, **settings)
    dqnlab.train(out="parts", steps=342, **settings)
    dqnlab.resume("parts", steps=600, quiet=True)
    dqnlab.resume("parts", steps=900, quiet=True)
    assert final_tensors("parts") == final_tensors("whole")


def test_torch_learns_what_the_compiled_back_end_does():
    def learned(backend, seed):
        trainer = Trainer(resolve({"env": "CartPole-v1", "steps": 220, "seed": seed} | SHORT))
        trainer.learner.backend, trainer.learner._backend = backend, None
        trainer.run()
        assert trainer.learner.engine.name == backend
        return trainer.learner.weights()

    # A rounding may tip a ReLU or a near tie between actions, and Adam then magnifies the difference.
    assert np.median([abs(learned("compiled", seed) - learned("torch", seed)).max() for seed in range(3)]) < 1e-4


def test_input_statistics_are_those_of_all_the_rows():
    rows, seen = np.random.default_rng(0).normal(1e4, [0.01, 5], (300, 2)).cumsum(axis=0), InputStatistics(2)
    for part in np.split(rows, [7, 100]):
        seen.add(part)
    assert np.allclose([seen.mean, seen.variance, seen.low], [rows.mean(0), rows.var(0), rows.min(0)])


def test_the_pace_goes_by_the_rewards_seen():
    settings, seen = resolve({"env": "CartPole-v1", "gamma": 0.99, "n_steps": 5}), RewardStatistics(1)
    assert pace(settings, 1000, seen) == pytest.approx((0.2, 1 - 1 / 15, 3, 1, 64, 0), abs=1e-3)
    assert pace(resolve({"env": "CartPole-v1", "normalize": False}), 1000, seen).least_epsilon == 1
    assert pace(settings, 200_000, seen)[1:] == (0.99, 3, settings.hold_random, 128, 0)
    seen.rewarded, seen.events, seen.episodes = 1500, 40, 40
    assert pace(settings, 1500, seen) == pytest.approx((1 / 9, 0.99, 3, 2, 64, 0), abs=1e-3)
    seen.rewarded = seen.events = 10**6
    for seen.episodes, n_steps in ((50_000, 1), (5000, 2), (1000, 5)):
        assert pace(settings, 10**6, seen)[2:4] == (n_steps, 1)
    assert pace(resolve({"env": "CartPole-v1", "gamma": 0.5}), 0, RewardStatistics(1)).gamma == 0.5


@pytest.mark.parametrize(
    ("lengths", "given", "epsilon", "batch"),
    [
        ((10, 30), {}, 0.15, 64),
        ((90, 110), {}, 0.1, 64),
        ((10, 30), {"exploration_final_eps": 0.5, "exploration_initial_eps": 0.8}, 0.8, 64),
        ((10, 30), {"exploration_final_eps": 0, "batch_size": 1}, 0, 1),
        ((20, 20), {}, 0, 128),  # a steady task
        ((10, 30), {"filters": 4}, 0, 128),
    ],
)
def test_short_episodes_explore_more_and_early_batches_are_halved(lengths, given, epsilon, batch):
    seen = RewardStatistics(1)
    for length in lengths:
        dones = (np.arange(length) == length - 1)[:, None]
        seen.add(np.arange(length)[:, None], dones, 0 * dones)
    seen.rewarded = seen.events = 10**9
    paced = pace(resolve({"env": "CartPole-v1"} | given), 10_000, seen)
    assert (paced.least_epsilon, paced.batch_size) == pytest.approx((epsilon, batch), abs=1e-6)


@pytest.mark.parametrize(("given", "late"), [({}, 12_000), ({"paced": False}, 2000), ({"average_steps": 0}, 0)])
def test_a_long_paced_run_averages_over_more_steps(given, late):
    settings = resolve({"env": "CartPole-v1"} | given)
    assert [average_steps(settings, steps) for steps in (10_000, 300_000)] == [settings.average_steps, late]


def test_reward_statistics_count_each_copy_apart():
    seen = trained(env="Counter-v0", envs=2, gamma=0.5, paced=False, steps=102, **SHORT).learner._rewards
    assert (seen.rewarded, seen.events, seen.episodes) == (100, 100, 24)
    assert seen.largest_return == 4 + 3 / 2 + 2 / 4 + 1 / 8


def seen_in(rewards, ends):
    seen, dones = RewardStatistics(1), np.isin(np.arange(len(rewards)), ends)[:, None].astype(np.float32)
    seen.add(np.array(rewards, np.float32)[:, None], dones, 0 * dones)
    return seen


@pytest.mark.parametrize(
    ("rewards", "length", "decay"), [([1, 2], 100, 0.1), ([1, 2], 10, 0), ([-1], 500, 0), ([0] * 7 + [1], 500, 0)]
)
def test_weights_decay_only_where_long_episodes_pay_varying_rewards_at_most_steps(rewards, length, decay):
    seen = seen_in(np.resize(rewards, 2000), np.arange(length - 1, 2000, length))
    assert pace(resolve({"env": "CartPole-v1"}), 2000, seen).weight_decay == decay


def test_only_episodes_of_one_length_get_a_baseline():
    """Elsewhere it would change what an episode's end is worth."""
    steady = seen_in([4, 6] * 6, [3, 7, 11])
    assert steady.is_steady and steady.baseline() == 5
    assert not seen_in([4, 6] * 6, [3, 7, 10]).is_steady and not seen_in([-1] * 12, [3, 7, 11]).is_steady


@pytest.mark.parametrize(("ends", "ahead"), [([], 2), ([0, 1, 2], 1), ([2], (1.75 + 1.5 + 1) / 3)])
def test_the_rewards_still_to_come_end_with_the_episode(ends, ahead):
    assert seen_in([1, 2, 3], ends).steps_ahead(0.5) == pytest.approx(ahead)


def test_early_updates_fall_to_the_usual_rate():
    learner = Trainer(resolve({"env": "CartPole-v1", "early_updates": 4, "target_update_interval": 40})).learner
    for steps, expected in ((0, (4, 10)), (100_000, (3, 13)), (10**6, (1, 40))):
        learner.follow_schedules(steps)
        assert (learner.gradient_steps, learner.target_update_interval) == expected
