import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import dqnlab
from dqnlab.training.experience import RewardStatistics
from dqnlab.training.shaping.returns import ending_bonus
from support import QUICK, final_tensors, trained

SHORT = {"learning_starts": 200, "eval_every": 10**6, "exploration_steps": 500}
FORWARD, WAIT, BACK = range(3)


class Ladder(gym.Env):
    """Only the top pays, and one action in three falls to the bottom. To wait does nothing, unless there is a lift."""

    action_space = spaces.Discrete(3)

    def __init__(self, rungs=20, lift=0.0, scale=1.0, kind="box"):
        self.rungs, self.lift, self.scale, self.kind = rungs, lift, scale, kind
        box, index = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(rungs + 1)
        noise = spaces.Box(0, 1, (12,))
        self.observation_space = {"box": box, "index": index, "dict": spaces.Dict(a=index, b=box), "noise": noise}[kind]

    def show(self):
        if self.kind == "noise":
            return self.np_random.random(12, np.float32)
        height = np.array([self.rung * self.scale], np.float32)
        return {"box": height, "index": self.rung, "dict": {"a": self.rung, "b": height}}[self.kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return self.show(), {}

    def step(self, action):
        action = 2 - action if self.rung in (2, 3, 7, 10, 11, 12, 16, 18) else action  # so that no one action climbs it
        self.rung = 0 if action == BACK else self.rung + int(action == FORWARD or self.np_random.random() < self.lift)
        return self.show(), float(self.rung == self.rungs), self.rung == self.rungs, False, {}


gym.register("Ladder-v0", Ladder, max_episode_steps=100)


def shaped(learner, size=2000):
    """A batch of single steps, as the network is to learn it."""
    sample = learner.replay.sample(size, 1, 0.9, 0)
    learner.engine.update(sample, (False, False, 0.0, 0.0, 10.0, 0.0))
    return sample.batch


def test_a_reward_that_random_actions_never_reach_is_learned():
    """At random, an episode reaches the top once in about 30,000."""
    run = dqnlab.train("Ladder-v0", env_kwargs={"kind": "index"}, steps=30_000, target=0.9, out="run", **QUICK)
    assert run.evaluation.mean == 1


@pytest.mark.parametrize("kind", ["box", "index", "dict"])
@pytest.mark.parametrize("envs", [1, 2])
def test_the_bonus_falls_with_the_root_of_the_visits(kind, envs):
    learner = trained(env="Ladder-v0", env_kwargs={"kind": kind}, envs=envs, steps=500, learning_starts=500).learner
    learner.follow_schedules(500)
    stored = learner.replay_buffer.next_observations
    rungs = (stored["a"] if kind == "dict" else stored).ravel()[:500].astype(int)
    batch = shaped(learner)
    moved = batch.discounts > 0
    expected = 1 / np.sqrt(np.bincount(rungs)[rungs[batch.slots]])
    each = batch.rewards[moved] / expected[moved]
    assert each == pytest.approx(each[0]) and 0.2 < each[0] < 0.4 and len(set(expected[moved])) > 3


def test_the_bonus_is_the_same_in_any_units():
    plain, other = (trained(env="Ladder-v0", env_kwargs={"scale": one}, steps=900, **SHORT) for one in (1, 2.0**-9))
    assert all(map(torch.equal, plain.learner.q_net.parameters(), other.learner.q_net.parameters()))


def test_observations_that_are_all_new_earn_no_bonus():
    """It would pay for lasting, and so cancel a cost on each step."""
    learner = trained(env="Ladder-v0", env_kwargs={"kind": "noise", "rungs": 200}, steps=900, **SHORT).learner
    assert shaped(learner).rewards.max() < 0.002  # the top is farther than an episode is long


def test_the_bonus_ends_once_rewards_have_come():
    learner = trained(env="Ladder-v0", env_kwargs={"rungs": 1}, steps=2500, **SHORT).learner
    batch = shaped(learner)
    assert set(batch.rewards.round(5)) == {0, 3}


@pytest.mark.parametrize(("lift", "sticking"), [(0, {WAIT, BACK}), (0.1, {BACK})])
def test_only_steps_that_would_do_nothing_for_ever_are_worth_nothing(lift, sticking):
    learner = trained(env="Ladder-v0", env_kwargs={"lift": lift}, steps=1500, learning_starts=1500).learner
    learner.follow_schedules(1500)
    batch, buffer = shaped(learner), learner.replay_buffer
    is_still = (buffer.observations == buffer.next_observations).ravel()[batch.slots]
    stuck = is_still & np.isin(batch.actions, list(sticking))
    assert np.array_equal(batch.discounts == 0, stuck) and not batch.rewards[stuck].any()
    assert set(batch.actions[stuck]) == sticking


def test_a_step_is_not_judged_by_the_one_that_it_overwrote():
    learner = trained(env="Ladder-v0", steps=1550, learning_starts=1550, buffer_size=300).learner
    batch, buffer = shaped(learner), learner.replay_buffer
    stuck = batch.slots[batch.discounts == 0]
    assert len(stuck) and np.array_equal(buffer.observations[stuck], buffer.next_observations[stuck])


@pytest.mark.parametrize("more", [{}, {"envs": 2, "buffer_size": 360}, {"buffer_size": 100}], ids=str)
def test_a_resumed_run_searches_as_a_whole_one_does(more):
    settings = {"env": "Ladder-v0", "early_stop": False} | more | SHORT | QUICK
    dqnlab.train(out="whole", steps=1300, **settings)
    dqnlab.train(out="parts", steps=742, **settings)
    dqnlab.resume("parts", steps=1300, quiet=True)
    assert final_tensors("parts") == final_tensors("whole")


def test_an_agent_that_idles_after_a_penalty_gets_a_bonus_for_endings_for_a_while():
    def bonuses(usual, penalty):
        seen, last = RewardStatistics(1), np.arange(1000)[:, None] == 999
        seen.add(np.array([[penalty]]), last[-1:], last[:1])
        for _ in range(60):
            seen.add(np.full(last.shape, usual), last, last)
            yield ending_bonus(seen)

    idling = list(bonuses(-0.1, -100.0))
    assert idling[0] < 50 and 100 < max(idling) < 150 and not any(idling[50:])
    assert not any(bonuses(1.0, -100.0)) and not any(bonuses(-1.0, -1.0)) and not any(bonuses(0.0, -100.0))


def test_the_bonus_for_endings_reaches_only_the_returns_that_terminate():
    learner = trained(env="Counter-v0", steps=1100, eval_episodes=10).learner
    plain = learner.replay_buffer.rewards.ravel()
    learner._shaping._ending_bonus, units = 4.0, learner.normalizer.units
    batch = shaped(learner, 500)
    ends = batch.discounts == 0
    expected = (plain[batch.slots] - units.baseline) * units.reward_gain + 4 * ends
    assert ends.any() and batch.rewards == pytest.approx(expected, abs=1e-5)
