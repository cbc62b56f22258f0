"""An environment as plain data, so that a run or a zip can make it again."""

import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym

from dqnlab.common.errors import InputError, is_bad_input, is_from_users_env
from dqnlab.config.settings import Settings
from dqnlab.tasks import callables
from dqnlab.tasks.plugins import register_namespace
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.registry import PROFILES, env_id, profile_named, profile_of, short_name
from dqnlab.wrappers.actions import with_first_action
from dqnlab.wrappers.checks import check_api, step_seconds
from dqnlab.wrappers.layers import layers_of
from dqnlab.wrappers.pictures import with_pictures
from dqnlab.wrappers.spaces import fit_spaces

_STEP_LIMIT = 10_000  # for environments that have none, whose greedy episodes might never end


@dataclass(frozen=True)
class EnvSpec:
    id: str  # a Gymnasium id, or a factory's text
    kwargs: dict[str, Any]
    wrappers: tuple[str, ...]  # innermost first
    numbers_only: bool
    profile: type[TaskProfile]
    step_seconds: float = field(default=0.0, compare=False)  # it may choose the cores, and never a result
    frames: int = 0  # how many are stacked for a convolution; 0 where there is none, and pictures are flattened

    @classmethod
    def create(
        cls, name: str, kwargs: dict[str, Any] | None = None, wrappers: Sequence[str] = (), numbers_only: bool = True
    ) -> "EnvSpec":
        """An environment that is not exactly one of ours is made once, to check it and to see what it is."""
        spec = cls(env_id(name), {}, tuple(wrappers), numbers_only, profile_named(name)).with_kwargs(kwargs or {})
        if name in spec.profile.retired_ids:
            print(f"Gymnasium has retired {name}; using {spec.id}, which has the same rewards.", file=sys.stderr)
        if spec.profile is not TaskProfile and not wrappers:
            return spec
        with spec._make() as env:
            check_api(env, name)
            profile, seconds = profile_of(env), step_seconds(env)
        return replace(spec, kwargs={}, profile=profile, step_seconds=seconds).with_kwargs(spec.kwargs)

    @classmethod
    def from_settings(cls, settings: Settings) -> "EnvSpec":
        spec = cls.create(settings.env, settings.env_kwargs, settings.wrappers, settings.numbers_only)
        for profile in PROFILES:
            for name in profile.own_settings:
                if getattr(settings, name) and profile is not spec.profile:
                    raise InputError(f"{name} is a setting for the {profile.name}, not for {spec.name}")
        if settings.convolves:
            spec = replace(spec, frames=settings.frame_stack)
        elif settings.frame_stack > 1:
            raise InputError("frame_stack is for a convolution; add gymnasium.wrappers.FrameStackObservation instead")
        return spec.with_kwargs({"maze": settings.maze} if settings.maze else {})

    @property
    def name(self) -> str:
        return short_name(self.id).strip("<>()")

    def to_dict(self) -> dict[str, Any]:
        """As a zip records it."""
        return {"env": self.id, "env_kwargs": self.kwargs, "wrappers": self.wrappers, "numbers_only": self.numbers_only}

    def with_kwargs(self, changes: dict[str, Any]) -> "EnvSpec":
        return replace(self, kwargs=self.profile.merge_kwargs(self.kwargs, changes))

    def for_observations(self, shape: Sequence[int]) -> "EnvSpec":
        """For a network that takes observations of this shape, which shows whether and how they are stacked."""
        if len(shape) < 2:
            return replace(self, frames=0)
        with (single := replace(self, frames=1)).open() as task:
            frames, rest = divmod(math.prod(shape), math.prod(task.env.observation_space.shape or (0,)) or -1)
        return single if rest or frames < 2 or len(shape) != 3 else replace(self, frames=frames)

    def on_split(self, split: str) -> "EnvSpec":
        """On the "validation" or the "test" levels, where the task keeps those apart."""
        return self.with_kwargs(self.profile.split_kwargs(self.kwargs, split))

    def open(self, render_mode: str | None = None) -> TaskProfile:
        """A new copy of the environment, in the spaces that SB3's DQN can take."""
        env = self._make(render_mode)
        if self.frames and len(env.observation_space.shape or ()) in (2, 3):
            env = with_pictures(self.profile.preprocessed(env), self.frames)
        if not (self.profile.has_step_limit or any(isinstance(one, gym.wrappers.TimeLimit) for one in layers_of(env))):
            env = gym.wrappers.TimeLimit(env, _STEP_LIMIT)
        return self.profile(fit_spaces(env, self.name, self.numbers_only, flattens_pictures=not self.frames))

    def open_numbered_from_0(self) -> gym.Env:
        return with_first_action(self.open().env, 0)

    def _make(self, render_mode: str | None = None) -> gym.Env:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "builtin type .* has no __module__")  # from Box2D's import
                env = (self._call if callables.is_callable_text(self.id) else self._make_registered)(render_mode)
            for wrapper in self.wrappers:
                env = _checked(callables.from_text(wrapper)(env), wrapper)
        except (gym.error.Error, ImportError, TypeError, ValueError, KeyError, AttributeError, AssertionError) as error:
            if is_bad_input(error) or is_from_users_env(error):
                raise
            cause = str(error).split(" was raised from the environment creator")[0]
            raise InputError(f"cannot make {self.id}: {cause}") from None
        return env

    def _make_registered(self, render_mode: str | None) -> gym.Env:
        if ":" in self.id and self.id != self.profile.id:
            callables.look_in_working_directory()
        register_namespace(self.id)
        rendering: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
        kwargs: dict[str, Any] = {"disable_env_checker": True, **(self.profile.picture_kwargs if self.frames else {})}
        kwargs |= self.kwargs | rendering
        return gym.make(self.id, **kwargs)

    def _call(self, render_mode: str | None) -> gym.Env:
        env = _checked(callables.from_text(self.id)(**self.kwargs), self.id)
        if render_mode:  # a factory need not take one
            env.unwrapped.render_mode = render_mode
        return env


def _checked(env: Any, maker: str) -> gym.Env:
    if not isinstance(env, gym.Env):
        raise InputError(f"{maker} must return a gymnasium.Env, not {type(env).__name__}")
    return env
