"""The CUDA path. With no GPU, test_cuda_stand_in.py runs this file on a stand-in device."""

from contextlib import contextmanager
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecNormalize

import dqnlab
from agreement import ALL_LAYERS, Noise
from dqnlab.backends.graphs import GraphBackend

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Synchronization debug mode")]

VECTOR, IMAGE = spaces.Box(-1, 1, (5,)), spaces.Box(0, 255, (2, 36, 36), np.uint8)
TABLE = {"tabular": True, "mask_actions": True, "illegal_penalty": 1, "policy_kwargs": {"net_arch": []}}
NETWORKS = {
    "plain": (VECTOR, {"double_q": True, "n_steps": 3, "advantage": 0.1}),
    "layers": (spaces.MultiDiscrete([3, 4]), ALL_LAYERS),
    "table": (spaces.Discrete(9), TABLE),
    "priorities": (VECTOR, {"priority_exponent": 0.5}),
    "Dict": (spaces.Dict(a=VECTOR, b=spaces.Discrete(3)), {"policy": "MultiInputPolicy"}),
    "grid": (spaces.Box(0, 1, (6, 6, 3), bool), {"filters": 4}),
    "frames": (IMAGE, {"policy": "CnnPolicy", "replay_buffer_class": dqnlab.FrameBuffer, "n_steps": 2}),
}


@pytest.fixture(autouse=True)
def _convolutions_in_full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@contextmanager
def no_wait():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def filled(env, device="cuda", **options):
    """Adam's large eps keeps rounding from deciding the steps of weights with next to no gradient."""
    defaults = {"policy": "MlpPolicy", "learning_starts": 10**6, "buffer_size": 99, "seed": 0}
    defaults |= {"learning_rate": 1e-3, "backend": "torch" if device == "cpu" else "auto"}
    options["policy_kwargs"] = {"optimizer_kwargs": {"eps": 1e-3}} | options.get("policy_kwargs", {})
    env = Noise(deepcopy(env)) if isinstance(env, spaces.Space) else env
    return dqnlab.DQN(env=env, device=device, **defaults | options).learn(40)


def assert_same_weights(one, other):
    weights = ([p.detach().cpu() for p in model.policy.parameters()] for model in (one, other))
    torch.testing.assert_close(*weights, atol=2e-5, rtol=1e-3)


def train_alike(*models, updates=6, batch=8):
    for model in models:
        for number in range(updates):
            model.lr_schedule = lambda _, number=number: 1e-3 * (1 + number)
            model.train(1, batch)
            model.replay.read_errors()
            model.engine.blend_target(0.5)
    assert_same_weights(*models)
    assert models[0].last_loss == pytest.approx(models[1].last_loss, rel=1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_gpu_learns_and_acts_as_a_cpu_does_and_never_waits_in_an_update(name):
    space, options = NETWORKS[name]
    model, on_cpu = (filled(space, device, **options) for device in ("cuda", "cpu"))
    assert next(model.q_net.parameters()).is_cuda and isinstance(model.engine, GraphBackend) == (name != "table")
    train_alike(model, on_cpu)
    for source, device in ((model, "cpu"), (on_cpu, "cuda")):
        resumed = filled(space, device, **options)
        resumed.load_state_dict(source.state_dict())
        train_alike(source, resumed, updates=1)
    for each in (model, on_cpu):
        each.exploration_schedule, each.learning_starts, each.gradient_steps = (lambda _: 0.0), 0, 0
        each.learn(8, reset_num_timesteps=False)
    assert np.array_equal(model.replay_buffer.actions, on_cpu.replay_buffer.actions)
    with no_wait():
        model.train(2, 8)
        model.engine.blend_target(0.5)
    model.save("model")
    assert_same_weights(model, dqnlab.DQN.load("model", device="cpu"))
    with no_wait(), pytest.raises(RuntimeError, match="synchroniz"):
        _ = model.last_loss


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_sb3s_other_buffers_make_no_wait(backend):
    her = {"replay_buffer_class": stable_baselines3.HerReplayBuffer, "policy": "MultiInputPolicy"}
    for env, options in ((VecNormalize(make_vec_env("CartPole-v1")), {}), (BitFlippingEnv(3), her)):
        model = filled(env, backend=backend, **options)
        model.train(6, 8)
        with no_wait():
            model.train(2, 8)
        assert isinstance(model.engine, GraphBackend) == (backend == "auto") and model.last_loss > 0


def _reset_adam(model):
    model.policy.optimizer.state.clear()


def _freeze(model):
    model.q_net.q_net[0].requires_grad_(False)


def _hook(model):
    calls = iter(range(1, 99))
    model.q_net.register_forward_hook(lambda module, given, output: output * next(calls))


def _clip(model):
    model.max_grad_norm = 0.01


@pytest.mark.parametrize("change", [_reset_adam, _freeze, _hook, _clip])
def test_a_graph_follows_a_users_changes(change):
    models = filled(VECTOR), filled(VECTOR, "cpu")
    kept = models[0].q_net(torch.ones(1, 5, device="cuda"))
    train_alike(*models)
    for model in models:
        change(model)
    train_alike(*models)
    train_alike(*models, batch=5)
    assert kept.requires_grad


def test_frames_that_do_not_all_fit_on_the_gpu_still_reach_their_batches(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 0))
    models = [filled(IMAGE, device, replay_buffer_class=dqnlab.FrameBuffer) for device in ("cuda", "cpu")]
    for size in [1, 2, 3] * 10:
        ours, theirs = (model.replay.sample(size, 1, 0.9, 0).observations for model in models)
        assert np.array_equal(torch.stack(ours).cpu().numpy(), theirs)


def test_auto_takes_the_gpu_for_what_the_kernels_cannot_do(capsys):
    for device, activation in (("cpu", torch.nn.ReLU), ("cuda", torch.nn.ELU)):
        torch.backends.cudnn.deterministic = False
        model = dqnlab.DQN("MlpPolicy", "CartPole-v1", seed=0, verbose=1, policy_kwargs={"activation_fn": activation})
        assert [line for line in capsys.readouterr().out.splitlines() if "device" in line] == [f"Using {device} device"]
        assert model.policy.device.type == device and torch.backends.cudnn.deterministic == (device == "cuda")


def _pictures():
    return gym.wrappers.TimeLimit(Noise(spaces.Box(0, 255, (36, 36, 3), np.uint8)), 10)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("maze", {"maze": 1}),
        ("lander", {"env_kwargs": {"max_episode_steps": 20}}),
        ("CartPole-v1", {}),
        (_pictures, {"batch_size": 4}),
        (_pictures, {"batch_size": 4, "nature_cnn": True}),
    ],
)
def test_a_run_goes_on_from_one_device_to_the_other_and_exports_a_zip_for_a_cpu(env, settings):
    quick = {"quiet": True, "pictures": False, "eval_episodes": 10, "early_stop": False, "buffer_size": 500}
    quick |= {"learning_starts": 32, "train_freq": 8, "gradient_steps": 1, "envs": 4}
    run = dqnlab.train(env, out="run", steps=100, device="cuda", **quick | settings)
    assert run.device == "cuda"
    for steps, device in ((150, "cpu"), (200, "cuda")):
        run = dqnlab.resume("run", steps=steps, device=device, quiet=True)
        assert run.device == device and steps - 8 < run.env_steps <= steps
    stock = stable_baselines3.DQN.load("run/model.zip", device="cpu")
    assert all(parameter.isfinite().all() for parameter in stock.policy.parameters())
    assert dqnlab.evaluate("run", 10).mean == run.evaluation.mean
