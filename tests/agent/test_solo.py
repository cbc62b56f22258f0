"""One environment with no callback takes a quicker loop, which must change nothing."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium.wrappers import DtypeObservation, RecordEpisodeStatistics, TransformAction
from stable_baselines3.common.logger import KVWriter, Logger

import dqnlab
from dqnlab.agent.solo import can_go_solo


class OneArray(gym.ObservationWrapper):
    """It writes each observation over the last."""

    kept = np.zeros(4, np.float32)

    def observation(self, observation):
        self.kept[:] = observation
        return self.kept


class Dumps(KVWriter, list):
    def write(self, values, *_):
        self.append({key: value for key, value in values.items() if key not in ("time/fps", "time/time_elapsed")})


def cartpole():
    return gym.make("CartPole-v1", max_episode_steps=15)


CASES = {
    "plain": (cartpole, {}),
    "float64": (lambda: DtypeObservation(cartpole(), np.float64), {"n_steps": 3, "hold_random": 5}),
    "reused array": (lambda: OneArray(cartpole()), {"priority_exponent": 0.5, "gradient_steps": -1}),
    "actions from 5": (lambda: TransformAction(cartpole(), lambda a: a - 5, gym.spaces.Discrete(2, start=5)), {}),
    "statistics": (lambda: RecordEpisodeStatistics(cartpole()), {"backend": "torch", "train_freq": 7}),
    "one-hot": (lambda: gym.make("FrozenLake-v1"), {"train_freq": 1, "target_update_interval": 9}),
    "table": (lambda: gym.make("FrozenLake-v1"), {"tabular": True, "policy_kwargs": {"net_arch": []}}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_callback_that_does_nothing_changes_nothing(name):
    make, options = CASES[name]

    def story(callback):
        model = dqnlab.DQN("MlpPolicy", make(), seed=0, device="cpu", buffer_size=150, learning_starts=20, **options)
        assert can_go_solo(model)
        model.set_logger(Logger(None, [dumps := Dumps()]))
        model.learn(101, callback).learn(99, callback, reset_num_timesteps=False)
        stored = [getattr(model.replay_buffer, name) for name in ("observations", "next_observations", "actions")]
        stored += [model.replay_buffer.rewards, model.replay_buffer.dones, model.replay_buffer.timeouts]
        counters = model.num_timesteps, model._n_updates, model._episode_num, model.exploration_rate
        weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy()
        episodes = [info["r"] for info in model.ep_info_buffer]
        return stored, model._last_obs, counters, weights, episodes, dumps, dict(model.logger.name_to_value)

    np.testing.assert_equal(story(None), story(lambda *_: True))


def test_a_learn_further_up_the_classes_is_still_called():
    class Counting(stable_baselines3.DQN):
        calls = 0

        def learn(self, *arguments):
            self.calls += 1
            return super().learn(*arguments)

    class Both(dqnlab.DQN, Counting):
        pass

    assert Both("MlpPolicy", cartpole(), device="cpu").learn(10).calls == 1


def test_a_run_that_normalizes_is_the_same_with_a_callback():
    settings = {"steps": 1500, "early_stop": False, "eval_episodes": 10, "quiet": True, "pictures": False}
    runs = [
        dqnlab.train("CartPole-v1", out=out, callback=callback, **settings)
        for out, callback in (("alone", None), ("watched", lambda *_: True))
    ]
    torch.testing.assert_close(*(dqnlab.load(run.folder).q_net.state_dict() for run in runs), rtol=0, atol=0)
