"""One-hot inputs, layer norm, heads, masks and tables: the kernels against torch, and against the definitions."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch.nn import functional

import dqnlab
from agreement import ALL_LAYERS, BACKENDS, Noise, assert_back_ends_agree, filled, parameters

TABLE = {"tabular": True, "policy_kwargs": {"net_arch": []}}
VECTOR = spaces.Box(-2, 2, (5,))


def stock_batch(model):
    slots, buffer = model.replay._sample.batch.slots, model.replay_buffer
    terminal = buffer.dones * (1 - buffer.timeouts)
    columns = buffer.observations, buffer.actions, buffer.next_observations, terminal, buffer.rewards
    return ReplayBufferSamples(*(torch.tensor(column[slots].reshape(len(slots), -1)) for column in columns))


@pytest.mark.parametrize("widths", [[], [21, 64]])
@pytest.mark.parametrize("space", [spaces.Discrete(300), spaces.MultiDiscrete([3, 70, 2])], ids=str)
def test_one_hot_updates_match_stock_sb3(space, widths):
    options = {"policy_kwargs": {"net_arch": widths}, "learning_rate": 1e-3, "max_grad_norm": 0.5}
    ours, stock = filled(space, **options), stable_baselines3.DQN("MlpPolicy", Noise(space), device="cpu", **options)
    stock.set_logger(Logger(None, []))
    stock.policy.load_state_dict(ours.policy.state_dict())
    stock.replay_buffer.sample = lambda *_, **__: stock_batch(ours)
    for _ in range(40):
        ours.train(1, 33)
        stock.train(1, 33)
    assert ours.engine.name == "compiled"
    torch.testing.assert_close(parameters(ours), parameters(stock), atol=2e-5, rtol=1e-3)
    for _ in range(20):
        observation = space.sample()
        action, expected = (model.predict(observation, deterministic=True)[0] for model in (ours, stock))
        assert action == expected == ours.greedy_policy()(observation) and action.shape == ()


@pytest.mark.parametrize("options", [{}, TABLE], ids=["network", "table"])
@pytest.mark.parametrize("state", [-1, 300])
def test_a_state_outside_its_space_is_refused(state, options):
    model = filled(spaces.Discrete(300), **options)
    model.replay_buffer.next_observations[:] = state
    for attempt in (lambda: model.predict(state), lambda: model.train(1, 4)):
        with pytest.raises(ValueError, match="outside its space"):
            attempt()


def test_back_ends_agree_on_observations_of_other_types():
    assert_back_ends_agree(spaces.Box(0, 9, (2, 3), np.uint8))


# Each set of layers is compiled apart, so these few cover every option both alone and in company.


@pytest.mark.parametrize(
    ("space", "layers"),
    [
        (VECTOR, {"layer_norm": True}),
        (VECTOR, {"dueling": True}),
        (VECTOR, {"quantiles": 7}),
        (spaces.MultiDiscrete([9, 4]), ALL_LAYERS),
    ],
    ids=["layer_norm", "dueling", "quantiles", "all"],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"double_q": True, "priority_exponent": 0.6, "n_steps": 3, "policy_kwargs": {"net_arch": [130, 129]}},
        {"advantage": 0.3, "loss": "mse", "policy_kwargs": {"net_arch": [13, 7, 33], "activation_fn": torch.nn.Tanh}},
    ],
    ids=["default", "wide", "tanh"],
)
def test_back_ends_agree_on_layers(space, layers, options):
    assert_back_ends_agree(space, 70, **layers, **options)


def test_back_ends_agree_on_a_head_with_no_hidden_layer():
    assert_back_ends_agree(VECTOR, quantiles=7, policy_kwargs={"net_arch": []})


def test_layer_norm_and_dueling_are_the_textbook_ones():
    model = filled(VECTOR, 0, layer_norm=True, dueling=True, policy_kwargs={"net_arch": [9]})
    observations, (first, _, last) = torch.randn(6, 5), model.q_net.q_net
    outputs = functional.linear(functional.layer_norm(first(observations), [9]).relu(), last.weight, last.bias)
    advantages, value = outputs.split(4, dim=1)
    torch.testing.assert_close(model.q_net(observations), value + advantages - advantages.mean(dim=1, keepdim=True))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_quantile_loss_by_hand(backend):
    model = filled(VECTOR, 1, backend=backend, quantiles=2, gamma=0.5, train_freq=1, policy_kwargs={"net_arch": []})
    buffer = model.replay_buffer
    buffer.actions[:], buffer.rewards[:], buffer.dones[:] = 1, 1, 0
    # The target's best action has the highest mean, and not the highest quantile. It gives targets of 2 and 4.
    for network, bias in ((model.q_net, [0, 0, 2.5, 3, 0, 0, 0, 0]), (model.q_net_target, [-9, 9, 0, 0, 2, 6, 0, 0])):
        network.load_state_dict({"q_net.0.weight": torch.zeros(8, 5), "q_net.0.bias": torch.tensor(bias)})
    model.train(1, 1)
    assert model.last_loss == pytest.approx((0.75 * 0.125 + 0.25 * 1) / 2 + (0.25 * 0.5 + 0.75 * 0.5) / 2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"double_q": True, "n_steps": 3, "loss": "mse"},
        {"priority_exponent": 0.6, "advantage": 0.3},
        {"mask_actions": True, "advantage": 0.3, "illegal_penalty": 0.5},
    ],
    ids=str,
)
def test_back_ends_agree_on_a_table(options):
    assert_back_ends_agree(spaces.Discrete(11), 200, learning_rate=0.5, **TABLE, **options)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_table_moves_each_cell_by_its_mean_error(backend):
    model = filled(spaces.Discrete(30), backend=backend, learning_rate=1, gamma=0.5, **TABLE)
    assert not any(parameter.any() for parameter in parameters(model))
    online, bias, target, _ = (parameter.detach() for parameter in parameters(model))
    expected, _ = online.normal_().clone(), target.normal_()
    model.train(1, 64)
    states, actions, following, terminal, rewards = (column[:, 0] for column in stock_batch(model)[:5])
    targets = rewards + 0.5 * (1 - terminal) * target[:, following].amax(dim=0)
    for state, action in zip(states, actions, strict=True):
        expected[action, state] = targets[(states == state) & (actions == action)].mean()
    torch.testing.assert_close(online, expected)
    assert not bias.any()


def test_a_tables_batch_holds_the_newest_transition():
    model = filled(spaces.Discrete(50), **TABLE)
    assert {model.replay.sample(4, 1, 1, 0).batch.slots[0] for _ in range(9)} == {model.replay_buffer.pos - 1}


def test_a_large_tables_target_copy_misses_nothing():
    model, rng = filled(spaces.Discrete(2000), learning_rate=0.5, **TABLE), np.random.default_rng(0)
    online, _, target, _ = parameters(model)
    for _ in range(60):
        model.train(1, rng.choice([1, 30, 2000]))
        if rng.random() < 0.2:
            model.engine.blend_target(0.5)
        if rng.random() < 0.2:
            (online if rng.random() < 0.5 else target).detach()[0, rng.integers(2000)] += 1
        if rng.random() < 0.7:
            model.engine.blend_target(1)
            assert torch.equal(online, target)


def test_a_table_finds_the_shortest_walk_along_the_cliff():
    options = {"learning_rate": 1, "batch_size": 256, "train_freq": 1, "target_update_interval": 5, "gamma": 1}
    dqnlab.DQN("MlpPolicy", gym.make("CliffWalking-v1"), seed=0, **TABLE, **options).learn(2500).save("table")
    assert stable_baselines3.DQN.load("table", device="cpu").q_net(torch.tensor([36])).max() == -13


@pytest.mark.parametrize(
    ("space", "options"),
    [(VECTOR, TABLE), (spaces.Discrete(3), {"tabular": True}), (spaces.Discrete(3), TABLE | {"dueling": True})],
)
def test_what_is_no_table_is_refused(space, options):
    with pytest.raises(ValueError, match="tabular"):
        filled(space, **options)


def test_a_table_learns_from_a_custom_buffer():
    class Custom(ReplayBuffer):
        pass

    def table(backend):
        model = filled(spaces.Discrete(11), backend=backend, replay_buffer_class=Custom, learning_rate=0.5, **TABLE)
        model.train(3, 50)
        return parameters(model)[0]

    torch.testing.assert_close(values := table("compiled"), table("torch"))
    assert values.any()
