"""The generic preset on tasks that it knows nothing about, beside stock SB3 at its defaults and at RL Zoo's settings.

Each run gets the task's budget in steps. Its saved zip is then scored on episodes that training never saw.
"""

import argparse
import tempfile
from statistics import fmean, median
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch

import dqnlab
from common import ZOO, across_cores, heading, show, spread
from dqnlab.agent.building import policy_name
from dqnlab.common.control import Control
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab.tasks.episodes import play_episode
from dqnlab.tasks.spec import EnvSpec

FIRST = 9000  # the preset was tuned on seeds below this


class Task(NamedTuple):
    env: str
    steps: int
    target: float | None  # None for within 2% of the optimum
    kwargs: dict[str, Any] = {}  # noqa: RUF012
    episodes: int = 100
    zoo: dict[str, Any] | None = None  # RL Zoo's settings, where it has some
    zoo_steps: int = 0
    reward_factor: float = 1.0


def _zoo(rate: float, batch: int, buffer: int, gamma: float, target: int, rounds: Any, epsilon: Any) -> dict[str, Any]:
    names = "learning_rate batch_size buffer_size gamma target_update_interval train_freq gradient_steps"
    values = dict(zip(names.split(), (rate, batch, buffer, gamma, target, *rounds), strict=True))
    return (
        ZOO
        | values
        | {"learning_starts": 1000, "exploration_fraction": epsilon[0], "exploration_final_eps": epsilon[1]}
    )


def _in_other_units(task: Task, reward_factor: float) -> Task:
    inner = task.kwargs if task.env == "projects:Disguised-v0" else {"task": task.env}
    kwargs = inner | {"reward_factor": reward_factor}
    return task._replace(env="projects:Disguised-v0", kwargs=kwargs, reward_factor=reward_factor)


_CARTPOLE_ZOO = _zoo(2.3e-3, 64, 100_000, 0.99, 10, (256, 128), (0.16, 0.04))
_MOUNTAINCAR_ZOO = _zoo(4e-3, 128, 10_000, 0.98, 600, (16, 8), (0.2, 0.07))
_LANDER = Task("projects:Disguised-v0", 150_000, 200, {"task": "LunarLander-v3"}, zoo=ZOO, zoo_steps=100_000)
TASKS = {
    "cartpole": Task("CartPole-v1", 25_000, 500, zoo=_CARTPOLE_ZOO, zoo_steps=50_000),
    "acrobot": Task("Acrobot-v1", 50_000, -76.6, episodes=1000, zoo=ZOO, zoo_steps=100_000),
    "mountaincar": Task("MountainCar-v0", 60_000, -100.8, episodes=1000, zoo=_MOUNTAINCAR_ZOO, zoo_steps=120_000),
    "lander": _LANDER,
    "windy-lander": _LANDER._replace(steps=300_000, kwargs=_LANDER.kwargs | {"enable_wind": True}),
    "empty": Task("minigrid:MiniGrid-Empty-Random-6x6-v0", 100_000, 0.9),
    "lavagap": Task("minigrid:MiniGrid-LavaGapS7-v0", 100_000, 0.9),
    "doorkey": Task("minigrid:MiniGrid-DoorKey-6x6-v0", 100_000, 0.9),
    "unlock": Task("minigrid:MiniGrid-Unlock-v0", 100_000, 0.9),
    "cliffwalking": Task("CliffWalking-v1", 50_000, None, {"max_episode_steps": 1000}, episodes=1),
    "taxi": Task("Taxi-v4", 50_000, None),
    "frozenlake": Task("FrozenLake8x8-v1", 300_000, None),
    "stock": Task("projects:Stock-v0", 50_000, None, episodes=1000),
    "queues": Task("projects:Queues-v0", 50_000, None, episodes=200),
    "tictactoe": Task("projects:TicTacToe-v0", 50_000, None, episodes=3000),
    "battery": Task("projects:Battery-v0", 50_000, None, episodes=500),
    "seats": Task("projects:Seats-v0", 50_000, None, episodes=500),
    "jobs": Task("projects:Jobs-v0", 50_000, None, episodes=3000),
    "machine": Task("projects:Machine-v0", 50_000, None, episodes=300),
    "fishery": Task("projects:Fishery-v0", 50_000, None, episodes=300),
    "nim": Task("projects:Nim-v0", 50_000, None, episodes=3000),
    "courier": Task("projects:Courier-v0", 50_000, None, episodes=500),
    "seller": Task("held_out:Seller-v0", 50_000, None, episodes=5000),
    "unlock-pickup": Task("minigrid:MiniGrid-UnlockPickup-v0", 100_000, 0.9),
}
TASKS |= {
    f"{name}-units": _in_other_units(TASKS[name], factor)
    for name, factor in (("cartpole", 1e-3), ("mountaincar", 1e3), ("lavagap", 1e3), ("lander", 1e-3))
}


def exact_return(task: Task, model: Any = None) -> float:
    """From the environment's table of transitions: the expected return of a model's policy, or of the best."""
    env = gym.make(task.env, **task.kwargs)
    inner: Any = env.unwrapped
    states, actions = len(inner.P), len(inner.P[0])
    rewards, moves = np.zeros((states, actions)), np.zeros((states, actions, states))
    for state, action in np.ndindex(states, actions):
        for chance, following, reward, terminated in inner.P[state][action]:
            rewards[state, action] += chance * reward
            moves[state, action, following] += chance * (not terminated)
    chosen = model and model.predict(np.arange(states), deterministic=True)[0]  # with no mask, as in plain SB3
    values = np.zeros(states)
    for _ in range(env.spec.max_episode_steps):  # type: ignore[arg-type, union-attr]
        q = rewards + moves @ values
        values = q[np.arange(states), chosen] if model else q.max(axis=1)
    return float(inner.initial_state_distrib @ values)


def _has_table(task: Task) -> bool:
    return task.target is None and ":" not in task.env


def optimum(task: Task) -> float:
    return exact_return(task) if _has_table(task) else gym.make(task.env).unwrapped.best_return()  # type: ignore[attr-defined]


def _ours(task: Task, seed: int) -> tuple[float, int]:
    # A run stops at its target, with the margin that the stopping rule asks for, or else spends its budget.
    target = (1e15 if task.target is None else task.target * task.reward_factor) - 1e-9
    settings: dict[str, Any] = {"env_kwargs": task.kwargs, "steps": task.steps, "seed": seed, "target": target}
    with tempfile.TemporaryDirectory() as folder:
        run = dqnlab.train(task.env, out=folder, quiet=True, pictures=False, **settings)
        if _has_table(task):
            return exact_return(task, dqnlab.load(folder)), run.env_steps
        scored = run.evaluation if task.episodes == run.evaluation.episodes else dqnlab.evaluate(folder, task.episodes)
        return scored.mean, run.env_steps


def _stock(task: Task, seed: int, options: dict[str, Any], steps: int) -> tuple[float, int]:
    spec = EnvSpec.create(task.env, task.kwargs)
    env = spec.open().env
    model = stable_baselines3.DQN(policy_name(env.observation_space, False), env, seed=seed, device="cpu", **options)
    model.learn(steps)
    if _has_table(task):
        return exact_return(task, model), steps
    seeds, env = range(FIRST_TEST_SEED, FIRST_TEST_SEED + task.episodes), spec.open().env
    played = (play_episode(lambda seen, _: int(model.predict(seen, deterministic=True)[0]), env, one) for one in seeds)
    return fmean(episode.total for episode in played), steps


def run(job: tuple[str, str, int], _: Control | None = None) -> tuple[float, int]:
    """The score in the task's usual units, and the steps taken."""
    name, agent, seed = job
    task = TASKS[name]
    torch.set_flush_denormal(agent != "generic")
    if agent == "generic":
        score, steps = _ours(task, seed)
    else:
        score, steps = _stock(task, seed, *((task.zoo or {}, task.zoo_steps) if agent == "zoo" else ({}, task.steps)))
    return score / task.reward_factor, steps


def row(name: str, agent: str, results: list[tuple[float, int]]) -> list[Any]:
    task, (scores, steps) = TASKS[name], zip(*results, strict=True)
    best = optimum(task) if task.target is None else 0.0
    target = best - 0.02 * abs(best) if task.target is None else task.target
    verdict = "met" if median(scores) >= target - 1e-6 else "MISSED"
    return [name, agent, len(scores), spread(scores, ".5g"), spread(steps, ",.0f"), f"{target:.5g}", verdict]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=["all", *TASKS])
    parser.add_argument("--agents", nargs="+", choices=("generic", "sb3", "zoo"), default=("generic", "sb3", "zoo"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=FIRST)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    heading()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for name in TASKS if "all" in arguments.tasks else arguments.tasks:
        agents = [agent for agent in arguments.agents if agent != "zoo" or TASKS[name].zoo]
        rows = [row(name, agent, across_cores(run, [(name, agent, seed) for seed in seeds])) for agent in agents]
        show(["task", "agent", "seeds", "score", "steps", "target", ""], rows)
