"""What dqnlab knows about a kind of task. The base class is the profile of any environment that it does not know."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from dqnlab.config.settings import Settings
from dqnlab.tasks.episodes import Episode, OnStep, Policy, play_episode
from dqnlab.tasks.presets import GENERIC, PLAIN, ZOO, Preset

if TYPE_CHECKING:
    import gymnasium as gym

    from dqnlab.agent.dqn import DQN
    from dqnlab.tasks.spec import EnvSpec

Symmetry = dict[str, list[int]]  # as the `mirror` option of dqnlab.DQN
Keys = dict[str, int | None]  # the action for each key, and under "" for no key; None waits for a key


class SinglePath(NamedTuple):
    """Of a task with one start and no chance, where a single episode tells all. Both are in steps."""

    step_limit: int
    farthest: float  # the distance that a shortfall of 1 stands for


class TaskProfile:
    """The class answers what is asked before an environment exists. An instance holds one open environment."""

    id = name = ""
    aliases: tuple[str, ...] = ()
    retired_ids: tuple[str, ...] = ()
    presets: ClassVar[Mapping[str, Preset]] = {"default": GENERIC, "plain": PLAIN, "zoo": ZOO}
    own_settings: tuple[str, ...] = ()  # those that other tasks refuse
    measure = "return"
    scores_success = False  # whether an episode scores 1 or 0 for its success, and not its return
    has_step_limit = False  # whether it ends its own episodes, with no TimeLimit
    is_visual = False  # whether its observations are a grid or a picture, for which it has presets of its own
    picture_kwargs: ClassVar[Mapping[str, Any]] = {}  # the environment's arguments where a convolution is to see it
    has_maps = False  # whether it has pictures of its own, drawn from the places visited and from `value_map`

    def __init__(self, env: "gym.Env") -> None:
        self.env = env
        self.actions = int(env.action_space.n)  # type: ignore[attr-defined]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.env.close()

    @classmethod
    def presets_for(cls, given: Mapping[str, Any]) -> Mapping[str, Preset]:
        """The presets that suit the settings which the user has given."""
        return cls.presets

    # The environment's arguments

    @classmethod
    def matches(cls, env: "gym.Env") -> bool:
        """Whether an environment that is registered under another id is this task."""
        return False

    @classmethod
    def preprocessed(cls, env: "gym.Env") -> "gym.Env":
        """The environment as a convolution is to see it."""
        return env

    @classmethod
    def merge_kwargs(cls, kwargs: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        return kwargs | changes

    @classmethod
    def is_self_contained(cls, kwargs: dict[str, Any]) -> bool:
        """False if they name a file, which those that a zip records may not."""
        return True

    @classmethod
    def split_kwargs(cls, kwargs: dict[str, Any], split: str) -> dict[str, Any]:
        """The changes that select the "validation" or the "test" levels, where those are kept apart."""
        return {}

    @classmethod
    def stored(cls, settings: Settings, kwargs: dict[str, Any]) -> tuple[Settings, dict[str, bytes]]:
        """The settings as a run's folder keeps them, and the files there that they name."""
        return settings, {}

    # Studies

    @classmethod
    def trial_steps(cls, spec: "EnvSpec") -> int | None:
        """A trial's budget, where the default preset's is a safety net of many times what a run needs."""
        return None

    @classmethod
    def has_instances(cls, spec: "EnvSpec") -> bool:
        """Whether the spec leaves open which of the task's numbered instances is meant."""
        return False

    @classmethod
    def instance(cls, settings: Settings, number: int) -> Settings:
        return settings

    # Scoring

    def check_solvable(self) -> None:
        """Raise InputError if no policy could do the task."""

    def default_target(self) -> float | None:
        threshold = self.env.spec.reward_threshold if self.env.spec else None
        return None if threshold is None else float(threshold)

    def single_path(self) -> SinglePath | None:
        return None

    def offers_masks(self) -> bool:
        """Whether the environment says which actions are legal."""
        from dqnlab.agent.masks import read_mask

        return read_mask(self.env, *self.env.reset(seed=0)) is not None

    def greedy_policy(self, model: "DQN") -> Policy:
        from dqnlab.agent.masks import read_mask

        act = model.greedy_policy()
        if model.mask_actions:
            return lambda observation, info: act(observation, read_mask(self.env, observation, info))
        return lambda observation, _: act(observation, None)

    def play(self, policy: Policy, seed: int, on_step: OnStep | None = None, skip_loops: bool = False) -> Episode:
        """With `skip_loops`, an episode may end early once it is sure to fail."""
        return play_episode(policy, self.env, seed, on_step)

    def score(self, episode: Episode) -> float:
        return float(bool(episode.success)) if self.scores_success else episode.total

    def shortest_path(self) -> int | None:
        """The fewest steps for the latest episode. It serves reports, and never learning or stopping."""
        return None

    # Training aids

    def quickened(self) -> Self:
        """With cheaper steps that give the same results. A zip's score never goes through them."""
        return self

    def input_scales(self) -> Mapping[int, Sequence[float]]:
        """A gain and an offset for each feature whose declared bounds mislead."""
        return {}

    def symmetry(self) -> Symmetry | None:
        return None

    def allow_steps(self, steps: int) -> None:
        """Let the episode that has just begun run for so long, where the task has its own step limit."""

    # Pictures

    def position_reader(self) -> Callable[[], tuple[float, float]] | None:
        """A function that says where the agent is, for a map of its visits."""
        return None

    def value_map(self, model: "DQN") -> Any:
        """What the model makes of the task, as JSON values and arrays, for a film of its learning."""
        return None

    def keys(self) -> Keys:
        digits: Keys = {str(action): action for action in range(min(10, self.actions))}
        return digits | {"left": 0, "right": self.actions - 1, "": None}
