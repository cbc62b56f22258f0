"""Every setting of a run. Each is also a flag, a TOML key and a keyword of `dqnlab.train`.

A part of the program takes the one group that it needs. Each task's presets change some of the defaults here.
"""

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from dqnlab.config.metadata import POSITIVE, Metadata, setting

_fixed = partial(setting, tunable=False)
_option = partial(setting, option=True)
_output = partial(setting, tunable=False, identity=False, resumable=True)


@dataclass(frozen=True)
class TaskSettings:
    """Task"""

    # A study compares the environment that these make, not the way in which it was named.
    env: str = _fixed(
        "", "The environment: maze, lander, a Gymnasium id or module.factory().", sb3="env", identity=False
    )
    env_kwargs: dict = _fixed({}, "Keyword arguments for the environment.", identity=False)
    maze: str = _fixed("", "A corridor maze's seed, a maze file, or perfect:SIZE:SEED.", identity=False, is_file=True)
    wrappers: tuple[str, ...] = _fixed(
        (), "Wrappers, innermost first, as module.Name or module.Name(key=value).", added=3
    )
    numbers_only: bool = _fixed(True, "Leave out the parts of an observation that are text.", added=3, formerly=False)


@dataclass(frozen=True)
class RunSettings:
    """Run"""

    preset: str = _fixed("default", "The named settings to start from.")
    seed: int = _fixed(0, "The same seed gives the same run.", 0, 2**32 - 1, sb3="seed")
    steps: int = _fixed(300_000, "The budget, in environment steps.", 1, sb3="total_timesteps", resumable=True)
    max_episodes: int = _fixed(0, "A budget in training episodes too; 0 for none.", 0, resumable=True)
    init: str = _fixed("", "A zip whose network and weights training starts from.", is_file=True)
    device: str = _output("auto", "Where the network learns.", choices=("auto", "cpu", "cuda"), sb3="device")
    envs: int = setting(1, "Copies of the environment, whose steps count together. Slow ones share the cores.", 1, 4096)
    frame_stack: int = _fixed(1, "A convolution sees so many of the latest pictures at once.", 1, 64, added=4)


@dataclass(frozen=True)
class NetworkSettings:
    """Network"""

    net_arch: tuple[int, ...] = setting((64, 64), "The hidden layers' widths.", 1, 16384, sb3="policy_kwargs.net_arch")
    activation: str = setting(
        "relu", "The hidden layers' activation.", choices=("relu", "tanh"), sb3="policy_kwargs.activation_fn"
    )
    layer_norm: bool = setting(False, "Normalise each hidden layer before its activation.", added=3)
    dueling: bool = setting(False, "A dueling head: a state's value, plus each action's advantage.", added=3)
    quantiles: int = setting(0, "QR-DQN: learn so many quantiles of each action's return; 0 for off.", 0, 1000, added=3)
    filters: int = setting(0, "Begin with a small convolution of so many filters; 0 for none.", 0, 1024, added=4)
    nature_cnn: bool = _fixed(False, "Begin with the three convolutions of SB3's CnnPolicy, for large images.", added=4)
    tabular: bool = setting(False, "Learn a table with a row for each Discrete observation, and no network.", added=3)

    @property
    def convolves(self) -> bool:
        return bool(self.filters or self.nature_cnn)


@dataclass(frozen=True)
class UpdateSettings:
    """Updates"""

    loss: str = _option("huber", "The loss on TD errors. SB3 always uses Huber's.", choices=("huber", "mse"))
    learning_rate: float = _option(1e-3, "The learning rate at the start.", POSITIVE, 1e6, sb3="learning_rate")
    learning_rate_decay: float = setting(0.2, "The rate falls linearly to this share of itself.", POSITIVE, 1)
    schedule_steps: int = setting(100_000, "Steps until the rate and the correction for priorities are final.", 1)
    max_grad_norm: float = _option(10.0, "Gradients are clipped to this norm.", POSITIVE, sb3="max_grad_norm")
    weight_decay: float = _option(
        0.0, "As in AdamW, each update shrinks a network by this times the rate; 0 for off.", 0, 1, added=5
    )
    gamma: float = _option(0.99, "The discount on later rewards.", 0, 1, sb3="gamma")
    n_steps: int = _option(3, "Rewards that are summed before the target network's estimate.", 1, 1000, sb3="n_steps")
    double_q: bool = _option(True, "Double DQN: the online network picks the next action, and the target values it.")
    advantage: float = _option(0.0, "Advantage learning, which widens the gaps between actions; 0 for off.", 0, 0.999)
    illegal_penalty: float = _option(
        0.0, "Pushes the values of illegal actions down, so that the zip needs no mask; 0 for off.", 0, 1, added=3
    )
    normalize: bool = setting(False, "Learn the units of observations and rewards. The zip takes raw ones.", added=3)
    paced: bool = setting(False, "Let the horizon, exploring, updates and averaging follow the run so far.", added=3)
    batch_size: int = _option(128, "Transitions in each update.", 1, 2**20, sb3="batch_size")
    growing_batch: bool = setting(False, "Keep a batch no larger than the number of steps so far.")
    train_freq: int = _option(1, "Steps between rounds of updates.", 1, 10**6, sb3="train_freq")
    gradient_steps: int = _option(1, "Updates in each round.", 1, 10**6, sb3="gradient_steps")
    early_updates: int = setting(
        1,
        "Both networks are updated this many times as often at first. It falls to 1 over 300,000 steps.",
        1,
        1000,
        added=4,
    )
    target_update_interval: int = _option(
        10, "Steps between updates of the target network.", 1, sb3="target_update_interval"
    )
    tau: float = _option(0.1, "How far the target network moves each time; 1 copies.", POSITIVE, 1, sb3="tau")


@dataclass(frozen=True)
class ReplaySettings:
    """Replay"""

    buffer_size: int = _option(100_000, "Transitions that the replay buffer keeps.", 1, sb3="buffer_size")
    learning_starts: int = _option(1000, "Random steps before the first update.", 0, sb3="learning_starts")
    priority_exponent: float = _option(0.0, "Prioritised replay's exponent, usually 0.6; 0 samples evenly.", 0, 1)


@dataclass(frozen=True)
class ExplorationSettings:
    """Exploration"""

    exploration_initial_eps: float = _option(
        1.0, "Epsilon, the chance of a random action, at the start.", 0, 1, sb3="exploration_initial_eps"
    )
    exploration_final_eps: float = _option(0.05, "Epsilon at the end of its decay.", 0, 1, sb3="exploration_final_eps")
    exploration_steps: int = setting(
        10_000, "The length of epsilon's decay, or its time constant.", 1, sb3="exploration_fraction × total_timesteps"
    )
    exploration_shape: str = setting(
        "linear",
        "How epsilon decays. With knee it falls halfway in the first 1% of its steps, and then linearly. "
        "The classic maze agent's timetable of epsilons and episode lengths is called course.",
        choices=("linear", "exponential", "knee", "course"),
    )
    mask_actions: bool = setting(
        True, "Take only legal actions, where the environment gives a mask.", added=3, formerly=False
    )
    hold_random: int = _option(1, "A random action is held for up to this many steps.", 1, 10**6)
    random_weights: tuple[float, ...] = _option((), "Each action's share of the random actions; even if empty.", 0)
    episode_cut: int = setting(0, "Training episodes are truncated at this length; 0 for no cut.", 0)


@dataclass(frozen=True)
class AidSettings:
    """Training aids"""

    clip_rewards: bool = setting(False, "Train on the sign of each reward, as is usual on Atari.", added=4)
    reward_shift: float = setting(0.0, "Added to each reward in training.", -1e15)
    action_costs: tuple[float, ...] = setting((), "Taken from the reward, for each action; none if empty.", -1e15)
    reward_scale: float = setting(1.0, "Multiplies the reward in training, after the shift and the costs.", POSITIVE)
    scale_inputs: bool = setting(True, "Train on scaled observations. The zip takes raw ones.")
    mirror: bool = setting(False, "Reflect half of each batch, where the task has a known symmetry.")
    average_steps: int = setting(1000, "Evaluate and save weights averaged over this many steps; 0 for off.", 0)


@dataclass(frozen=True)
class StoppingSettings:
    """Evaluation and stopping"""

    early_stop: bool = _fixed(True, "Stop once the stopping rule is met.", resumable=True)
    stop_rule: str = _fixed("greedy", "Which rule decides when to stop.", choices=("greedy", "classic"))
    target: float = _fixed(math.nan, "The mean score that solves the task; nan for the environment's own.", -1e15)
    patience: int = _fixed(2500, "Steps that a maze's path must go without getting shorter.", 0)
    eval_every: int = _fixed(0, "Steps between evaluations; 0 for 1,000, or more where episodes are long.", 0)
    screen_episodes: int = _fixed(10, "The most episodes in a periodic evaluation.", 3, 10**6)
    eval_episodes: int = _fixed(100, "Episodes that confirm a policy, and again that score the zip.", 10, 10**6)


@dataclass(frozen=True)
class OutputSettings:
    """Output"""

    checkpoint_seconds: float = _output(5.0, "The least time between checkpoints.", 0)
    pictures: bool = _output(True, "Draw the run's pictures.")
    value_gif: bool = _output(False, "Also make a GIF of a maze's value map as it learns.")

    @property
    def has_pictures(self) -> bool:
        return self.pictures or self.value_gif


@dataclass(frozen=True)
class LearnerSettings(ExplorationSettings, ReplaySettings, UpdateSettings, NetworkSettings, RunSettings):
    """All that the DQN itself is built from."""


@dataclass(frozen=True)
class Settings(OutputSettings, StoppingSettings, AidSettings, LearnerSettings, TaskSettings):
    """Every group."""


REMOVED = ("wander", "short_returns", "arrivals")  # runs and studies of formats 1 and 2 go on without them
FIELDS = {field.name: field for field in fields(Settings)}
METADATA: dict[str, Metadata] = {name: field.metadata["setting"] for name, field in FIELDS.items()}
DQN_OPTIONS = tuple(name for name, about in METADATA.items() if about.option)
RESUMABLE = tuple(name for name, about in METADATA.items() if about.resumable)
GROUPS: dict[str, list[str]] = {  # each title, with the settings that its class declares
    str(group.__doc__): list(vars(group)["__annotations__"])
    for group in reversed(Settings.__mro__)
    if vars(group).get("__annotations__")
}


def added_since(version: int) -> dict[str, Any]:
    """The settings that a run or study of this format lacks, with the values that held in it."""
    added = {name: about.formerly for name, about in METADATA.items() if about.added > version}
    return {name: getattr(Settings(), name) if value is None else value for name, value in added.items()}


def changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """The names whose values differ, where a tuple equals its list, and nan equals nan."""

    def same(a: Any, b: Any) -> bool:
        return list(a) == list(b) if isinstance(a, tuple | list) else a == b or (a != a and b != b)

    return [name for name in before if name in after and not same(before[name], after[name])]
