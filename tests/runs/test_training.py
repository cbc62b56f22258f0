import json
import os
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqnlab
from dqnlab import schedules
from dqnlab.config import resolve
from dqnlab.judges import ClassicJudge, Judge
from dqnlab.session import Session
from dqnlab.wandering import Wanderer
from support import QUICK, QUICK_FLAGS, final_tensors

U_TURN = "#######\n#S#G..#\n#.###.#\n#.....#\n#######\n"


def trained(**settings):
    session = Session(resolve(settings))
    while not session.ending:
        session.advance()
    return session


def test_a_maze_run_leaves_a_whole_folder(maze_run):
    result = json.loads((maze_run.folder / "result.json").read_text())
    assert (result["solved"], result["device"], result["backend"]) == (True, "cpu", "compiled")
    assert result["evaluation"]["path_ratio"] <= 1.1 and result["env_steps"] > 0 and result["seconds"] > 0
    pictures = {"curve.png", "returns.png", "values.png", "explored.png", "values.gif"}
    assert pictures | {"model.zip", "config.toml", "checkpoint.npz"} <= set(os.listdir(maze_run.folder))
    tags = EventAccumulator(str(maze_run.folder / "tensorboard")).Reload().Tags()["scalars"]
    assert set(tags) == {
        "rollout/ep_rew_mean",
        "eval/greedy_score",
        "train/loss",
        "rollout/exploration_rate",
        "time/fps",
    }


def test_the_lander_is_solved_by_default():
    result = dqnlab.train("lander", quiet=True, pictures=False)
    assert result.solved and dqnlab.evaluate(result.folder, seed=70_000).mean >= 200


def test_a_misleading_maze_is_solved_and_its_config_repeats_it_without_the_file():
    Path("u.txt").write_text(U_TURN)
    first = dqnlab.train("maze", maze="u.txt", **QUICK)
    Path("u.txt").unlink()
    again = dqnlab.train(config=first.folder / "config.toml", quiet=True)
    assert first.solved and first.evaluation.path_ratio <= 1.1
    assert first.folder != again.folder and final_tensors(first.folder) == final_tensors(again.folder)


def test_the_reported_score_is_the_reloaded_zips(lander_run):
    assert not lander_run.solved and "Not solved" in str(lander_run)
    assert lander_run.evaluation.returns == dqnlab.evaluate(lander_run.model_path, 10).returns


def test_a_run_closes_with_a_few_lines_and_is_never_overwritten(cli):
    said = cli("train", "maze", "--steps", 300, "--out", "a", *QUICK_FLAGS)
    assert "Not solved after 300 steps" in said.out and "dqnlab resume a --steps" in said.out
    saved = Path("a/model.zip").read_bytes()
    assert cli("train", "maze", "--out", "a").refused("already holds a run")
    assert Path("a/model.zip").read_bytes() == saved


def test_lunar_lander_v2_runs_v3_and_says_so(cli):
    said = cli("train", "LunarLander-v2", "--steps", 100, "--out", "a", *QUICK_FLAGS)
    result = json.loads(Path("a/result.json").read_text())
    assert "LunarLander-v3" in said.err
    assert (result["requested_env"], result["env"]) == ("LunarLander-v2", "LunarLander-v3")


@pytest.mark.parametrize(("envs", "train_freq"), [(1, 1), (4, 1), (3, 4), (16, 4)])
def test_settings_count_transitions(envs, train_freq):
    session = trained(env="CartPole-v1", envs=envs, train_freq=train_freq, steps=480, learning_starts=0)
    assert (session.steps, session.learner._n_updates) == (480, 480 // train_freq)


def test_a_diverged_run_keeps_a_finite_policy_and_says_so():
    result = dqnlab.train("CartPole-v1", reward_scale=1e15, reward_shift=1e15, loss="mse", **QUICK)
    assert not result.solved and "diverged" in str(result) and result.evaluation.mean > 0


@pytest.mark.parametrize(("name", "rate"), [("CartPole-v1", 475), ("Acrobot-v1", -100)])
def test_generic_defaults_pass_the_registered_threshold(name, rate):
    result = dqnlab.train(name, quiet=True, pictures=False)
    assert result.solved and result.evaluation.mean >= rate


@pytest.mark.parametrize("as_dict", [False, True])
def test_discrete_and_dict_observations(as_dict):
    result = dqnlab.train("Match-v0", env_kwargs={"as_dict": as_dict}, steps=10_000, **QUICK)
    assert result.solved and json.loads((result.folder / "result.json").read_text())["backend"] == "compiled"


def test_training_starts_from_a_zips_weights():
    result = dqnlab.train("lander", init="lander", steps=100, **QUICK)
    assert result.evaluation.mean > 230
    assert tomllib.loads((result.folder / "config.toml").read_text())["init"] == "init.zip"


class Noise(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, mean):
        self.mean, self.played = mean, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.played += 1
        return 0, self.np_random.normal(self.mean, 80), True, False, {}


@pytest.mark.parametrize(
    ("mean", "solved", "most_episodes"), [(-100, False, 150), (195, False, 4000), (260, True, 2200)]
)
def test_stopping_allows_for_noise_and_gives_up_early(mean, solved, most_episodes):
    env = Noise(mean)
    judge = Judge(resolve({"env": "lander", "target": 200}), env, lambda _: lambda _: 0)
    for steps in range(100):
        judge.consider(np.zeros(1), steps)
    assert (judge.solved_at is not None) == solved and env.played <= most_episodes


@pytest.mark.parametrize(
    ("lengths", "solved_at"),
    [([70] * 9, 400), ([70, 0, 0, 70, 0, 70, 0], 600), ([70] + [0] * 20, 1300), ([0, 70, 70, 68, 68, 0, 0, 68], 800)],
)
def test_a_maze_is_solved_once_its_path_has_settled(lengths, solved_at):
    """The steps of each evaluation's path, with 0 for one that did not arrive."""
    judge = Session(resolve({"env": "maze", "patience": 300, "arrivals": 2})).judge
    judge._rank = lambda length: (1, -length) if length else (0, -0.5)
    for number, length in enumerate(lengths, 1):
        judge.consider(length, 100 * number)
    assert judge.solved_at == solved_at


def test_the_classic_lander_rule():
    judge = ClassicJudge(resolve({"env": "lander", "preset": "classic", "target": 200}), Noise(0), None)
    assert judge.is_due([250] * 90 + [0] * 10, 0.09)
    assert not judge.is_due([250] * 90 + [0] * 10, 0.1)
    assert not judge.is_due([300] * 89 + [0] * 11, 0.09)
    assert not judge.is_due([210] * 90 + [0] * 10, 0.09)


def test_returns_are_short_in_one_spell_of_four_and_once_the_path_arrives():
    settings = resolve({"env": "maze", "eval_every": 100, "n_steps": 5})
    assert [schedules.n_steps(settings, steps, False) for steps in range(0, 40_000, 8000)] == [2, 5, 5, 5, 2]
    assert schedules.n_steps(resolve({"env": "maze", "short_returns": 0}), 0, True) == 4
    for rank, expected in (((0, -0.5), 5), ((1, -70), 2)):
        session = Session(settings)
        session.learner.num_timesteps = 8000
        session.judge.shortlist = [session.latest()._replace(rank=rank)]
        session.advance()
        assert session.learner.n_steps == expected


def test_classic_schedules():
    maze, lander = (resolve({"env": env, "preset": "classic"}) for env in ("maze", "lander"))
    assert [schedules.epsilon(maze, 0, episode) for episode in (0, 2, 16, 24, 25)] == [1, 0.95**2, 0.1, 0.1, 0.95**25]
    assert [schedules.episode_cut(maze, episode) for episode in (0, 1, 16, 25)] == [2000, 500, 300, 500]
    assert schedules.epsilon(lander, 50_000, 0) == pytest.approx(0.05 + 0.95 / np.e)


def test_the_classic_maze_agent_explores_as_described():
    learner = trained(env="maze", preset="classic", steps=600).learner
    shares = np.bincount(learner.replay_buffer.actions[:600].ravel()) / 600
    assert shares == pytest.approx([0.35, 0.3, 0.05, 0.3], abs=0.06) and learner.batch_size == 500


def test_wandering_starts_at_a_repeat_and_avoids_what_it_has_seen():
    wanderer = Wanderer(2, 2)
    wanderer.begin(5)
    wanderer.note(0, 4)
    assert wanderer.choice() is None
    wanderer.note(0, 4)
    assert wanderer.choice() == 1
    wanderer.note(1, 5)
    assert wanderer.choice() == 1
    wanderer.note(1, 6)
    assert wanderer.choice() is None


@pytest.mark.parametrize(("env", "preset"), [("lander", "default"), ("maze", "navigator")])
def test_a_zip_on_raw_observations_acts_as_the_learner_on_scaled_ones(env, preset):
    short = {"steps": 1500, "average_steps": 0, "eval_every": 1500, "screen_episodes": 3}
    session = trained(env=env, preset=preset, scale_inputs=True, **short)
    session.eval_env.observation_space.seed(0)
    raw = np.array([session.eval_env.observation_space.sample() for _ in range(200)])
    learned = session.learner.predict(np.array([session.envs[0]._seen(row) for row in raw]), deterministic=True)[0]
    assert np.array_equal(session.actor(session.latest().weights).predict(raw, deterministic=True)[0], learned)


@pytest.mark.gpu
@pytest.mark.parametrize("env", ["maze", "lander"])
def test_both_tasks_are_solved_on_a_gpu(env):
    result = dqnlab.train(env, device="cuda", quiet=True)
    assert result.solved and result.device == "cuda"
