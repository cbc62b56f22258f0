"""The two back ends against stock SB3, against each other, and against sums done by hand."""

import gymnasium as gym
import numba
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import polyak_update

import dqnlab
from dqnlab.backends.threads import ThreadTuner
from support import Counter, Match

MIRROR = {"signs": [-1, -1, -1, -1], "actions": [1, 0]}
EVERYTHING = {"layer_norm": True, "dueling": True, "quantiles": 3, "mask_actions": True, "illegal_penalty": 0.1}
BACKENDS = ["compiled", "torch"]
ON_EACH_DEVICE = [("compiled", "cpu"), ("torch", "cpu"), pytest.param("torch", "cuda", marks=pytest.mark.gpu)]


def filled(env=None, steps=300, policy="MlpPolicy", **options):
    options = {"device": "cpu", "seed": 0, "learning_starts": 10**6, "buffer_size": 1000} | options
    return dqnlab.DQN(policy, env or gym.make("CartPole-v1"), **options).learn(steps)


def assert_close(ours, theirs, tolerance=2e-5):
    for a, b in zip(ours.policy.parameters(), theirs.policy.parameters(), strict=True):
        torch.testing.assert_close(a.cpu(), b.cpu(), atol=tolerance, rtol=1e-3)


@pytest.mark.parametrize(("backend", "device"), ON_EACH_DEVICE)
@pytest.mark.parametrize(
    ("widths", "activation", "batch", "clip", "decay"),
    [
        ([64, 64], torch.nn.ReLU, 64, 10, 0),
        ([13, 50, 7], torch.nn.Tanh, 37, 0.05, 0),
        ([], torch.nn.ReLU, 1, 10, 0),
        ([20], torch.nn.ReLU, 32, 10, 0.5),
    ],
)
def test_updates_match_stock_sb3(backend, device, widths, activation, batch, clip, decay):
    network = {"net_arch": widths, "activation_fn": activation}
    options = {"policy_kwargs": network, "max_grad_norm": clip, "learning_rate": 1e-3}
    ours = filled(backend=backend, device=device, weight_decay=decay, **options)
    if decay:
        options["policy_kwargs"] |= {"optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"weight_decay": decay}}
    stock = stable_baselines3.DQN("MlpPolicy", gym.make("CartPole-v1"), device="cpu", **options)
    stock.set_logger(Logger(None, []))
    stock.policy.load_state_dict(ours.policy.state_dict())
    assert ours.engine.name == backend
    for step in range(100):
        ours.train(1, batch)
        slots, buffer = ours.replay._sample.batch.slots, ours.replay_buffer
        columns = buffer.observations, buffer.actions, buffer.next_observations, buffer.dones, buffer.rewards
        same = ReplayBufferSamples(*(torch.tensor(column[slots].reshape(batch, -1)) for column in columns))
        stock.replay_buffer.sample = lambda *_, same=same, **__: same
        stock.train(1, batch)
        assert ours.last_loss == pytest.approx(stock.logger.name_to_value["train/loss"], rel=1e-3, abs=1e-6)
        if step % 10 == 0:
            ours.engine.blend_target(0.3)
            polyak_update(stock.q_net.parameters(), stock.q_net_target.parameters(), 0.3)
    assert_close(ours, stock)
    for a, b in zip(ours.q_net.parameters(), stock.q_net.parameters(), strict=True):
        for key, value in stock.policy.optimizer.state[b].items():
            torch.testing.assert_close(ours.policy.optimizer.state[a][key].cpu(), value, atol=1e-5, rtol=1e-2)


@pytest.mark.parametrize(
    "options",
    [
        {"double_q": True, "loss": "mse", "n_steps": 4},
        {"advantage": 0.5, "mirror": MIRROR},
        {"priority_exponent": 0.6},
        {"policy_kwargs": {"net_arch": [256, 256]}},
    ],
)
def test_back_ends_agree_on_our_options(options):
    models = [filled(backend=backend, **options) for backend in BACKENDS]
    for model in models:
        model.train(20, 128)
    assert_close(*models)


def test_weights_decay_under_any_optimizer():
    network = {"optimizer_class": torch.optim.SGD}
    plain, decayed = (filled(policy_kwargs=network, learning_rate=0.1, weight_decay=decay) for decay in (0, 0.5))
    before = [parameter.detach().clone() for parameter in plain.q_net.parameters()]
    plain.train(1, 32)
    decayed.train(1, 32)
    for old, kept, shrunk in zip(before, plain.q_net.parameters(), decayed.q_net.parameters(), strict=True):
        torch.testing.assert_close(kept - shrunk, 0.05 * old)


@pytest.mark.parametrize("seed", range(24))
def test_back_ends_agree_on_the_gradient_at_any_shape(seed):
    """Sizes on both sides of each block's edge, and of the bar for splitting the second layer."""
    rng = np.random.default_rng(seed)
    sizes = [128, 130, 200, 257] if seed % 2 else [1, 7, 9, 17, 33, 63, 64, 65, 100, 129]
    activation = torch.nn.ReLU if seed % 3 else torch.nn.Tanh
    network = {"net_arch": rng.choice(sizes, rng.integers(1, 4)).tolist(), "activation_fn": activation}
    models = [filled(backend=backend, policy_kwargs=network, double_q=seed > 11) for backend in BACKENDS]
    batch = int(rng.choice(sizes))
    for model in models:
        model.train(1, batch)
    ours, theirs = ([state["exp_avg"] for state in model.policy.optimizer.state.values()] for model in models)
    torch.testing.assert_close(ours, theirs, atol=2e-7, rtol=1e-4)


@pytest.mark.parametrize("as_dict", [False, True])
def test_back_ends_agree_on_other_observations(as_dict):
    policy = "MultiInputPolicy" if as_dict else "MlpPolicy"
    models = [filled(Match(as_dict), policy=policy, backend=backend, n_steps=2) for backend in BACKENDS]
    for model in models:
        model.train(30, 32)
    assert_close(*models)


@pytest.mark.parametrize(
    ("env", "widths", "batch", "options"),
    [
        ("CartPole-v1", [256, 256], 128, {}),
        ("CartPole-v1", [300, 70, 131], 203, {}),
        ("Taxi-v4", [250, 256], 128, EVERYTHING),
    ],
)
def test_threads_change_no_bit(env, widths, batch, options, monkeypatch):
    if numba.config.NUMBA_NUM_THREADS < 2:
        pytest.skip("one core")
    monkeypatch.setattr(ThreadTuner, "record", lambda tuner, _: setattr(tuner, "threaded", not tuner.threaded))

    def weights(threads):
        torch.set_num_threads(threads)
        model = filled(gym.make(env), policy_kwargs={"net_arch": widths}, **options)
        model.train(11, batch)
        # Each thread has scratch memory of its own, and leaves its traces there.
        assert [block.any() for block in model.engine._work.blocks] == [True] * threads
        if threads > 1:
            assert numba.get_num_threads() == threads and numba.threading_layer()
        return torch.nn.utils.parameters_to_vector(model.q_net.parameters())

    assert torch.equal(weights(2), weights(1))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({}, 1 + 0.5 * 8 - 2 - 0.5),
        ({"loss": "mse"}, (1 + 0.5 * 8 - 2) ** 2),
        ({"loss": "mse", "double_q": True}, (1 + 0.5 * 6 - 2) ** 2),
        ({"loss": "mse", "advantage": 0.25}, (1 + 0.5 * 8 - 0.25 * (8 - 6) - 2) ** 2),
    ],
)
def test_targets_by_hand(backend, options, loss):
    """One transition, by action 0 for a reward of 1. Q is (2, 1) online, and (6, 8) in the target."""
    model = filled(Counter(), 1, backend=backend, gamma=0.5, train_freq=1, policy_kwargs={"net_arch": []}, **options)
    model.replay_buffer.actions[:] = 0
    for network, values in ((model.q_net, [2.0, 1.0]), (model.q_net_target, [6.0, 8.0])):
        network.load_state_dict({"q_net.0.weight": torch.zeros(2, 1), "q_net.0.bias": torch.tensor(values)})
    model.train(1, 1)
    assert model.last_loss == pytest.approx(loss)


def returns_of(model):
    """(observation, return, discount, observation bootstrapped from) of all that can be drawn."""
    sample = model.replay.sample(500, model.n_steps, model.gamma, 0)
    before, after = sample.observations
    return set(zip(before[:, 0], sample.batch.rewards, sample.batch.discounts, after[:, 0], strict=True))


@pytest.mark.parametrize(("terminates", "truncates"), [(True, False), (False, True), (True, True)])
def test_n_step_returns_end_with_their_episode(terminates, truncates):
    model = filled(Counter(4, terminates, truncates), 20, n_steps=3, gamma=0.5, buffer_size=10)
    alive = not terminates
    expected = {(0, 2.75, 0.125, 3), (1, 4.5, 0.125 * alive, 4), (2, 5, 0.25 * alive, 4), (3, 4, 0.5 * alive, 4)}
    assert returns_of(model) == expected


def test_no_return_crosses_into_a_later_learn_call():
    model = filled(Counter(100), 2, n_steps=3, gamma=0.5, train_freq=1).learn(2)
    assert returns_of(model) == {(0, 2, 0.25, 2), (1, 2, 0.5, 2)}


def test_mirror_reflects_half_of_each_batch():
    model = filled(mirror=MIRROR)
    sample = model.replay.sample(8, 1, 0.9, 0)
    slots, flips = sample.batch.slots, np.arange(8) >= 4
    assert np.array_equal(sample.observations[0], model.replay_buffer.observations[slots, 0] * (1 - 2 * flips[:, None]))
    assert np.array_equal(sample.batch.actions, model.replay_buffer.actions[slots, 0, 0] ^ flips)


def test_priorities_set_the_odds_and_the_weights():
    model = filled(Counter(), 2, priority_exponent=0.5, train_freq=1)
    batch = model.replay.sample(4000, 1, 0.9, 1).batch
    batch.errors[:] = np.where(batch.slots == 0, 9, 1)
    model.replay.reprioritize(batch)
    batch = model.replay.sample(4000, 1, 0.9, 1).batch
    assert (batch.slots == 0).mean() == pytest.approx(0.75, abs=0.03)
    assert batch.weights == pytest.approx(np.where(batch.slots == 0, 1 / 3, 1), rel=1e-2)


def test_without_avx_a_large_tanh_network_trains_in_torch(monkeypatch):
    monkeypatch.setattr("dqnlab.backends.coverage.LANES", 4)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")

    def chosen(width, **options):
        network = {"net_arch": [width, width], "activation_fn": torch.nn.Tanh}
        return filled(steps=0, batch_size=128, policy_kwargs=network, **options).engine.name

    assert [chosen(256), chosen(64), chosen(256, backend="compiled")] == ["torch", "compiled", "compiled"]
