import os
from pathlib import Path

import gymnasium as gym
import pytest
import stable_baselines3
import torch

import dqnlab
from dqnlab.config.settings import DQN_OPTIONS, METADATA
from dqnlab.tasks.resolving import resolve
from dqnlab.training.trainer import Trainer
from support import QUICK_FLAGS

ZOO = """\ufeffatari:
  frame_stack: 4
  policy: 'CnnPolicy'

CartPole-v1: &pole  # a comment
  n_timesteps: !!float 4e2
  policy: 'MlpPolicy'
  learning_rate: lin_2e-3
  batch_size: 16
  buffer_size: 1e3
  train_freq: [8, "step"]
  gradient_steps: -1
  exploration_fraction: 0.25
  normalize: False
  policy_kwargs: "dict(net_arch=[8, 4], activation_fn=nn.Tanh)"

LunarLander-v2:
  <<: *pole
  n_envs: 2
  env_wrapper:
    - gymnasium.wrappers.TimeLimit:
        max_episode_steps: 7

Acrobot-v1:
  n_timesteps: 1000
""".replace("\n", "\r\n")


@pytest.fixture(autouse=True)
def _zoo_file(_in_an_empty_folder_with_no_screen):
    Path("dqn.yml").write_bytes(ZOO.encode())


def test_a_run_takes_as_many_updates_at_the_same_rates_as_sb3(cli):
    network = {"net_arch": [8, 4], "activation_fn": torch.nn.Tanh}
    options = {"batch_size": 16, "buffer_size": 1000, "train_freq": 8, "gradient_steps": -1, "policy_kwargs": network}
    theirs = stable_baselines3.DQN(
        "MlpPolicy", gym.make("CartPole-v1"), lambda left: 2e-3 * left, exploration_fraction=0.25, **options
    ).learn(400)
    (trainer := Trainer(resolve({"env": "CartPole-v1"}, "dqn.yml"))).run()
    ours = trainer.learner
    assert (ours.num_timesteps, ours._n_updates, str(ours.q_net.q_net)) == (
        400,
        theirs._n_updates,
        str(theirs.q_net.q_net),
    )
    assert ours.lr_schedule(0.3) == pytest.approx(theirs.lr_schedule(0.3)) and ours._current_progress_remaining == 0
    assert trainer.settings.exploration_steps == 100 and not trainer.settings.early_stop
    assert cli("train", "CartPole-v1", "--config", "dqn.yml", "--steps", 80, "--out", "a", *QUICK_FLAGS).code == 0
    stored = resolve({}, "a/config.toml")
    assert (stored.exploration_steps, stored.schedule_steps) == (20, 80)


def test_what_an_entry_leaves_out_is_sb3s_default():
    theirs, ours = stable_baselines3.DQN("MlpPolicy", "Acrobot-v1"), resolve({"env": "Acrobot-v1"}, "dqn.yml")
    shared = [name for name in DQN_OPTIONS if METADATA[name].sb3 == name and name != "train_freq"]
    assert {name: getattr(ours, name) for name in shared} == {name: getattr(theirs, name) for name in shared}
    assert (ours.train_freq, ours.exploration_steps, ours.double_q, ours.scale_inputs) == (4, 100, False, False)


def test_a_retired_id_several_environments_and_a_wrapper():
    trainer = Trainer(resolve({"env": "lander"}, "dqn.yml"))
    assert (trainer.learner.train_freq.frequency, trainer.learner.gradient_steps, trainer.learner.n_envs) == (8, 16, 2)
    assert trainer.task.play(lambda *_: 0, 0).steps == 7


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("policy: LnCnnPolicy", "LnCnnPolicy"),
        ("normalize: true", "NormalizeObservation"),
        ("train_freq: [1, episode]", "train_freq"),
        ("replay_buffer_class: HerReplayBuffer", "replay_buffer_class"),
        ("policy_kwargs: dict(activation_fn=nn.ELU)", "ELU"),
        ("policy_kwargs: dict(n_quantiles=5)", "counterpart is quantiles"),
        ("policy_kwargs: open('made', 'w')", "policy_kwargs must be"),
        ("policy_kwargs: dict(net_arch=[open('made', 'w')])", "net_arch"),
        ("gamma: !!python/object/apply:os.mkdir [made]", "not plain YAML"),
        ("{n_timesteps: 5, steps: 6}", "both set steps"),
        ("[", "not plain YAML"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_and_nothing_is_run(cli, line, cause):
    Path("dqn.yml").write_text(f"CartPole-v1:\n  {line}\n")
    assert cli("train", "CartPole-v1", "--config", "dqn.yml").refused("dqn.yml", cause) and os.listdir() == ["dqn.yml"]


def test_a_missing_entry(cli):
    assert cli("train", "Taxi-v4", "--config", "dqn.yml").refused("no entry for Taxi-v4", "Acrobot-v1")


def test_an_atari_game_takes_the_shared_entry():
    settings = resolve({"env": "ale_py:ALE/Pong-v5"}, "dqn.yml")
    assert (settings.frame_stack, settings.nature_cnn) == (4, True)


def test_sb3s_names_in_toml_keywords_and_flags(cli):
    Path("a.toml").write_text(
        "n_timesteps = 1e3\nexploration_fraction = 0.5\ngradient_steps = -1\n[policy_kwargs]\nnet_arch = [3]"
    )
    ours = resolve({"env": "lander", "train_freq": 6, "total_timesteps": 80}, "a.toml")
    assert (ours.steps, ours.exploration_steps, ours.gradient_steps, ours.net_arch) == (80, 40, 6, (3,))
    assert resolve({"env": "lander", "exploration_steps": 7}, "a.toml").exploration_steps == 7
    assert resolve({"env": "lander", "policy_kwargs": {"activation_fn": torch.nn.Tanh}}).activation == "tanh"
    assert cli("train", "lander", "--n-timesteps", 5).refused("counterpart is steps")
    with pytest.raises(dqnlab.InputError, match="counterpart is quiet"):
        dqnlab.train("lander", verbose=1)
