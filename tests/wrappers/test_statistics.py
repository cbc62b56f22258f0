import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
from gymnasium import spaces

import dqnlab
from dqnlab.storage.zips import archive
from support import QUICK, Match


class FarMatch(Match):
    """The number to name lies far from 0, where only normalising shows it."""

    def __init__(self):
        self.as_dict, self.observation_space = False, spaces.Box(-np.inf, np.inf, (1,))

    def _show(self):
        return np.float32([1000 + super()._show()])


def normalized():
    return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(FarMatch()))


gym.register("Normalized-v0", normalized, max_episode_steps=10, reward_threshold=9.9)


def test_an_agent_is_scored_with_its_statistics_and_on_the_tasks_own_rewards():
    result = dqnlab.train("Normalized-v0", steps=6000, envs=2, gamma=0.5, **QUICK)
    assert result.solved and dqnlab.evaluate(result.model_path, 5, seed=1).returns == [10] * 5
    env = dqnlab.make_env(result.folder)
    first = env.reset(seed=0)[0]
    assert abs(first[0]) < 2 and (env.step(0), env.reset(seed=0))[1][0] == first


def test_statistics_go_on_with_a_resumed_run():
    for out, steps in (("whole", 1300), ("parts", 1100)):
        dqnlab.train("Normalized-v0", steps=steps, out=out, **QUICK)
    dqnlab.resume("parts", steps=1300, quiet=True)
    whole, parts = (archive.Archive(out).ours["statistics"][0] for out in ("whole", "parts"))
    assert parts["count"] == pytest.approx(whole["count"], abs=2) and parts["mean"] == pytest.approx([1001], abs=0.2)


def test_a_zip_without_them_is_refused(cli):
    stable_baselines3.DQN("MlpPolicy", gym.make("Normalized-v0"), device="cpu").save("stock")
    assert cli("eval", "stock.zip", "--env", "Normalized-v0").refused("running statistics")
