"""dqnlab, stock SB3 and SBX in turn at equal settings. SBX and QR-DQN need the `bench` extra."""

import argparse
import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import stable_baselines3
import torch
from threadpoolctl import threadpool_limits
from torch import nn

import dqnlab
from common import heading, in_turn, lander_model, learn_timer, ratio, seconds, show, target, update_timer

# Width, batch, and the least ratio to stock SB3.
UPDATES = [(64, 64, 30), (128, 128, None), (256, 128, 3), (512, 128, None)]
# Settings that differ from RL Zoo's, steps in a round, and the least ratios to SB3 and SBX.
SMALL: dict[str, Any] = {"policy_kwargs": {"net_arch": [64, 64]}, "batch_size": 64}
LEARNING = {
    "64 × 64, batch 64, 1 update each step": (SMALL | {"train_freq": 1, "gradient_steps": 1}, 1200, (20, 6)),
    "64 × 64, batch 64, 4 every 4 steps": (SMALL, 1200, (20, 6)),  # which suits SBX better
    "256 × 256, batch 128, 4 every 4 steps": ({}, 800, (7, 3)),
}


def sgemm_rate() -> float:
    square = np.ones((1024, 1024), np.float32)
    return 2 * 1024**3 / min(seconds(lambda: square @ square) for _ in range(10))


def updates() -> None:
    rows, rate = [], sgemm_rate()
    for width, batch, least in UPDATES:
        make, count = partial(update_timer, width=width, batch=batch), 12_800 // width
        timers = make(dqnlab.DQN), make(dqnlab.DQN, backend="torch"), make(stable_baselines3.DQN)
        ours, on_torch, stock = in_turn([partial(timers[0], 5 * count), *(partial(t, count) for t in timers[1:])])
        # Two forward passes, the weights' gradients, and the gradients of the hidden layers' outputs.
        floor = 2 * batch * (4 * width * (8 + width + 4) - 8 * width) / rate
        over = median(ours) / floor
        rows.append(
            [
                f"{width} × {width}, batch {batch}",
                f"{median(ours) * 1e6:,.0f}",
                f"{median(stock) * 1e6:,.0f}",
                ratio(stock, ours, least),
                ratio(stock, on_torch, 1.5 if width == 64 else None),
                f"{over:.2f}; {target('≤ 1.5', over <= 1.5)}",
            ]
        )
    floor_title = f"over the floor at {rate / 1e9:.0f} GFLOP/s"
    show(["gradient step", "dqnlab µs", "SB3 µs", "× SB3", "torch back end × SB3", floor_title], rows)


def learning() -> None:
    kinds: list[Any] = [dqnlab.DQN, stable_baselines3.DQN]
    if find_spec("sbx"):
        import sbx

        kinds.append(sbx.DQN)
    rows = []
    for name, (options, steps, least) in LEARNING.items():
        # Past compiling, and with epsilon fixed so that nine actions in ten are greedy.
        models = [lander_model(kind, **options).learn(1000) for kind in kinds]
        for model in models:
            model.exploration_schedule = lambda _: 0.1
        work = [partial(model.learn, steps, reset_num_timesteps=False) for model in models]
        ours, *peers = in_turn([partial(seconds, one) for one in work])
        rates = [f"{steps / median(times):,.0f}" for times in (ours, *peers)]
        rows.append([name, *rates, *(ratio(peer, ours, bar) for peer, bar in zip(peers, least, strict=False))])
    names = ["SB3", "SBX"][: len(kinds) - 1]
    show(["learn() on LunarLander", "dqnlab steps/s", *names, *(f"× {name}" for name in names)], rows)


def variants() -> None:
    """SB3 has no dueling head, double Q or priorities, so its plain DQN, which does less, stands in."""
    small: dict[str, Any] = SMALL | {"train_freq": 1, "gradient_steps": 1}
    stock = partial(lander_model, stable_baselines3.DQN, **small)
    normalized = {"net_arch": [64, 64], "activation_fn": lambda: nn.Sequential(nn.LayerNorm(64), nn.ReLU())}
    peers: list[tuple[dict[str, Any], Any]] = [
        ({"double_q": True}, stock),
        ({"priority_exponent": 0.6}, stock),
        ({"dueling": True}, stock),
        ({"layer_norm": True}, partial(stock, policy_kwargs=normalized)),
    ]
    if find_spec("sb3_contrib"):
        from sb3_contrib import QRDQN

        for count in (10, 50, 200):
            options: dict[str, Any] = small | {"policy_kwargs": {"net_arch": [64, 64], "n_quantiles": count}}
            peers.append(({"quantiles": count}, partial(lander_model, QRDQN, **options)))
    rows = []
    for option, peer in peers:
        model = lander_model(dqnlab.DQN, **small | option)
        ours, theirs = in_turn([learn_timer(model, 1500), learn_timer(peer(), 150)])
        name = ", ".join(f"{key}={value}" for key, value in option.items())
        rows.append([name, f"{1 / median(ours):,.0f}", f"{1 / median(theirs):,.0f}", ratio(theirs, ours, 10)])
    show(["learn() on LunarLander, 64 × 64", "dqnlab steps/s", "SB3 or sb3-contrib", "× that"], rows)


def defaults() -> None:
    def timer(kind: Any, env: Any, steps: int) -> Any:
        return learn_timer(kind("MlpPolicy", env, seed=0, device="cpu"), steps)

    rows = []
    for name, least in (("CartPole-v1", None), ("Taxi-v4", 20), ("LunarLander-v3", None)):
        timers = [timer(dqnlab.DQN, env, 6000) for env in (gym.make(name), name)]
        ours, by_id, stock = in_turn([*timers, timer(stable_baselines3.DQN, gym.make(name), 600)])
        rows.append([name, f"{1 / median(ours):,.0f}", ratio(stock, ours, least), ratio(ours, by_id, 0.9)])
    show(["learn() with SB3's defaults", "dqnlab steps/s", "× SB3", "given the id × given the environment"], rows)


def tables() -> None:
    """The worst case for the cache: a full buffer whose states are spread evenly over the table."""
    rows, rng = [], np.random.default_rng(0)
    for states, stored in ((2500, 50_000), (10_000, 200_000), (90_000, 1_000_000)):
        env = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), int, gym.spaces.Discrete(states))
        model = dqnlab.DQN("MlpPolicy", env, tabular=True, policy_kwargs={"net_arch": []}, buffer_size=stored)
        buffer: Any = model.learn(200).replay_buffer
        buffer.observations[:] = rng.integers(states, size=buffer.observations.shape)
        buffer.next_observations[:] = (buffer.observations + 1) % states
        buffer.actions[:], buffer.rewards[:], buffer.full = rng.integers(4, size=buffer.actions.shape), -1, True
        times = in_turn([partial(seconds, partial(model.train, 2**20 // batch, batch)) for batch in (256, 4096)])
        rows.append([f"{states:,} states, {stored:,} stored", *(f"{median(t) / 2**20 * 1e9:.1f}" for t in times)])
    show(["a table's update, with its draw", "ns a sample, batch 256", "batch 4,096"], rows)


def second_core() -> None:
    def timer(width: int, threads: int) -> Any:
        torch.set_num_threads(threads)
        return partial(update_timer(dqnlab.DQN, width, 128), 100_000_000 // width**2)

    rows = []
    for width in (256, 512):
        timers = [timer(width, 1), timer(width, 2)]
        one, two = in_turn(timers)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                crowded = in_turn(timers)
            finally:
                rival.kill()
        rows.append([f"{width} × {width}", ratio(one, two, None), ratio(crowded[0], crowded[1], None)])
    show(["gradient step", "two threads × one", "beside a busy process"], rows)


def pin(cpus: list[int]) -> None:
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, cpus)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    heading()
    available = sorted(os.sched_getaffinity(0))
    if len(available) > 1:
        second_core()
    threadpool_limits(1)
    torch.set_num_threads(1)
    pin(available[:1])  # JAX sizes its pool from this
    updates()
    learning()
    defaults()
    variants()
    tables()
