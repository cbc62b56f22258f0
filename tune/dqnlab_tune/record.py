"""What a study's database records about the study itself, from which it goes on whatever the presets have become."""

import hashlib
import json
import math
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from dqnlab.common.files import check_format
from dqnlab.config.checks import coerce_all
from dqnlab.config.settings import METADATA, REMOVED, Settings, added_since

STUDY_FORMAT = 5
ATTRIBUTE = "dqnlab"  # the study's user attribute that holds the record


def names_in(*layers: Mapping[str, Any]) -> set[str]:
    """The settings that a command gives, with each of the environment's arguments as `env_kwargs.NAME`."""
    arguments = {f"env_kwargs.{key}" for layer in layers for key in layer.get("env_kwargs", ())}
    return arguments.union(*layers)


@dataclass(frozen=True)
class StudyRecord:
    fields: dict[str, Any]

    @classmethod
    def new(cls, identity: dict[str, Any], named: Collection[str]) -> "StudyRecord":
        return cls({"format": STUDY_FORMAT, "id": uuid.uuid4().hex, "named": sorted(named)} | identity)

    @classmethod
    def read(cls, attributes: Mapping[str, Any], where: str) -> "StudyRecord | None":
        if fields := attributes.get(ATTRIBUTE):
            check_format(fields.get("format"), STUDY_FORMAT, where)
        return cls(fields) if fields else None

    @property
    def format(self) -> int:
        return self.fields["format"]

    @property
    def kind(self) -> str:
        return "sweep" if self.fields.get("objective") == "sweep" else "study"

    @property
    def key(self) -> str:
        """What a folder knows its study by."""
        return "study " + hashlib.sha256(json.dumps(self.fields, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(json.dumps(added_since(self.format))) | self.fields["settings"]

    @property
    def space(self) -> dict[str, dict[str, Any]]:
        return self.fields["space"]

    @property
    def lost_settings(self) -> list[str]:
        return [name for name in REMOVED if self.settings.get(name)]

    def start(self, today: Settings, named: Collection[str]) -> Settings:
        """The start that a command means, which has `named` some settings and left the rest to its preset.

        Those that the study's first command named are not filled in, so a command that leaves one out is refused.
        """
        named = {*named, *self.fields.get("named", ()), "preset", "init", "env_kwargs.maze"}
        named |= {"steps"} if self.kind == "study" else set()  # a study stores a trial's budget, and not the start's
        stored = {name: value for name, value in self.settings.items() if name in METADATA and name not in named}
        stored = {name: math.nan if value is None else value for name, value in stored.items()}
        given = {key: value for key, value in today.env_kwargs.items() if f"env_kwargs.{key}" in named}
        kept = {key: value for key, value in self.fields["task"]["kwargs"].items() if f"env_kwargs.{key}" not in named}
        return replace(today, **coerce_all(stored | {"env_kwargs": kept | given}))

    def trial_steps(self, named: Collection[str]) -> int | None:
        """The stored budget of a trial, unless this command or the first gave one."""
        return None if "steps" in {*named, *self.fields.get("named", ())} else self.settings["steps"]

    def difference(self, identity: Mapping[str, Any]) -> str | None:
        """How the stored study differs from the one that a command describes, in a few words."""
        if identity["task"]["id"] != self.fields["task"]["id"]:
            return "another task"
        for name, value in identity["settings"].items():
            if value != self.settings.get(name):
                return f"{name} = {self.settings.get(name)}, not {value}"
        parts = ("task", "objective", "space")
        return next((f"another {part}" for part in parts if identity[part] != self.fields[part]), None)
