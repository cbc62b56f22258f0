"""The continuous maze. `dqnlab_envs` is imported late, so that `--help` can show these presets at once."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, cast

from dqnlab.common.errors import InputError
from dqnlab.config.settings import Settings
from dqnlab.tasks.episodes import Episode, OnStep, Policy, play_episode
from dqnlab.tasks.presets import NO_AIDS, PLAIN, Preset
from dqnlab.tasks.profile import Keys, SinglePath, Symmetry, TaskProfile

if TYPE_CHECKING:
    import gymnasium as gym

    from dqnlab.agent.dqn import DQN
    from dqnlab.tasks.maze_map import MazeMap
    from dqnlab.tasks.spec import EnvSpec
    from dqnlab_envs import ContinuousMaze

# A table starts at zero and every step costs, so whatever is untried looks best. That is all the exploring it needs.
_TABLE: Preset = NO_AIDS | {
    "env_kwargs": {"observation": "tiles"},
    "steps": 3_000_000,
    "tabular": True,
    "net_arch": (),
    "learning_rate": 1.0,  # a move always ends in the same place
    "gamma": 1.0,  # with less, waiting behind a wall near the goal can beat a long way round
    "batch_size": 768,
    "target_update_interval": 1,
    "buffer_size": 3_000_000,  # a move that is forgotten has to be made again
    "learning_starts": 0,
    "exploration_initial_eps": 0.02,
    "exploration_final_eps": 0.02,
    "reward_shift": -10.0,  # the shaping then changes a step's cost by 4% at most, so the cheapest path is short
    "reward_scale": 0.1,
    "patience": 2000,
    "eval_every": 500,
    "eval_episodes": 10,  # they are all the same
}
_OFF_THE_LATTICE: Preset = {"learning_rate": 0.1, "eval_episodes": 100}  # a tile's moves end in several places
_ENDLESS: Preset = {"reward_shift": -0.4, "gamma": 0.998}  # the course's goal ends nothing, and must cost nothing
_NETWORK: Preset = {
    "env_kwargs": {"observation": "fourier"},
    "steps": 1_000_000,
    "learning_rate": 3e-3,
    "learning_rate_decay": 1.0,
    "gamma": 0.998,
    "n_steps": 4,
    "advantage": 0.8,
    "batch_size": 64,
    "train_freq": 4,
    "target_update_interval": 40,
    "tau": 1.0,
    "buffer_size": 10_000,
    "learning_starts": 200,
    "exploration_initial_eps": 0.2,
    "exploration_final_eps": 0.2,
    "hold_random": 30,
    "patience": 3000,
    "reward_shift": -0.4,
    "reward_scale": 0.12,
    "scale_inputs": False,
    "average_steps": 0,
    "eval_every": 200,
}

_CLASSIC = NO_AIDS | {
    "env_kwargs": {"reward": "course"},
    "steps": 50_000,
    "net_arch": (100, 100),
    "loss": "mse",
    "learning_rate": 0.005,
    "max_grad_norm": 1e15,
    "gamma": 0.9,
    "buffer_size": 5000,
    "learning_starts": 100,
    "batch_size": 2000,
    "growing_batch": True,
    "target_update_interval": 500,
    "exploration_shape": "course",
    "random_weights": (0.35, 0.3, 0.05, 0.3),
    "stop_rule": "classic",
}

_NAVIGATOR: Preset = {
    "env_kwargs": {"observation": "trail", "reward": "exploring", "new_mazes": "train", "maze_kind": "mixed"},
    "steps": 2_400_000,
    "early_stop": False,
    "envs": 8,
    "net_arch": (64, 64),
    "learning_rate": 2e-3,
    "learning_rate_decay": 0.01,
    "schedule_steps": 2_400_000,
    "gamma": 0.95,
    "n_steps": 4,
    "advantage": 0.7,
    "train_freq": 8,
    "buffer_size": 150_000,
    "exploration_steps": 20_000,
    "exploration_final_eps": 0.01,
    "reward_scale": 0.5,
    "episode_cut": 1500,
    "scale_inputs": False,
    "mirror": True,
    "average_steps": 100_000,
    "eval_every": 200_000,
    "screen_episodes": 300,
    "eval_episodes": 1000,
}

_CORRIDOR_TRIAL_STEPS = 20_000
_FILE = "maze.json"
_SHARE_TO_SOLVE = 0.99  # of episodes, where they differ
_RAY_GAIN = 12.0  # what matters is whether a wall is within a stride or two
_DIAGONAL = math.sqrt(2)


class Maze(TaskProfile):
    """An episode scores 1 for arriving, and else 0."""

    id, name = "dqnlab_envs:DiscreteMaze-v0", "maze"
    aliases = ("DiscreteMaze-v0",)
    presets: ClassVar[Mapping[str, Preset]] = {
        "default": _TABLE,
        "classic": _CLASSIC,
        "navigator": _NAVIGATOR,
        "plain": PLAIN,
    }
    own_settings = ("maze", "value_gif")
    measure = "success rate"
    scores_success = has_step_limit = has_maps = True

    def __init__(self, env: "gym.Env") -> None:
        super().__init__(env)
        self.maze = cast("ContinuousMaze", env.unwrapped)

    @classmethod
    def presets_for(cls, given: Mapping[str, Any]) -> Mapping[str, Preset]:
        """The default is a table, unless the user asks for what only a network can do."""
        options = given.get("env_kwargs", {})
        needs_network = options.get("observation", "tiles") != "tiles" or options.get("new_mazes")
        wants_network = any(map(given.get, ("net_arch", "dueling", "quantiles", "layer_norm")))
        if needs_network or wants_network or not given.get("tabular", True):
            return {**cls.presets, "default": _NETWORK}
        is_off_lattice = options.get("directions", 4) != 4 or options.get("random_start")
        changes = (_OFF_THE_LATTICE if is_off_lattice else {}) | (_ENDLESS if options.get("reward") == "course" else {})
        return {**cls.presets, "default": _TABLE | changes}

    @classmethod
    def matches(cls, env: "gym.Env") -> bool:
        from dqnlab_envs import ContinuousMaze

        return isinstance(env.unwrapped, ContinuousMaze)

    @classmethod
    def merge_kwargs(cls, kwargs: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        """A maze is kept as data, not as the name of a file. It takes the place of `new_mazes`, and the reverse."""
        from dqnlab_envs import load_maze

        changes = dict(changes)
        if (source := changes.pop("maze", None)) not in (None, ""):
            return _without(kwargs, "new_mazes") | changes | {"maze": load_maze(source).to_dict()}
        return (_without(kwargs, "maze") if changes.get("new_mazes") else kwargs) | changes

    @classmethod
    def is_self_contained(cls, kwargs: dict[str, Any]) -> bool:
        return isinstance(kwargs.get("maze", {}), dict)

    @classmethod
    def split_kwargs(cls, kwargs: dict[str, Any], split: str) -> dict[str, Any]:
        return {"new_mazes": split} if kwargs.get("new_mazes") else {}

    @classmethod
    def stored(cls, settings: Settings, kwargs: dict[str, Any]) -> tuple[Settings, dict[str, bytes]]:
        settings = replace(settings, env_kwargs=_without(settings.env_kwargs, "maze"))
        if "maze" not in kwargs or settings.maze.isdigit() or settings.maze.startswith("perfect:"):
            return settings, {}
        return replace(settings, maze=_FILE), {_FILE: json.dumps(kwargs["maze"]).encode()}

    @classmethod
    def instance(cls, settings: Settings, number: int) -> Settings:
        return replace(settings, maze=str(number))

    @classmethod
    def has_instances(cls, spec: "EnvSpec") -> bool:
        return spec.id == cls.id and "maze" not in spec.kwargs

    @classmethod
    def trial_steps(cls, spec: "EnvSpec") -> int | None:
        from dqnlab_envs import load_maze

        if "maze" in spec.kwargs:  # its step limit counts the places in it
            return max(_CORRIDOR_TRIAL_STEPS, 100 * load_maze(spec.kwargs["maze"]).step_limit)
        return _CORRIDOR_TRIAL_STEPS if cls.has_instances(spec) else None

    def check_solvable(self) -> None:
        if not self.maze.varies and self.actions == 4 and not self.shortest_path():
            raise InputError("there is no way through this maze in whole steps: its passages are too narrow")

    def default_target(self) -> float | None:
        return _SHARE_TO_SOLVE if self.maze.varies else None

    def single_path(self) -> SinglePath | None:
        return None if self.maze.varies else SinglePath(self.maze.step_limit, _DIAGONAL / self.maze.maze.stride)

    def play(self, policy: Policy, seed: int, on_step: OnStep | None = None, skip_loops: bool = False) -> Episode:
        seen: set[bytes] = set()

        def is_over() -> bool | None:
            # A greedy agent that is back in an earlier state will go round for ever.
            if skip_loops and (state := self.maze.fingerprint()) is not None:
                if state in seen:
                    return True
                seen.add(state)
            return on_step() if on_step else None

        episode = play_episode(policy, self.env, seed, is_over, ends_on_success=True)
        distance = min(math.dist(self.maze.position, goal) for goal in self.maze.goals)
        return episode._replace(shortfall=0.0 if episode.success else distance / _DIAGONAL)

    def shortest_path(self) -> int | None:
        return self.maze.shortest_path_length()

    def input_scales(self) -> Mapping[int, Sequence[float]]:
        from dqnlab_envs.dynamics import FIRST_RAY, STRIDE

        rays = range(FIRST_RAY, FIRST_RAY + self.maze.rays) if self.maze.observation == "sensors" else ()
        return dict.fromkeys(rays, (_RAY_GAIN, -3 * STRIDE * _RAY_GAIN))

    def symmetry(self) -> Symmetry | None:
        return self.maze.symmetry(self.actions)

    def allow_steps(self, steps: int) -> None:
        if not self.maze.new_mazes:
            self.maze.step_limit = steps

    def position_reader(self) -> Callable[[], tuple[float, float]] | None:
        return None if self.maze.new_mazes else lambda: self.maze.position

    def value_map(self, model: "DQN") -> "MazeMap":
        from dqnlab.tasks.maze_map import survey

        return survey(model, self)

    def keys(self) -> Keys:
        return {"right": 0, "up": 1, "left": 2, "down": 3, "": None}


def _without(kwargs: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in kwargs.items() if key != name}
