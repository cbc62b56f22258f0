"""The kinds of task that have a profile of their own. A new one is added here."""

from typing import TYPE_CHECKING

from dqnlab.tasks.lander import Lander
from dqnlab.tasks.maze import Maze
from dqnlab.tasks.pictures import Atari, Grid, LargePicture
from dqnlab.tasks.profile import TaskProfile

if TYPE_CHECKING:
    import gymnasium as gym

PROFILES: tuple[type[TaskProfile], ...] = (Maze, Lander)
# These have no name, and are tried first, since the lander too may be seen in pixels.
_BY_OBSERVATION: tuple[type[TaskProfile], ...] = (Atari, LargePicture, Grid)


def profile_named(name: str) -> type[TaskProfile]:
    """The profile that has this name or id, and else the generic one."""
    return next((one for one in PROFILES if name in (one.id, one.name, *one.aliases, *one.retired_ids)), TaskProfile)


def profile_of(env: "gym.Env") -> type[TaskProfile]:
    return next((one for one in (*_BY_OBSERVATION, *PROFILES) if one.matches(env)), TaskProfile)


def env_id(name: str) -> str:
    return profile_named(name).id or name


def short_name(name: str) -> str:
    return profile_named(name).name or name
