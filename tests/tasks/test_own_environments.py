import importlib
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
from gymnasium import spaces
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor

import dqnlab
from dqnlab.parallel import groups
from dqnlab.tasks import callables
from dqnlab_tune.plan import make_plan
from dqnlab_tune.requests import Request, SweepOptions
from dqnlab_tune.sweeps.design import make_design
from support import QUICK, QUICK_FLAGS, Match, final_tensors

SHORT = QUICK | {"steps": 300, "learning_starts": 100, "eval_every": 100, "early_stop": False}


class Picky(Match):
    """The action after the right one is illegal. Its observations may hold text, and its actions have two parts."""

    def __init__(self, source="info", parts=False, text=False):
        super().__init__()
        self.source, self.parts, self.text = source, parts, text
        self.action_space = spaces.MultiDiscrete([3, 2]) if parts else spaces.Discrete(3)
        shown = {"number": spaces.Discrete(3, start=int(text))}
        shown |= {"action_mask": spaces.MultiBinary(3 + 2 * parts)} if source == "observation" else {}
        self.observation_space = spaces.Dict(shown | ({"hint": spaces.Text(9)} if text else {}))
        if source == "method":
            self.action_masks = self._mask

    def _mask(self):
        return np.int8([*(np.arange(3) != (self.number + 1) % 3), *[0, 1] * self.parts])

    def _shown(self):
        every = {"number": self.number + self.text, "action_mask": self._mask(), "hint": "name it"}
        info = {"action_mask": self._mask()} if self.source == "info" else {}
        return {key: every[key] for key in self.observation_space}, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._shown()

    def step(self, action):
        first, *rest = np.ravel(action)
        assert self.action_space.contains(action) and self._mask()[first] and all(rest), "illegal"
        reward = super().step(first)[1]
        observation, info = self._shown()
        return observation, reward, False, False, info


gym.register("Picky-v0", Picky, max_episode_steps=10, reward_threshold=9.5)


@pytest.mark.parametrize("source", ["info", "method", "observation"])
@pytest.mark.parametrize("unusual", [False, True])
def test_no_illegal_action_reaches_the_environment(cli, source, unusual):
    arguments = f"source={source}", f"parts={unusual}", f"text={unusual}"
    said = cli("train", "Picky-v0", "--env-kwargs", *arguments, "--steps", 5000, "--out", "a", *QUICK_FLAGS)
    assert said.out.startswith("Solved") and ("not numbers: hint." in said.err) == unusual
    assert cli("resume", "a", "--no-early-stop", "--steps", dqnlab.resume("a").env_steps + 25).code == 0
    assert dqnlab.evaluate("a", 5).mean == 10


def test_groups_studies_and_sweeps_say_once_what_is_left_out(capsys):
    request = Request.create("Picky-v0", {"env_kwargs": {"text": True}}, None, None, None, None)
    for lay_out in (
        lambda: groups.prepare(request.start, 2, "group"),
        lambda: make_plan(request.start),
        lambda: make_design(request, request.start, SweepOptions({"tau": [0.1, 1.0]}, 2, False, (), None)),
    ):
        lay_out()
        assert capsys.readouterr().err.count("not numbers: hint.") == 1


def test_too_many_combinations_of_actions_are_refused():
    def make():
        (env := Match()).action_space = spaces.MultiBinary(11)
        return env

    with pytest.raises(dqnlab.InputError, match="2,048 combinations"):
        dqnlab.train(make)


@pytest.mark.parametrize(
    "flags", ["--double-q", "--dueling", "--quantiles 5", "--layer-norm", "--priority-exponent 0.6"]
)
def test_each_extension_runs_compiled_resumes_and_loads_in_plain_sb3(cli, flags):
    words = "train", "CartPole-v1", "--preset", "plain", *flags.split(), *QUICK_FLAGS, "--out"
    assert cli(*words, "whole", "--steps", 400).code == cli(*words, "parts", "--steps", 200).code == 0
    result = dqnlab.resume("parts", steps=400, quiet=True)
    assert final_tensors("parts") == final_tensors("whole") and '"compiled"' in Path("parts/result.json").read_text()
    seen = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    ours, stock = (load(result.model_path) for load in (dqnlab.load, stable_baselines3.DQN.load))
    assert np.array_equal(ours.predict(seen, deterministic=True)[0], stock.predict(seen, deterministic=True)[0])


def test_a_lambda_is_known_to_its_process_and_can_be_given_again(cli):
    def make(length):
        return lambda: gym.make("Counter-v0", length=length)

    doubled = [lambda env: gym.wrappers.TransformReward(env, lambda reward: 2 * reward)]
    runs = [dqnlab.train(make(length), wrappers=doubled, **SHORT) for length in (2, 3)]
    assert [dqnlab.evaluate(run.model_path, 1).mean for run in runs] == [6, 12]
    assert dqnlab.resume(runs[0].folder, steps=400, quiet=True).evaluation.mean == 6
    callables.given.clear()
    assert all(cli(command, runs[0].folder).refused("cannot be imported") for command in ("resume", "eval"))
    assert dqnlab.evaluate(runs[0].folder, 1, env=make(2), wrappers=doubled).mean == 6
    assert dqnlab.resume(runs[0].folder, env=make(2), wrappers=doubled, steps=500, quiet=True).env_steps == 500


def test_importable_code_resumes_from_the_command_line_and_is_never_run_for_a_zip_alone(cli, monkeypatch):
    Path("factories.py").write_text("import gymnasium as gym\ndef make(): return gym.make('CartPole-v1')")
    monkeypatch.syspath_prepend(".")
    stacked = partial(gym.wrappers.FrameStackObservation, stack_size=2)
    dqnlab.train(importlib.import_module("factories").make, wrappers=[stacked], out="a", **SHORT)
    callables.given.clear()
    del sys.modules["factories"]
    assert cli("eval", "a/model.zip").refused("--env 'factories.make()'", "FrameStackObservation(stack_size=2)")
    assert "factories" not in sys.modules and cli("eval", "a", "--episodes", 1).code == 0
    words = "factories.make()", "--wrappers", "gymnasium.wrappers.FrameStackObservation(2)"
    assert cli("train", *words, "--config", "a/config.toml", "--steps", 400, "--out", "b").code == 0
    assert cli("resume", "a", "--steps", 400).code == 0 and final_tensors("a") == final_tensors("b")


def test_a_bracket_in_an_argument_does_not_hide_which_code_a_zip_needs(cli, monkeypatch):
    Path("rules.py").write_text("def keep(env, rule): return env")
    monkeypatch.syspath_prepend(".")
    dqnlab.train("CartPole-v1", wrappers=["rules.keep(rule='x<1')"], out="a", **SHORT)
    assert cli("eval", "a/model.zip").refused("--wrappers", "x<1") and cli("eval", "a", "--episodes", 1).code == 0


@pytest.mark.parametrize(
    ("wrapper", "cause"),
    [("os.mkdir('ran')", "neither"), ("nowhere.Wrapper", "cannot import"), ("a.B(open('ran', 'w'))", "plain values")],
)
def test_text_can_name_only_wrappers(cli, wrapper, cause):
    assert cli("train", "CartPole-v1", "--wrappers", wrapper).refused(cause) and not Path("ran").exists()


def test_one_environment_is_not_shared_between_training_and_scoring():
    env = gym.make("CartPole-v1")
    for given, cause in ((env, "a function that makes one"), (lambda: env, "a new environment each time")):
        with pytest.raises(dqnlab.InputError, match=cause):
            dqnlab.train(given)


def test_sb3s_callbacks_see_a_model_that_takes_raw_observations():
    evaluation = EvalCallback(Monitor(gym.make("LunarLander-v3")), eval_freq=100, n_eval_episodes=5, verbose=0)
    dqnlab.train("lander", init="lander", steps=100, callback=[evaluation, CheckpointCallback(100, "kept")], **QUICK)
    assert (
        evaluation.last_mean_reward > 200 and dqnlab.evaluate("kept/rl_model_100_steps.zip", 5, env="lander").mean > 200
    )


def test_a_callback_stops_a_run_which_can_go_on():
    settings = SHORT | {"env": "CartPole-v1", "train_freq": 4}
    stopped = dqnlab.train(callback=lambda found, _: found["self"].num_timesteps < 150, out="parts", **settings)
    assert (stopped.ending, stopped.env_steps) == ("callback", 152)
    assert dqnlab.resume("parts", quiet=True).evaluation == dqnlab.train(out="whole", **settings).evaluation
    assert final_tensors("parts") == final_tensors("whole")
