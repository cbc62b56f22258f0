"""Networks that SB3 lacks, in zips that it loads."""

import json

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch

import dqnlab
from dqnlab.agent.building import untrained
from dqnlab.agent.networks import InputScaling, NetworkSpec, get_weights

OBSERVATIONS = torch.linspace(-2, 2, 40).view(10, 4).sin()
LAYERS = [
    {"layer_norm": True},
    {"dueling": True},
    {"quantiles": 5},
    {"layer_norm": True, "dueling": True, "quantiles": 3},
]


def trained(**options):
    return dqnlab.DQN("MlpPolicy", gym.make("CartPole-v1"), device="cpu", backend="torch", **options).learn(120)


@pytest.mark.parametrize("layers", LAYERS, ids=str)
def test_sb3_gets_the_values_and_dqnlab_the_whole_state(layers):
    model = trained(**layers)
    model.save("model")
    stock = stable_baselines3.DQN.load("model", gym.make("CartPole-v1"), device="cpu")
    torch.testing.assert_close(stock.q_net(OBSERVATIONS), model.q_net(OBSERVATIONS))
    for loaded in (load("model.zip", device="cpu") for load in (dqnlab.DQN.load, dqnlab.load)):
        assert torch.equal(loaded.q_net(OBSERVATIONS), model.q_net(OBSERVATIONS))
        for part in (lambda m: m.policy.state_dict(), lambda m: m.policy.optimizer.state_dict()["state"]):
            torch.testing.assert_close(part(loaded), part(model), atol=0, rtol=0)

    stock.learn(120).save("model")
    loaded = dqnlab.DQN.load("model", gym.make("CartPole-v1"), device="cpu", backend="torch")
    torch.testing.assert_close(loaded.q_net(OBSERVATIONS), stock.q_net(OBSERVATIONS))
    assert loaded.learn(120).last_loss > 0


def test_loading_needs_no_dqnlab(python):
    model = trained(**LAYERS[-1])
    model.save("model")
    code = "import sys; sys.modules['dqnlab'] = None; import stable_baselines3 as sb3, torch\n"
    code += "print(sb3.DQN.load('model', device='cpu').q_net(torch.ones(1, 4))[0].tolist())"
    assert json.loads(python(code).stdout) == pytest.approx(model.q_net(torch.ones(1, 4))[0].tolist(), abs=1e-6)


@pytest.mark.parametrize("widths", [(), (9, 5)])
@pytest.mark.parametrize("layers", [{}, *LAYERS], ids=str)
def test_a_spec_exports_and_imports_the_same_values(layers, widths):
    spec, env = NetworkSpec(widths, "tanh", **layers), gym.make("CartPole-v1")
    training, exported, again = (
        untrained(env.observation_space, env.action_space, device="cpu", buffer_size=1, seed=seed, **options)
        for seed, options in enumerate((spec.options(), spec.exported_options(), spec.options()))
    )
    assert NetworkSpec.of(training.policy) == spec
    scaling = InputScaling(np.float32([1, 2, 3, 4]), np.float32([0, 1, -1, 2]))
    scaled = OBSERVATIONS * torch.tensor(scaling.gain) + torch.tensor(scaling.offset)
    spec.export(get_weights(training.q_net), scaling, exported.q_net)
    torch.testing.assert_close(exported.q_net(OBSERVATIONS), training.q_net(scaled))
    again.q_net.load_from_vector(spec.imported(exported.q_net, scaling))
    torch.testing.assert_close(again.q_net(scaled), training.q_net(scaled))
