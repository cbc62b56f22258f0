import copy
import json
import os
import sys
import zipfile
from pathlib import Path
from unittest.mock import MagicMock

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize, VecVideoRecorder

import dqnlab
from dqnlab.agent.building import untrained


def cartpole(env=None, kind=dqnlab.DQN, **options):
    return kind("MlpPolicy", env or gym.make("CartPole-v1"), **{"seed": 0, "device": "cpu"} | options)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).clone()


class Record(BaseCallback):
    def __init__(self):
        super().__init__()
        self.events, self.epsilons = [], []

    def _on_rollout_end(self):
        self.events.append("end")

    def _on_step(self):
        self.events.append((self.num_timesteps, self.locals["new_obs"].shape, len(self.locals["infos"])))
        self.epsilons.append(self.model.exploration_rate)
        return True


@pytest.mark.parametrize("envs", [1, 3])
def test_callbacks_counters_and_logs_are_those_of_stock_sb3(envs):
    def story(kind):
        model, record = cartpole(make_vec_env("CartPole-v1", envs), kind), Record()
        model.learn(300, record, log_interval=None)
        return record.events, np.round(record.epsilons, 9).tolist(), model._n_updates, set(model.logger.name_to_value)

    assert issubclass(dqnlab.DQN, stable_baselines3.DQN)
    assert story(dqnlab.DQN) == story(stable_baselines3.DQN)


def test_eval_callback_and_tensorboard():
    evaluation = EvalCallback(Monitor(gym.make("CartPole-v1")), eval_freq=200, best_model_save_path="best", verbose=0)
    cartpole(tensorboard_log="logs").learn(400, evaluation)
    assert stable_baselines3.DQN.load("best/best_model").num_timesteps in (200, 400)
    assert list(Path("logs").rglob("events.*"))


def test_a_seed_fixes_the_run():
    first, again, other = (weights(cartpole(seed=seed).learn(600)) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("shape", [(4,), (1, 4), (30, 4), (500, 4)])
def test_predict_is_the_policys(shape):
    model, observations = cartpole().learn(300), np.random.default_rng(0).normal(size=shape)
    ours, theirs = (who.predict(observations, deterministic=True)[0] for who in (model, model.policy))
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"policy_kwargs": {"activation_fn": torch.nn.ELU}},
        {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}},
        {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.1}}},
    ],
)
def test_other_policies_learn_on_torch(options):
    model = cartpole(**options)
    before = weights(model)
    assert not torch.equal(before, weights(model.learn(200))) and model.engine.name == "torch"
    with pytest.raises(ValueError, match="compiled back end needs"):
        cartpole(backend="compiled", **options)


def test_options_that_cannot_be_served_are_refused():
    assert cartpole(VecNormalize(make_vec_env("CartPole-v1"))).learn(200).last_loss > 0
    with pytest.raises(ValueError, match="priority_exponent"):
        cartpole(VecNormalize(make_vec_env("CartPole-v1")), priority_exponent=0.5).learn(200)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error(cli):
    with pytest.raises(ValueError, match="CUDA"):
        cartpole(device="cuda")
    assert cli("train", "maze", "--device", "cuda").refused("CUDA") and not Path("runs").exists()


def test_epsilon_does_not_jump_when_learning_goes_on():
    model, record = cartpole(exploration_fraction=0.5).learn(200), Record()
    model.learn(2000, record, reset_num_timesteps=False)
    assert max(record.epsilons) == pytest.approx(0.05)


def test_each_environment_tosses_its_own_coin():
    actions = cartpole(make_vec_env("CartPole-v1", 200)).explorer.choose(0.5, 1)
    assert 70 < (actions < 0).sum() < 130


@pytest.mark.parametrize("load", [dqnlab.DQN.load, dqnlab.load])
def test_gamma_and_n_steps_at_load_reach_the_returns(load):
    cartpole(n_steps=3, gamma=0.9).learn(200).save("model")
    model = load("model.zip", gym.make("CartPole-v1"), gamma=0.5, n_steps=2).learn(300)
    assert model.replay._sample.batch.rewards.max() == 1.5


def test_copies_and_replaced_weights_go_on_learning():
    model = cartpole().learn(200)
    torch.nn.utils.vector_to_parameters(weights(model) * 0.5, model.policy.parameters())
    model.set_logger(stable_baselines3.common.logger.Logger(None, []))
    twin, before = copy.deepcopy(model), weights(model)
    twin.train(1, 32)
    assert torch.equal(weights(model), before)
    model.train(1, 32)
    assert 0 < (weights(model) - before).abs().max() < 0.01


def test_a_failed_save_keeps_the_old_zip(monkeypatch):
    model = cartpole()
    model.save("model")
    saved = Path("model.zip").read_bytes()
    monkeypatch.setattr(torch, "save", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left on device")))
    with pytest.raises(OSError, match="No space"):
        model.learn(200).save("model")
    assert Path("model.zip").read_bytes() == saved and os.listdir() == ["model.zip"]


def test_compiling_is_announced_cached_and_needs_no_writable_folder(python, tmp_path):
    def announced(folder):
        code = "import dqnlab_envs; dqnlab_envs.corridor_maze(0)"
        return "Compiling" in python(code, env=os.environ | {"XDG_CACHE_HOME": str(folder)}).stderr

    Path("file").touch()
    assert [announced(tmp_path), announced(tmp_path), announced(tmp_path / "file")] == [True, False, True]


def test_it_can_take_the_place_of_sb3s_class(monkeypatch):
    monkeypatch.setattr(stable_baselines3, "DQN", dqnlab.DQN)
    cartpole(kind=stable_baselines3.DQN).learn(120).save("model")
    assert stable_baselines3.DQN.load("model").num_timesteps == 120


def test_a_falling_rate_is_sb3s_when_learning_in_a_loop():
    def rates(kind):
        seen = []
        model = cartpole(kind=kind, learning_starts=0, learning_rate=lambda left: seen.append(left) or 1e-3 * left)
        for _ in range(3):
            model.learn(20, reset_num_timesteps=False)
        return sorted(set(seen))

    assert rates(dqnlab.DQN) == rates(stable_baselines3.DQN)


def test_a_target_interval_of_0_copies_at_each_step():
    model = cartpole(target_update_interval=0).learn(120)
    model.learning_starts = 1000
    online, target = weights(model.learn(1, reset_num_timesteps=False)).chunk(2)
    assert torch.equal(online, target)


class Choose(gym.Env):
    """Pays for the first action of its space."""

    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        return np.ones(1, np.float32), float(action == self.action_space.start), True, False, {}


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("space", [gym.spaces.Discrete(3, start=-1), gym.spaces.Discrete(2, start=4, dtype=np.int32)])
def test_actions_lie_in_their_space(space, backend):
    model = cartpole(Choose(space), backend=backend, priority_exponent=0.5, learning_rate=0.01).learn(200)
    model.save("model")
    observation, blank = np.ones(1, np.float32), untrained(Choose.observation_space, space)
    for trained in (model, dqnlab.DQN.load("model")):
        assert (
            trained.predict(observation, deterministic=True)[0] == trained.greedy_policy()(observation) == space.start
        )
    blank.exploration_rate = 0.5
    assert all(action in space for action in blank.predict(np.ones((50, 1)))[0])
    assert blank.greedy_policy()(observation) in space


def saved_data(model):
    model.save("model")
    return json.loads(zipfile.ZipFile("model.zip").read("data"))


def test_options_given_as_arrays_are_saved_as_json():
    mirror = {"signs": -np.ones(4), "actions": np.array([1, 0])}
    data = saved_data(cartpole(mirror=mirror, random_weights=np.array([1, 2]), advantage=np.float32(0.5)).learn(120))
    assert data["mirror"] == {"signs": [-1] * 4, "actions": [1, 0]}
    assert (data["random_weights"], data["advantage"]) == ([1, 2], 0.5)


@pytest.mark.parametrize("normalized", [False, True])
def test_a_zip_says_whether_its_observations_were_normalized(normalized):
    model = cartpole(VecNormalize(make_vec_env("CartPole-v1"), norm_obs=normalized)).learn(8)
    assert saved_data(model)["normalized_observations"] is normalized
    assert saved_data(dqnlab.DQN.load("model"))["normalized_observations"] is normalized


def test_an_earlier_state_layout_goes_on_the_same():
    model = cartpole(n_steps=3, buffer_size=100).learn(60).learn(60)
    state = copy.deepcopy(model.state_dict())
    replay, explorer = state["replay"], state.pop("explorer")
    assert replay["timeouts"][59] == 1
    replay["timeouts"][59] = replay["dones"][59] = 0
    replay |= {"breaks": np.arange(100) == 60, "broken_off": False}
    state["streams"] = [explorer["rng"], explorer["holds"], replay.pop("rng")]
    other = cartpole(n_steps=3, buffer_size=100, seed=1)
    other.load_state_dict(state)
    np.testing.assert_equal(other.state_dict(), model.state_dict())


def test_a_lander_from_its_id_makes_exhaust_only_while_it_is_watched():
    model = dqnlab.DQN("MlpPolicy", "LunarLander-v3", seed=0, buffer_size=100).learn(20)
    plain = dqnlab.DQN("MlpPolicy", gym.make("LunarLander-v3"), seed=0, buffer_size=100).learn(20)
    env, lander = model.get_env(), model.get_env().envs[0].unwrapped
    assert np.array_equal(model._last_obs, plain._last_obs) and not lander.particles
    assert env.render_mode == "rgb_array" and env.render().shape == (400, 600, 3)
    env.step(np.array([2]))
    assert lander.particles
    env.reset()
    env.step(np.array([2]))
    assert not lander.particles


def test_a_lander_from_its_id_can_be_recorded(monkeypatch):
    clips = MagicMock()
    for module in ("moviepy", "moviepy.video.io.ImageSequenceClip"):
        monkeypatch.setitem(sys.modules, module, clips)
    model = dqnlab.DQN("MlpPolicy", "LunarLander-v3", seed=0, buffer_size=100)
    model.set_env(VecVideoRecorder(model.get_env(), "videos", lambda step: step == 0, video_length=5))
    frames = []
    clips.ImageSequenceClip.side_effect = lambda given, fps: frames.extend(given) or clips
    model.learn(10)
    assert len({frame.tobytes() for frame in frames}) == 6 and frames[0].shape == (400, 600, 3)
