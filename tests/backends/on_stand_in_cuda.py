"""The CUDA path on the stand-in device. test_cuda.py runs this in a process of its own."""

import contextlib
import io

import gymnasium as gym
import stable_baselines3
import torch
from cuda_stand_in import counts
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecNormalize

import dqnlab

HER = {"replay_buffer_class": stable_baselines3.HerReplayBuffer, "policy": "MultiInputPolicy"}
CASES = {
    "plain": (lambda: gym.make("CartPole-v1"), {"double_q": True, "n_steps": 3, "advantage": 0.1}),
    "layers": (
        lambda: gym.make("Taxi-v4"),
        {"layer_norm": True, "dueling": True, "quantiles": 3, "mask_actions": True},
    ),
    "table": (
        lambda: gym.make("Taxi-v4"),
        {"tabular": True, "mask_actions": True, "illegal_penalty": 1, "policy_kwargs": {"net_arch": []}},
    ),
    "priorities": (lambda: gym.make("CartPole-v1"), {"priority_exponent": 0.5}),
    "VecNormalize": (lambda: VecNormalize(make_vec_env("CartPole-v1")), {}),
    "HER": (lambda: BitFlippingEnv(3), HER),
}


def made(env, device, **options):
    defaults = {"policy": "MlpPolicy", "learning_starts": 12, "buffer_size": 99, "seed": 0, "backend": "torch"}
    return dqnlab.DQN(env=env, device=device, target_update_interval=8, **defaults | options)


def assert_same_weights(one, other):
    torch.testing.assert_close(*([p.detach().cpu() for p in model.policy.parameters()] for model in (one, other)))


def check(name, make_env, options):
    model, on_cpu = (made(make_env(), device, **options).learn(20) for device in ("cuda", "cpu"))
    assert next(model.q_net.parameters()).is_cuda
    if name != "HER":  # whose goals come from a generator that no seed reaches
        assert_same_weights(model, on_cpu)
    counts.clear()
    model.train(2, 32)
    model.engine.blend_target(0.5)
    assert counts["upload"] and not counts["strided upload"], (name, counts)
    assert counts["sync"] == 0, (name, counts)
    if name in ("VecNormalize", "HER"):
        return
    model.save("model")
    assert_same_weights(model, dqnlab.DQN.load("model", device="cpu"))
    for source, device in ((model, "cpu"), (on_cpu, "cuda")):
        resumed = made(make_env(), device, **options).learn(0)
        resumed.load_state_dict(source.state_dict())
        for each in (source, resumed):
            each.train(1, 32)
        assert_same_weights(source, resumed)


for name, (make_env, options) in CASES.items():
    check(name, make_env, options)

for device, activation in (("cpu", torch.nn.ReLU), ("cuda", torch.nn.ELU)):
    torch.backends.cudnn.deterministic = False
    with contextlib.redirect_stdout(io.StringIO()) as said:
        model = made("CartPole-v1", "auto", verbose=1, policy_kwargs={"activation_fn": activation})
    assert [line for line in said.getvalue().splitlines() if "device" in line] == [f"Using {device} device"]
    assert model.policy.device.type == device and torch.backends.cudnn.deterministic == (device == "cuda")
print("checked", len(CASES))
