import base64
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch

import dqnlab
from dqnlab import archive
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


def test_plain_sb3_loads_a_dict_zip_trained_on_n_steps():
    result = dqnlab.train("Match-v0", env_kwargs={"as_dict": True}, steps=100, **QUICK)
    assert stable_baselines3.DQN.load(result.model_path).predict(Match(True).reset()[0])[0] in range(3)


@pytest.mark.parametrize("name", archive.SHIPPED)
def test_shipped_models_score_what_their_cards_say(name):
    scored = dqnlab.evaluate(name, {"lander": 1000, "maze": 1, "navigator": 1000}[name])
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
