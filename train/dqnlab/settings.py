"""Every setting of a run. Each is also a flag, a TOML key and a keyword of `dqnlab.train`."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, get_args, get_origin

from dqnlab.common.errors import InputError, unknown

_TINY = 1e-12  # stands for "above 0"


def _setting(default: Any, help: str, low: float = -math.inf, high: float = 1e15, **more: Any) -> Any:
    return field(default_factory=lambda: default, metadata={"help": help, "low": low, "high": high} | more)


@dataclass(frozen=True)
class Settings:
    """Each preset changes some of the defaults here."""

    env: str = _setting("", "maze, lander or a Gymnasium id", group="task")
    env_kwargs: dict = _setting({}, "keyword arguments for the environment, as KEY=VALUE")
    maze: str = _setting("", "a corridor maze's seed, a maze file, or perfect:SIZE:SEED")
    preset: str = _setting("default", "the settings to start from")
    seed: int = _setting(0, "the same seed gives the same run", 0, 2**32 - 1)
    steps: int = _setting(300_000, "the budget, in environment steps", 1)
    max_episodes: int = _setting(0, "a budget in episodes too; 0 for none", 0)
    init: str = _setting("", "start from this zip's network and weights")
    device: str = _setting("auto", "where the network learns", choices=("auto", "cpu", "cuda"))
    envs: int = _setting(1, "copies of the environment; other settings count their steps together", 1, 4096)

    net_arch: tuple[int, ...] = _setting((64, 64), "the hidden layers' widths", 1, 16384, group="learning")
    activation: str = _setting("relu", "the hidden layers' activation", choices=("relu", "tanh"))
    loss: str = _setting("huber", "the loss on TD errors", choices=("huber", "mse"))
    learning_rate: float = _setting(1e-3, "Adam's rate at the start", _TINY, 1e6)
    learning_rate_decay: float = _setting(0.2, "the rate's final share of that", _TINY, 1)
    schedule_steps: int = _setting(100_000, "steps until the rate and the priorities' correction are final", 1)
    max_grad_norm: float = _setting(10.0, "gradients are clipped to this norm", _TINY)
    gamma: float = _setting(0.99, "the discount", 0, 1)
    n_steps: int = _setting(3, "rewards in each return", 1, 1000)
    double_q: bool = _setting(True, "the online network chooses the next action, and the target values it")
    advantage: float = _setting(0.0, "advantage learning: widens the gaps between actions", 0, 0.999)
    batch_size: int = _setting(128, "transitions in each update", 1, 2**20)
    growing_batch: bool = _setting(False, "a batch is no larger than the buffer's contents")
    train_freq: int = _setting(1, "steps between rounds of updates", 1, 10**6)
    gradient_steps: int = _setting(1, "updates in each round", 1, 10**6)
    target_update_interval: int = _setting(10, "steps between updates of the target network", 1)
    tau: float = _setting(0.1, "how far the target moves each time; 1 copies", _TINY, 1)

    buffer_size: int = _setting(100_000, "transitions kept", 1, group="replay and exploration")
    learning_starts: int = _setting(1000, "random steps before the first update", 0)
    priority_exponent: float = _setting(0.0, "prioritised replay, usually 0.6; 0 samples evenly", 0, 1)
    exploration_initial_eps: float = _setting(1.0, "epsilon at the start", 0, 1)
    exploration_final_eps: float = _setting(0.05, "epsilon at the end of its decay", 0, 1)
    exploration_steps: int = _setting(10_000, "the length of epsilon's decay, or its time constant", 1)
    exploration_shape: str = _setting(
        "linear",
        "course is the classic maze agent's timetable of epsilons and episode lengths",
        choices=("linear", "exponential", "course"),
    )
    wander: int = _setting(0, "steps towards seldom seen observations, on meeting one twice in an episode", 0)
    hold_random: int = _setting(1, "a random action is held for up to this many steps", 1, 10**6)
    random_weights: tuple[float, ...] = _setting((), "each action's share of random actions; even if empty", 0)

    reward_shift: float = _setting(0.0, "added to each reward in training", -1e15, group="training aids")
    action_costs: tuple[float, ...] = _setting((), "taken from it, for each action; none if empty", -1e15)
    reward_scale: float = _setting(1.0, "then multiplies the reward", _TINY)
    episode_cut: int = _setting(0, "training episodes are cut at this length; 0 for no cut", 0)
    short_returns: int = _setting(0, "n_steps once the task is done, and in spells before; 0 for off", 0, 1000)
    scale_inputs: bool = _setting(True, "train on scaled observations; the zip takes raw ones")
    mirror: bool = _setting(False, "reflect half of each batch (the lander, and the maze's sensors)")
    average_steps: int = _setting(1000, "evaluate and save weights averaged over this many steps; 0 for off", 0)

    early_stop: bool = _setting(True, "stop once the task is solved", group="evaluation and output")
    stop_rule: str = _setting("greedy", "what counts as solved", choices=("greedy", "classic"))
    target: float = _setting(math.nan, "the mean score that solves the task; nan for the environment's own", -1e15)
    patience: int = _setting(2500, "steps that a maze's path must go without getting shorter", 0)
    arrivals: int = _setting(0, "and evaluations that must arrive meanwhile, in up to four times that long", 0)
    eval_every: int = _setting(1000, "steps between evaluations, until 4% of the steps so far is more", 1)
    screen_episodes: int = _setting(10, "the most episodes in a periodic evaluation", 3, 10**6)
    eval_episodes: int = _setting(100, "episodes that confirm a policy, and again that score the zip", 10, 10**6)
    checkpoint_seconds: float = _setting(5.0, "the least time between checkpoints", 0)
    pictures: bool = _setting(True, "draw the run's pictures")
    value_gif: bool = _setting(False, "also make a GIF of a maze's value map as it learns")


FIELDS = {setting.name: setting for setting in fields(Settings)}


def coerce_all(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("-", "_"): coerce(name.replace("-", "_"), value) for name, value in values.items()}


def coerce(name: str, value: Any) -> Any:
    """A flag's text, or a TOML or Python value, as the checked value of a setting."""
    if name not in FIELDS:
        raise unknown("setting", name, FIELDS)
    kind, limits = FIELDS[name].type, FIELDS[name].metadata
    if get_origin(kind) is tuple:
        parts = value if isinstance(value, list | tuple) else [value]
        parts = [p for part in parts for p in (_words(part) if isinstance(part, str) else [part])]
        return tuple(to_number(name, part, get_args(kind)[0], limits["low"], limits["high"]) for part in parts)
    if name == "target" and str(value) == "nan":
        return math.nan
    if kind is int or kind is float:
        return to_number(name, value, kind, limits["low"], limits["high"])
    if kind is str and (isinstance(value, os.PathLike) or (name == "maze" and isinstance(value, Real))):
        return str(value)
    if not isinstance(value, kind):  # type: ignore[arg-type]
        expected = {bool: "true or false", str: "text", dict: "a table"}[kind]  # type: ignore[index]
        raise InputError(f"{name} must be {expected}, not {value!r}")
    if "choices" in limits and value not in limits["choices"]:
        raise unknown(name, str(value), limits["choices"])
    return value


def _words(text: str) -> list[str]:
    return text.strip("[]()").replace(",", " ").split()


def to_number(name: str, value: Any, kind: Any, low: float, high: float) -> Any:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise InputError(f"{name} must be a {'whole' if kind is int else 'finite'} number, not {value!r}")
    if not low <= number <= high:
        bound = f"at most {high:,.12g}" if number > high else "above 0" if low == _TINY else f"at least {low:g}"
        raise InputError(f"{name} must be {bound}, not {value}")
    return kind(number)
