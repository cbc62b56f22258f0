"""Runs on grids and pictures, and the zips of those and of stock SB3."""

import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

import dqnlab
from dqnlab.common.layout import Layout
from dqnlab.tasks.resolving import resolve_for_new_run
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training.trainer import Trainer
from support import QUICK, QUICK_FLAGS, final_tensors

SHORT = QUICK | {"learning_starts": 100, "batch_size": 8, "eval_every": 200, "early_stop": False}


class Corner(gym.Env):
    """Pays 1 for naming the half of the picture in whose lowest row a dot is."""

    action_space, metadata = spaces.Discrete(2), {"render_modes": ["rgb_array"]}

    def __init__(self, shape=(6, 7, 2), dtype="bool", ground=0, render_mode=None):
        self.ground, self.high, self.render_mode = ground, 255 if dtype == "uint8" else 1, render_mode
        self.observation_space = spaces.Box(0, self.high, tuple(shape), np.dtype(dtype).type)
        self.layout = Layout.of(self.observation_space)

    def _show(self):
        self.column = self.np_random.integers(self.layout.width)
        picture = np.full(self.layout[:3], self.ground, self.observation_space.dtype)
        picture[0, -1, self.column] = self.ground - 9 if self.ground else self.high
        return (picture.transpose(1, 2, 0) if self.layout.channels_last else picture).reshape(
            self.observation_space.shape
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action == (2 * self.column >= self.layout.width))
        return self._show(), reward, False, False, {}

    def render(self):
        return np.full((4, 4, 3), 9 * self.column % 256, np.uint8)


gym.register("Corner-v0", Corner, max_episode_steps=5, reward_threshold=4.9)
IMAGE, LARGE = {"shape": [29, 31, 3], "dtype": "uint8", "ground": 200}, {"shape": [36, 120, 1], "dtype": "uint8"}


@pytest.mark.parametrize(
    ("shape", "dtype", "given", "network"),
    [
        ([10, 10, 10], "bool", {}, (16, False)),
        ([4, 10, 10], "float32", {}, (16, False)),
        ([64, 64, 3], "uint8", {}, (16, False)),
        ([28, 28], "uint8", {"preset": "plain"}, (16, False)),
        ([84, 84, 1], "uint8", {}, (0, True)),
        ([3, 60, 80], "uint8", {}, (0, True)),
        ([84, 84, 1], "uint8", {"filters": 8}, (8, False)),
        ([40, 40, 3], "uint8", {"nature_cnn": True}, (0, True)),
        ([10, 10, 4], "bool", {"filters": 0}, (0, False)),
        ([10, 10, 4], "bool", {"policy": "MlpPolicy"}, (0, False)),
        ([3, 3, 2], "bool", {}, (0, False)),
        ([30, 6], "float32", {}, (0, False)),
    ],
)
def test_the_network_follows_from_the_observations(shape, dtype, given, network):
    settings = resolve_for_new_run({"env": "Corner-v0", "env_kwargs": {"shape": shape, "dtype": dtype}} | given)
    assert (settings.filters, settings.nature_cnn) == network
    assert (settings.net_arch == (128, 128, 128)) == (network == (0, False))


def test_plain_sb3_plays_the_zips_on_the_environments_own_observations(python):
    for number, kwargs in enumerate([{}, {"shape": [2, 6, 7]}, IMAGE]):
        result = dqnlab.train("Corner-v0", env_kwargs=kwargs, steps=8000, out=str(number), gamma=0.5, **QUICK)
        assert result.solved
        env = Corner(**kwargs)
        seen = [(env.reset(seed=seed)[0], 2 * env.column >= env.layout.width) for seed in range(20)]
        np.savez(f"{number}/seen.npz", *zip(*seen, strict=True))
    python(
        "import sys; sys.modules['dqnlab'] = None\n"
        "import numpy as np, stable_baselines3\n"
        "for run in '012':\n"
        "    observations, answers = np.load(run + '/seen.npz').values()\n"
        "    model = stable_baselines3.DQN.load(run + '/model.zip')\n"
        "    assert [model.predict(one, deterministic=True)[0] for one in observations] == answers.tolist()"
    )


@pytest.mark.parametrize("shape", [(8, 11, 2), (2, 11, 8)])
def test_a_new_network_ignores_the_background_and_finds_near_places_alike(shape):
    with Trainer(resolve_for_new_run({"env": "Corner-v0", "env_kwargs": {"shape": shape}})) as trainer:
        online, target = trainer.learner.q_net, trainer.learner.q_net_target
    torch.testing.assert_close(online.state_dict(), target.state_dict())
    assert not online.features_extractor(torch.zeros(1, *shape)).any()
    weights = online.q_net[0].weight.unflatten(1, (16, *(side - 2 for side in shape if side > 2)))
    for axis in (2, 3):
        assert weights.diff(dim=axis).abs().mean() < (weights - weights.flip(axis)).abs().mean() / 2


def test_the_exported_network_gives_the_learners_values():
    with Trainer(
        resolve_for_new_run(
            {
                "env": "Corner-v0",
                "env_kwargs": IMAGE,
                "steps": 600,
                "learning_starts": 100,
                "average_steps": 0,
                "device": "cpu",
            }
        )
    ) as trainer:
        trainer.run()
        seen, units = trainer.learner._last_obs, trainer.learner.normalizer.units
        assert set(units.centre) == {200} and units.gain[0] == pytest.approx(255 / 9)
        learned = trainer.learner.q_net(torch.tensor(units.convert(seen))) / units.reward_gain
        exported = trainer.export(trainer.snapshot()).q_net(torch.tensor(seen))
        offset = trainer.learner.normalizer.value_offset
    torch.testing.assert_close(exported, learned + offset, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"env_kwargs": IMAGE, "frame_stack": 2, "priority_exponent": 0.6}, {"env_kwargs": LARGE, "frame_stack": 2}],
    ids=["grid", "image", "large"],
)
def test_a_run_goes_on_exactly_and_starts_another(settings):
    settings = SHORT | settings | {"buffer_size": 250, "train_freq": 16}
    whole = dqnlab.train("Corner-v0", out="whole", steps=400, **settings)
    dqnlab.train("Corner-v0", out="parts", steps=288, **settings)
    parts = dqnlab.resume("parts", steps=400, quiet=True)
    assert final_tensors("parts") == final_tensors("whole") and parts.evaluation == whole.evaluation
    again = dqnlab.train("Corner-v0", init="whole", steps=20, env_kwargs=settings.get("env_kwargs", {}), **QUICK)
    weights = [dqnlab.load(run.folder).q_net.state_dict() for run in (again, whole)]
    torch.testing.assert_close(*weights, check_device=False)


def test_a_checkpoint_of_pictures_is_far_smaller_than_they_are():
    dqnlab.train("Corner-v0", env_kwargs=IMAGE, steps=4000, learning_starts=4000, net_arch=[4], out="a", **QUICK)
    assert Path("a/checkpoint.npz").stat().st_size < 4000 * 29 * 31 * 3 / 10


@pytest.mark.parametrize("load", [stable_baselines3.DQN.load, dqnlab.DQN.load, dqnlab.load])
def test_a_model_with_filters_is_saved_whole(load):
    model = dqnlab.DQN("MlpPolicy", Corner(), filters=5, layer_norm=True, backend="torch").learn(110)
    model.engine.blend_target(0.5)
    model.save("model")
    loaded = load("model.zip", device=model.device)
    torch.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), atol=0, rtol=0)


def test_a_stock_cnn_zip_opens_with_its_frame_stack(cli, monkeypatch):
    kwargs = {"shape": [36, 40, 1], "dtype": "uint8"}
    gym.register("SmallCorner-v0", Corner, max_episode_steps=5, kwargs=kwargs)
    env = VecFrameStack(make_vec_env("SmallCorner-v0"), 3)
    layers = {"features_extractor_kwargs": {"features_dim": 8}, "net_arch": [5]}
    (stock := stable_baselines3.DQN("CnnPolicy", env, buffer_size=10, policy_kwargs=layers, seed=0)).save("stock")
    totals = []
    for seed in range(6):
        env.seed(seed)
        observation, total = env.reset(), 0
        for _ in range(5):
            observation, reward, *_ = env.step(stock.predict(observation, deterministic=True)[0])
            total += reward[0]
        totals.append(total)
    monkeypatch.setattr("cloudpickle.loads", None)
    torch.testing.assert_close(dqnlab.load("stock.zip").policy.state_dict(), stock.policy.state_dict())
    assert dqnlab.evaluate("stock.zip", 6, 0, "SmallCorner-v0").mean == pytest.approx(np.mean(totals))
    assert not cli("watch", "stock.zip", "--env", "SmallCorner-v0", "--gif", "a.gif").code and Path("a.gif").exists()
    assert cli("eval", "stock.zip", "--env", "Corner-v0").refused("another environment")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["CartPole-v1", "--filters", 4], "grid or a picture"),
        (["CartPole-v1", "--frame-stack", 4], "FrameStackObservation"),
        (["Corner-v0", "--nature-cnn"], "36 × 36"),
        (["Corner-v0", "--nature-cnn", "--filters", 4], "exclude"),
    ],
)
def test_a_convolution_that_cannot_work_is_refused(cli, words, cause):
    assert cli("train", *words, *QUICK_FLAGS).refused(cause)


def test_atari_is_preprocessed_and_a_million_transitions_need_about_7_gb(cli, monkeypatch):
    pytest.importorskip("ale_py")
    settings = resolve_for_new_run({"env": "ale_py:ALE/Pong-v5"})
    with EnvSpec.from_settings(settings).open() as task:
        first = task.env.reset(seed=0)[1]["episode_frame_number"]
        observation, *_, info = task.env.step(0)
    assert observation.shape == (4, 84, 84) and observation.dtype == np.uint8 and settings.clip_rewards
    assert info["episode_frame_number"] == first + 4
    monkeypatch.setattr("dqnlab.training.memory._free_bytes", lambda: 4 * 10**9)
    said = cli("train", "ale_py:ALE/Pong-v5", "--buffer-size", 10**6)
    assert said.refused("buffer_size 1000000", "it needs 7.", "would fit")


def test_a_namespace_is_registered_by_its_packages_entry_point(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "plug", lambda: gym.register("Plugged/Corner-v0", Corner), False)
    plugin = EntryPoint("Plugged", f"{__name__}:plug", "gymnasium.envs")
    monkeypatch.setattr("dqnlab.tasks.plugins.entry_points", lambda group, name: [plugin] * (name == plugin.name))
    assert EnvSpec.create("Plugged/Corner-v0").profile.is_visual
