"""Small environments, and helpers that several test files share."""

import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqnlab.storage import checkpoint
from dqnlab.tasks.resolving import resolve
from dqnlab.training.trainer import Trainer

FIXTURES = Path(__file__).parent / "fixtures"
QUICK = {"quiet": True, "pictures": False, "eval_episodes": 10, "screen_episodes": 3}
QUICK_FLAGS = ("--quiet", "--no-pictures", "--eval-episodes", 10, "--screen-episodes", 3)


class Counter(gym.Env):
    """Observes how many steps it has taken, and pays that much."""

    observation_space, action_space = spaces.Box(0, 1000, (1,)), spaces.Discrete(2)

    def __init__(self, length=4, terminates=True, truncates=False, spoil=None):
        self.length, self.terminates, self.truncates, self.spoil = length, terminates, truncates, spoil

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        last = self.count == self.length
        observation = np.nan if last and self.spoil == "observation" else self.count
        reward = np.nan if last and self.spoil == "reward" else self.count
        if self.spoil == "unrepeatable":
            reward += np.random.default_rng().random()
        return np.array([observation], np.float32), reward, last and self.terminates, last and self.truncates, {}


class Match(gym.Env):
    """Pays 1 for naming the number that it shows, in a Discrete or a Dict observation."""

    action_space = spaces.Discrete(3)

    def __init__(self, as_dict=False):
        self.as_dict = as_dict
        parts = {"number": spaces.Discrete(3), "noise": spaces.Box(-1, 1, (2,))}
        self.observation_space = spaces.Dict(parts) if as_dict else spaces.Discrete(3)

    def _show(self):
        self.number = int(self.np_random.integers(3))
        noise = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return {"number": self.number, "noise": noise} if self.as_dict else self.number

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action == self.number)
        return self._show(), reward, False, False, {}


gym.register("Counter-v0", Counter)
gym.register("Match-v0", Match, max_episode_steps=10, reward_threshold=9.5)


def final_tensors(folder):
    """Both networks and Adam's state, as bytes."""
    state = checkpoint.read(Path(folder, "checkpoint.npz"))
    return [array.tobytes() for array in state["trainer"]["learner"]["tensors"]]


def trained(**settings):
    (trainer := Trainer(resolve(settings))).run()
    return trainer


def contents(folder):
    """Every file's bytes, but for the empty locks."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.stat().st_size}


def launch(module, *words):
    command = [sys.executable, "-c", f"from {module}.cli import main; main()", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
