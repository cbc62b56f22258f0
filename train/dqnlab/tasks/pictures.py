"""Tasks that are seen as a grid or a picture. They are known by their observations, and get a convolution."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from dqnlab.common.errors import InputError
from dqnlab.tasks.presets import Preset
from dqnlab.tasks.profile import TaskProfile

if TYPE_CHECKING:
    import gymnasium as gym

_LEAST_SIDE = 5
_MOST_SMALL_CELLS = 64 * 64
_LEAST_NATURE_SIDE = 36  # its three convolutions leave nothing of less

_SMALL: Preset = {"filters": 16, "net_arch": (128,)}
_NATURE: Preset = {"nature_cnn": True, "net_arch": ()}

GRID: Preset = {
    "steps": 1_000_000,
    "envs": 16,
    "normalize": True,
    "paced": True,
    "scale_inputs": False,
    "loss": "mse",
    "learning_rate": 4e-4,
    "schedule_steps": 3_000_000,
    "n_steps": 5,
    "double_q": False,
    "advantage": 0.7,
    "illegal_penalty": 0.1,
    "batch_size": 64,
    "train_freq": 16,
    "early_updates": 4,
    "target_update_interval": 512,
    "tau": 1.0,
    # Greedy play on a half-learned picture walks in circles, and then meets no more rewards to learn from.
    "exploration_shape": "knee",
    "exploration_steps": 300_000,
    "average_steps": 20_000,
}
# A deeper network bears a lower rate. It learns from each step 8 times, as the Atari agents do.
LARGE: Preset = GRID | {"envs": 8, "train_freq": 8, "early_updates": 1, "learning_rate": 2e-4}


class Grid(TaskProfile):
    is_visual = True
    is_large = False  # whether its convolution is SB3's, unless the user says otherwise
    usual: ClassVar[Preset] = {}  # with any convolution

    @classmethod
    def presets_for(cls, given: Mapping[str, Any]) -> Mapping[str, Preset]:
        if given.get("nature_cnn", cls.is_large and "filters" not in given):
            default, network = LARGE, _NATURE
        elif given.get("filters", not cls.is_large):
            default, network = GRID, _SMALL
        else:
            return cls.presets
        return {name: preset | network | cls.usual for name, preset in {**cls.presets, "default": default}.items()}

    @classmethod
    def matches(cls, env: "gym.Env") -> bool:
        """Floats may be a table of anything, so they count only as three dimensions of numbers from 0 to 1."""
        import numpy as np
        from gymnasium import spaces

        from dqnlab.common.layout import Layout

        space: Any = env.observation_space
        if isinstance(space, spaces.MultiBinary):
            space = spaces.Box(0, 1, space.shape, np.int8)
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
            return False
        is_unit = len(space.shape) == 3 and space.low.min() >= 0 and space.high.max() <= 1
        return min(Layout.of(space)[1:3]) >= _LEAST_SIDE and (space.dtype.itemsize == 1 or is_unit)


class LargePicture(Grid):
    is_large = True

    @classmethod
    def matches(cls, env: "gym.Env") -> bool:
        from dqnlab.common.layout import is_image

        if not is_image(env.observation_space):
            return False
        _, short, long = sorted(env.observation_space.shape or ())
        return short >= _LEAST_NATURE_SIDE and short * long > _MOST_SMALL_CELLS


class Atari(LargePicture):
    """A game of the Arcade Learning Environment whose screen no wrapper has yet changed."""

    usual: ClassVar[Preset] = {"frame_stack": 4, "clip_rewards": True}
    has_step_limit = True
    picture_kwargs: ClassVar[Mapping[str, Any]] = {"frameskip": 1}  # the preprocessing skips frames, and pools them

    @classmethod
    def matches(cls, env: "gym.Env") -> bool:
        game: Any = getattr(env.unwrapped, "ale", None)
        return game is not None and (env.observation_space.shape or ())[:2] == tuple(game.getScreenDims())

    @classmethod
    def preprocessed(cls, env: "gym.Env") -> "gym.Env":
        import gymnasium as gym

        skip = 4 if getattr(env.unwrapped, "_frameskip", None) == 1 else 1
        try:
            return gym.wrappers.AtariPreprocessing(env, frame_skip=skip, grayscale_newaxis=True)
        except gym.error.DependencyNotInstalled:
            raise InputError("Atari's preprocessing needs OpenCV: pip install 'dqnlab[atari]'") from None
