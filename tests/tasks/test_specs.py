import gymnasium as gym
import numpy as np
from gymnasium import spaces

import dqnlab
from dqnlab_envs import ContinuousMaze, DiscreteActions
from support import QUICK, QUICK_FLAGS, Match


class Offset(Match):
    """Its actions are -1, 0 and 1."""

    def __init__(self, dtype="int64", name="", day=""):
        super().__init__()
        self.action_space, self.notes = spaces.Discrete(3, start=-1, dtype=dtype), (name, day)

    def step(self, action):
        assert action in (-1, 0, 1)
        return super().step(action + 1)


gym.register("Offset-v0", Offset, max_episode_steps=10, reward_threshold=np.float32(9.5))
gym.register("OwnMaze-v0", lambda: DiscreteActions(ContinuousMaze(4)))


def test_unusual_actions_thresholds_and_arguments_train(cli):
    arguments = "--env-kwargs", "dtype=int32", "name=x", "day=2024-01-01"
    assert cli("train", "Offset-v0", *arguments, "--steps", 5000, "--out", "a", *QUICK_FLAGS).out.startswith("Solved")
    assert dqnlab.load("a").predict(np.arange(3), deterministic=True)[0].tolist() == [-1, 0, 1]
    env = dqnlab.make_env("a")
    assert env.unwrapped.notes == ("x", "2024-01-01") and env.action_space.start == -1


def test_the_maze_under_another_id_is_solved_only_by_arriving():
    result = dqnlab.train("OwnMaze-v0", steps=300, **QUICK | {"pictures": True})
    assert not result.solved and "does not reach the goal" in str(result) and (result.folder / "values.png").exists()
