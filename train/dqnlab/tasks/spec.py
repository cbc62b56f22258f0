"""An environment as plain data, so that a run or a zip can make it again."""

import os
import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from dqnlab.common.errors import InputError, is_bad_input, is_from_users_env
from dqnlab.config.settings import Settings
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.registry import PROFILES, env_id, profile_named, profile_of, short_name
from dqnlab.wrappers.checks import check_api
from dqnlab.wrappers.spaces import fit_spaces

_STEP_LIMIT = 10_000  # for environments that register none, whose greedy episodes might never end


@dataclass(frozen=True)
class EnvSpec:
    id: str
    kwargs: dict[str, Any]
    profile: type[TaskProfile]

    @classmethod
    def create(cls, name: str, kwargs: dict[str, Any] | None = None) -> "EnvSpec":
        """An id that no profile has is made once, to check it and to see what it is."""
        spec, kwargs = cls(env_id(name), {}, profile_named(name)), kwargs or {}
        if name in spec.profile.retired_ids:
            print(f"Gymnasium has retired {name}; using {spec.id}, which has the same rewards.", file=sys.stderr)
        if spec.profile is TaskProfile:
            with spec._make_as_registered(kwargs) as env:
                check_api(env, name)
                spec = replace(spec, profile=profile_of(env))
        return spec.with_kwargs(kwargs)

    @classmethod
    def from_settings(cls, settings: Settings) -> "EnvSpec":
        spec = cls.create(settings.env, settings.env_kwargs)
        for profile in PROFILES:
            for name in profile.own_settings:
                if getattr(settings, name) and profile is not spec.profile:
                    raise InputError(f"{name} is a setting for the {profile.name}, not for {spec.name}")
        return spec.with_kwargs({"maze": settings.maze} if settings.maze else {})

    @property
    def name(self) -> str:
        return short_name(self.id)

    def with_kwargs(self, changes: dict[str, Any]) -> "EnvSpec":
        return replace(self, kwargs=self.profile.merge_kwargs(self.kwargs, changes))

    def on_split(self, split: str) -> "EnvSpec":
        """On the "validation" or the "test" levels, where the task keeps those apart."""
        return self.with_kwargs(self.profile.split_kwargs(self.kwargs, split))

    def open(self, render_mode: str | None = None) -> TaskProfile:
        """A new copy of the environment, in the spaces that SB3's DQN can take."""
        env = self._make_as_registered(self.kwargs | ({"render_mode": render_mode} if render_mode else {}))
        if not self.profile.has_step_limit and env.spec and not env.spec.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, _STEP_LIMIT)
        return self.profile(fit_spaces(env, self.id))

    def _make_as_registered(self, kwargs: dict[str, Any]) -> gym.Env:
        if ":" in self.id and self.id != self.profile.id and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "builtin type .* has no __module__")  # from Box2D's import
                return gym.make(self.id, **{"disable_env_checker": True} | kwargs)
        except (gym.error.Error, ImportError, TypeError, ValueError, KeyError, AttributeError, AssertionError) as error:
            if is_bad_input(error) or is_from_users_env(error):
                raise
            cause = str(error).split(" was raised from the environment creator")[0]
            raise InputError(f"cannot make {self.id}: {cause}") from None
