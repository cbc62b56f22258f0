"""Whatever a user hangs on SB3's DQN runs on ours too."""

import copy
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

import dqnlab


def cartpole(kind=dqnlab.DQN, policy="MlpPolicy", env=None, **options):
    defaults = {"seed": 0, "device": "cpu", "learning_starts": 8, "buffer_size": 500, "exploration_final_eps": 0.3}
    return kind(policy, env or gym.make("CartPole-v1"), **defaults | options)


class Each(BaseCallback):
    def __init__(self, action):
        super().__init__()
        self.action = action

    def _on_step(self):
        self.action(self)
        return True


def part(model, path):
    for name in filter(None, path.split(".")):
        model = getattr(model, name)
    return model


METHODS = [
    *("predict", "_update_learning_rate", "_update_info_buffer", "action_space.sample"),
    *("policy.predict", "policy._predict", "policy.obs_to_tensor", "policy.set_training_mode"),
    *("q_net._predict", "q_net.forward", "q_net.extract_features", "q_net_target.forward"),
    *("q_net.q_net.1.forward", "q_net.features_extractor.forward", "policy.optimizer.step"),
    *("replay_buffer.add", "replay_buffer.sample", "replay_buffer._get_samples", "env.step", "env.step_wait"),
]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("where", ["instance", "class", "instance, while learning"])
def test_a_patched_method_is_called(method, where, monkeypatch):
    model, calls = cartpole().learn(12), []
    path, _, name = method.rpartition(".")
    owner = type(part(model, path)) if where == "class" else part(model, path)
    original = getattr(owner, name)

    def counted(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    if where.endswith("learning"):
        model.learn(48, Each(lambda callback: callback.n_calls == 9 and setattr(owner, name, counted)))
    else:
        monkeypatch.setattr(owner, name, counted)
        model.learn(48)
    assert len(calls) >= 7


def test_subclasses_choose_the_actions():
    class AlwaysRight(dqnlab.DQN):
        def predict(self, observation, *args, **kwargs):
            return np.ones(np.shape(observation)[:-1], int), None

    class AlwaysLeft(DQNPolicy):
        def _predict(self, obs, deterministic=True):
            return torch.zeros(len(obs), dtype=torch.long)

    greedy = {"learning_starts": 0, "exploration_initial_eps": 0, "exploration_final_eps": 0}
    for action, model in enumerate([cartpole(policy=AlwaysLeft, **greedy), cartpole(AlwaysRight, **greedy)]):
        assert (model.learn(40).replay_buffer.actions[:40] == action).all()
        assert {model.greedy_policy()(row) for row in np.random.default_rng(0).normal(0, 9, (20, 4))} == {action}
    assert model.engine.name == "compiled"
    with pytest.raises(ValueError, match="hold_random"):
        cartpole(AlwaysRight, hold_random=3).learn(4)


HOOKS = {
    "forward": lambda model, hook: model.q_net.q_net[1].register_forward_hook(hook),
    "before forward": lambda model, hook: model.q_net_target.register_forward_pre_hook(hook),
    "backward": lambda model, hook: model.q_net.q_net[2].register_full_backward_hook(hook),
    "tensor": lambda model, hook: model.q_net.q_net[2].bias.register_hook(hook),
    "accumulated": lambda model, hook: model.q_net.q_net[2].bias.register_post_accumulate_grad_hook(hook),
    "optimizer": lambda model, hook: model.policy.optimizer.register_step_post_hook(hook),
    "every module": lambda _, hook: nn.modules.module.register_module_forward_hook(hook),
}


@pytest.mark.parametrize("register", HOOKS.values(), ids=HOOKS)
def test_hooks_run_and_the_speed_returns_without_them(register):
    model = cartpole().learn(12)
    for _ in range(2):
        calls = []
        with register(model, lambda *_, calls=calls: calls.append(1)):
            model.train(3, 8)
        assert len(calls) >= 3 and model.learn(12).engine.name == "compiled"


def test_predict_sees_a_new_hook_or_layer():
    model, observation = cartpole(), np.ones(4, np.float32)
    action = model.predict(observation, deterministic=True)[0]
    with model.q_net.register_forward_hook(lambda module, inputs, q: -q):
        assert model.predict(observation, deterministic=True)[0] == 1 - action
    model = cartpole()
    assert model.predict(observation, deterministic=True)[0] == action
    model.q_net.q_net[4].bias = nn.Parameter(100 * torch.eye(2)[1 - int(action)])
    assert model.predict(observation, deterministic=True)[0] == 1 - action


@pytest.mark.parametrize("normalize", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_parametrised_layers_learn(normalize):
    model = cartpole(target_update_interval=4).learn(12)
    for network in (model.q_net, model.q_net_target):
        normalize(network.q_net[2])
    before = [parameter.clone() for parameter in model.q_net.parameters()]
    assert not any(map(torch.equal, before, model.learn(100).q_net.parameters()))
    assert torch.linalg.matrix_norm(model.q_net.q_net[2].weight, 2).item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_a_callback_reads_the_clipped_gradients(backend):
    norms = []

    def measure(callback):
        gradients = [parameter.grad for parameter in callback.model.q_net.parameters()]
        if gradients[0] is not None:
            norms.append(torch.nn.utils.get_total_norm(gradients).item())
            callback.model.policy.zero_grad()

    model = cartpole(backend=backend, max_grad_norm=0.01).learn(40, Each(measure))
    assert norms == pytest.approx([0.01] * 7, rel=1e-3) and model.engine.name == backend


def test_a_replaced_buffer_array_is_the_one_sampled():
    model = cartpole().learn(20)
    model.replay_buffer.rewards = model.replay_buffer.rewards * np.float64(3)
    assert set(model.replay.sample(9, 1, 0.9, 0).batch.rewards) == {3}


def test_environments_get_numpy_actions_and_callbacks_get_their_own_infos():
    taken = Counter()

    class Reusing(gym.Wrapper):
        def step(self, action):
            taken[action.item()] += 1
            return *self.env.step(action)[:4], {"taken": taken}

    kept = []
    cartpole(env=Reusing(gym.make("CartPole-v1"))).learn(8, Each(lambda each: kept.extend(each.locals["infos"])))
    assert [info["taken"].total() for info in kept] == list(range(1, 9))


def test_a_replaced_target_network_is_the_one_trained_against():
    model = cartpole().learn(20)
    model.q_net_target = copy.deepcopy(model.q_net_target)
    nn.init.constant_(model.q_net_target.q_net[4].bias, 1000)
    model.train(1, 32)
    assert model.last_loss > 500


def test_an_action_outside_the_space_in_the_buffer_is_refused():
    model = cartpole().learn(20)
    model.replay_buffer.actions[:] = -1
    with pytest.raises(ValueError, match="outside the space"):
        model.train(1, 4)
