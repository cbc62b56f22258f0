import copy
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

import dqnlab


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
