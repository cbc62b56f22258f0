import json
import os
import time
import tomllib
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import dqnlab
from support import FIXTURES, QUICK, QUICK_FLAGS, Counter, final_tensors, trained

U_TURN = "#######\n#S#G..#\n#.###.#\n#.....#\n#######\n"


def test_a_maze_run_leaves_a_whole_folder(maze_run):
    result = json.loads((maze_run.folder / "result.json").read_text())
    assert (result["solved"], result["device"], result["backend"]) == (True, "cpu", "compiled")
    assert result["evaluation"]["path_ratio"] <= 1.1 and result["env_steps"] > 0 and result["seconds"] > 0
    pictures = {"curve.png", "returns.png", "values.png", "explored.png", "values.gif"}
    assert pictures | {"model.zip", "config.toml", "checkpoint.npz"} <= set(os.listdir(maze_run.folder))
    tags = EventAccumulator(str(maze_run.folder / "tensorboard")).Reload().Tags()["tensors"]
    assert set(tags) == {
        "rollout/ep_rew_mean",
        "eval/greedy_score",
        "train/loss",
        "train/q_value",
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


@pytest.mark.parametrize("maze", ["contest/*", "contest-large/*", "pictures/normal.png"])
def test_mazes_that_people_have_are_solved_by_default(shared, maze):
    result = dqnlab.train("maze", maze=min(shared.glob(f"mazes/{maze}")), quiet=True, pictures=False)
    assert result.solved and result.evaluation.path_ratio <= 1.05


@pytest.mark.parametrize("options", [{"reward": "course"}, {"reward": "sparse"}])
def test_the_maze_is_solved_under_its_other_rewards(options):
    assert dqnlab.train("maze", env_kwargs=options, steps=20_000, **QUICK).solved


@pytest.mark.parametrize("settings", [{"dueling": True}, {"env_kwargs": {"observation": "position"}}])
def test_the_maze_gets_a_network_where_a_table_cannot_serve(settings):
    assert not trained(env="maze", steps=10, **settings).settings.tabular


def test_the_mazes_network_solves_a_corridor():
    assert dqnlab.train("maze", maze=2, tabular=False, steps=100_000, **QUICK).solved


def test_an_earlier_maze_zip_still_runs_and_can_be_trained_on():
    zipped = FIXTURES / "maze-study-2/best-run/model.zip"
    result = dqnlab.train("maze", init=zipped, steps=8, **QUICK)
    assert result.evaluation == dqnlab.evaluate(zipped, 10)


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


@pytest.mark.gpu
@pytest.mark.parametrize("env", ["maze", "lander"])
def test_both_tasks_are_solved_on_a_gpu(env):
    result = dqnlab.train(env, device="cuda", quiet=True)
    assert result.solved and result.device == "cuda"


def test_a_diverged_run_keeps_a_finite_policy_and_says_so():
    """It starts as the shipped lander, and its first update is not finite."""
    result = dqnlab.train("lander", init="lander", reward_scale=1e15, reward_shift=1e15, early_stop=False, **QUICK)
    assert result.ending == "diverged" and "diverged" in str(result) and result.evaluation.mean > 230


def test_compiling_does_not_count_as_training_time(monkeypatch):
    from numba.core import event

    def step(self, action, step=Counter.step):
        if self.count == 2 and not compiled:
            with event.trigger_event("numba:compiler_lock"):
                compiled.append(time.sleep(1))
        return step(self, action)

    compiled = []
    monkeypatch.setattr(Counter, "step", step)
    assert trained(env="Counter-v0", steps=10).clock.seconds < 1 and compiled


def test_a_notebook_gets_short_results_and_a_list_of_names(maze_run):
    assert len(repr(maze_run)) < 300 and len(repr(maze_run.evaluation)) < 300
    assert {"train", "compare", "DQN"} <= set(dir(dqnlab)) and all(getattr(dqnlab, name) for name in dir(dqnlab))
