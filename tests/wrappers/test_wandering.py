import gymnasium as gym
from gymnasium import spaces

from dqnlab.wrappers.wandering import Wander


class Scripted(gym.Env):
    observation_space, action_space = spaces.Discrete(9), spaces.Discrete(2)

    def reset(self):
        self.places = iter([4, 4, 5, 6])
        return 5, {}

    def step(self, action):
        return next(self.places), 0, False, False, {}


def test_wandering_starts_at_a_repeat_and_avoids_what_it_has_seen():
    (env := Wander(Scripted(), 2)).reset()
    assert [(env.step(action), env.choice())[1] for action in (0, 0, 1, 1)] == [None, 1, 1, None]
