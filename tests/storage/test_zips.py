import base64
import io
import json
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import dqnlab
from dqnlab.storage.zips import archive
from support import QUICK, Match

PLAIN_SB3 = """
import sys, warnings, numpy as np
sys.modules.update(dqnlab=None, dqnlab_envs=None, dqnlab_tune=None, numba=None)
from stable_baselines3 import DQN
warnings.simplefilter("error")
for number, path in enumerate(sys.argv[1:]):
    saved = np.load(f"{number}.npz")
    assert np.array_equal(DQN.load(path).predict(saved["seen"], deterministic=True)[0], saved["done"])
"""


def rewritten(source, member, change):
    with zipfile.ZipFile(archive.locate(source)) as old, zipfile.ZipFile("changed.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return "changed.zip"


def with_json(**fields):
    return lambda content: json.dumps(json.loads(content) | fields)


def test_plain_sb3_loads_our_zips_and_acts_the_same(python, maze_run, lander_run):
    paths = [maze_run.model_path, lander_run.model_path, *map(archive.locate, archive.SHIPPED)]
    for number, path in enumerate(paths):
        model, env = dqnlab.load(path), dqnlab.make_env(path)
        seen, done = [env.reset(seed=0)[0]], []
        for _ in range(50):
            done.append(model.predict(seen[-1], deterministic=True)[0])
            seen.append(env.step(done[-1])[0])
        np.savez(str(number), seen=seen[:-1], done=done)
    python(PLAIN_SB3, *paths)


@pytest.mark.parametrize("name", archive.SHIPPED)
def test_shipped_models_score_what_their_cards_say(name):
    options = {"maze_kind": "corridor"} if name == "navigator" else {}
    scored = dqnlab.evaluate(name, {"lander": 1000, "maze": 1, "navigator": 1000}[name], **options)
    card = archive.locate(name).with_suffix(".md").read_text(encoding="utf-8")
    stated = float(card.split("mean return ")[1].split()[0].rstrip(","))
    assert scored.mean == pytest.approx(stated, abs=1) and scored.success_rate >= 0.99
    assert name == "lander" or scored.path_ratio <= 1.05


@pytest.mark.parametrize(
    ("env", "network"),
    [
        (lambda: gym.make("CartPole-v1"), {"net_arch": [20, 10, 5], "activation_fn": torch.nn.Tanh}),
        (lambda: gym.make("CartPole-v1"), {"activation_fn": torch.nn.GELU, "optimizer_class": torch.optim.RMSprop}),
        (Match, {}),
        (lambda: Match(True), {}),
    ],
)
def test_stock_zips_load(env, network):
    policy = "MultiInputPolicy" if isinstance(env().observation_space, gym.spaces.Dict) else "MlpPolicy"
    stock = stable_baselines3.DQN(policy, env(), policy_kwargs=network, learning_rate=lambda left: 1e-3, device="cpu")
    stock.learn(200).save("stock")
    ours, seen = dqnlab.load("stock.zip", device="cpu"), stock.policy.obs_to_tensor(env().reset(seed=0)[0])[0]
    assert torch.equal(ours.q_net(seen), stock.q_net(seen)) and ours.observation_space == stock.observation_space


def test_zoo_zips(cli, shared):
    old, ppo = shared / "zips/zoo-dqn-LunarLander-v2.zip", next((shared / "zips").glob("*ppo*"))
    assert dqnlab.evaluate(old, env="LunarLander-v2").mean == pytest.approx(160.2, abs=0.5)
    assert cli("eval", old).refused("--env") and "[256, 256]" in cli("info", old).out
    assert cli("eval", ppo).refused("another algorithm")


class Canary:
    """Unpickling this makes a file."""

    def __reduce__(self):
        return open, ("unpickled", "w")


def test_nothing_is_unpickled_and_no_named_module_is_imported(cli):
    def booby_trap(content):
        data = json.loads(content)
        for field in data.values():
            if isinstance(field, dict) and ":serialized:" in field:
                field[":serialized:"] = base64.b64encode(pickle.dumps(Canary())).decode()
        return json.dumps(data | {"predict": 1})

    assert callable(dqnlab.load(rewritten("lander", "data", booby_trap)).predict)
    torch.save(Canary(), tensors := io.BytesIO())
    assert cli("info", rewritten("lander", "policy.pth", lambda _: tensors.getvalue())).refused("more than tensors")
    Path("named_by_zip.py").write_text("open('imported', 'w')")
    assert cli("eval", rewritten("lander", "dqnlab.json", with_json(env="named_by_zip:A-v0"))).refused("--env")
    assert not Path("unpickled").exists() and not Path("imported").exists() and "named_by_zip" not in sys.modules


def test_bad_zips_are_refused_with_the_cause(cli, monkeypatch):
    Path("text.zip").write_text("hello")
    Path("cut.zip").write_bytes(archive.locate("maze").read_bytes()[:5000])
    stable_baselines3.PPO("MlpPolicy", "CartPole-v1", device="cpu").save("ppo")
    assert cli("eval", "missing.zip").refused("no such file")
    assert cli("eval", "text.zip").refused("not a zip") and cli("watch", "cut.zip").refused("cut short")
    assert cli("info", "ppo.zip").refused("another algorithm")
    assert cli("eval", "lander", "--env", "CartPole-v1").refused("another environment")
    assert cli("train", "maze", "--init", "lander").refused("another environment")
    assert cli("info", rewritten("maze", "dqnlab.json", with_json(format=7))).refused("format version 7")
    monkeypatch.setattr(archive, "MOST_UNPACKED_BYTES", 1000)
    assert cli("info", "maze").refused("limit")


def test_eval_as_json_on_another_maze(cli):
    Path("line.txt").write_text("S....G")
    scored = json.loads(cli("eval", "navigator", "--maze", "line.txt", "--json", "--episodes", 2).out)
    assert (scored["success_rate"], scored["shortest_path"]) == (1, 41)
    assert scored["path_ratio"] == scored["path_length"] / 41


def test_plain_sb3_loads_a_dict_zip_trained_on_n_steps():
    result = dqnlab.train("Match-v0", env_kwargs={"as_dict": True}, n_steps=3, steps=10_000, **QUICK)
    model, shown = stable_baselines3.DQN.load(result.model_path), [Match(True).reset(seed=n)[0] for n in range(12)]
    assert [model.predict(one, deterministic=True)[0] for one in shown] == [one["number"] for one in shown]


def test_a_zip_that_was_unpacked_or_packed_again(cli):
    shutil.unpack_archive(archive.locate("maze"), "packed/agent")
    Path("packed/__MACOSX/agent").mkdir(parents=True)
    Path("packed/__MACOSX/agent/._policy.pth").write_bytes(b"resource fork")
    shutil.make_archive("again", "zip", "packed")
    assert dqnlab.evaluate("packed/agent", 1) == dqnlab.evaluate("again.zip", 1) == dqnlab.evaluate("maze", 1)
    assert dqnlab.train("maze", init="packed/agent", steps=8, **QUICK).solved


def test_load_keeps_the_mirror(lander_run):
    mirror = {"signs": [-1, -1, -1, -1], "actions": [1, 0]}
    dqnlab.DQN("MlpPolicy", gym.make("CartPole-v1"), mirror=mirror).save("model")
    assert dqnlab.load("model.zip").mirror == mirror and dqnlab.load(lander_run.folder).mirror["actions"] == [
        0,
        3,
        2,
        1,
    ]


@pytest.mark.parametrize("statistics", ["vec_normalize.pkl", "CartPole-v1/vecnormalize.pkl"])
@pytest.mark.parametrize("norm_obs", [True, False])
def test_a_zip_trained_on_normalised_observations_is_not_scored_on_raw_ones(cli, statistics, norm_obs):
    env = VecNormalize(make_vec_env("CartPole-v1"), norm_obs=norm_obs)
    stable_baselines3.DQN("MlpPolicy", env, device="cpu").save("stock")
    dqnlab.DQN("MlpPolicy", env).save("apart/ours")
    Path(statistics).parent.mkdir(exist_ok=True)
    env.save(statistics)
    for source in ("stock.zip", "apart/ours.zip"):
        said = cli("eval", source, "--env", "CartPole-v1", "--episodes", 1)
        assert said.refused("VecNormalize") if norm_obs else said.code == 0
