"""A stored study's format, and going on with one of an earlier format as it began."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from dqnlab.config import ADDED_IN_FORMAT_2
from dqnlab.presets import LANDER_ID, MAZE_ID, env_id
from dqnlab.settings import Settings

STUDY_FORMAT = 2
_FORMAT_1_PRESETS: dict[tuple[str, str], dict[str, Any]] = {  # where they differ from today's
    (MAZE_ID, "default"): {"patience": 5000, "gamma": 0.996, "hold_random": 10},
    (MAZE_ID, "navigator"): {"hold_random": 10, "episode_cut": 120, "scale_inputs": True},
    (LANDER_ID, "best"): {
        **{"steps": 800_000, "envs": 1, "schedule_steps": 750_000, "train_freq": 2, "target_update_interval": 2},
        **{"buffer_size": 300_000, "exploration_final_eps": 0.02, "average_steps": 20_000, "eval_every": 40_000},
        "eval_episodes": 200,
    },
}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored identity, with every setting that there is today."""
    return stored | {"settings": ADDED_IN_FORMAT_2 | stored["settings"]}


def start_in_format_1(start: Settings, named: Collection[str]) -> Settings:
    """What a command that has `named` these settings meant in that format."""
    former = ADDED_IN_FORMAT_2 | _FORMAT_1_PRESETS.get((env_id(start.env), start.preset), {})
    return replace(start, **{name: value for name, value in former.items() if name not in named})


def fingerprint(settings: Settings) -> str:
    """Text that names the settings, and is the same in each format that can hold them."""
    text = repr(settings)
    for name, value in ADDED_IN_FORMAT_2.items():
        text = text.replace(f" {name}={value!r},", "")
    return text
