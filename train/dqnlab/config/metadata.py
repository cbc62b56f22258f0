"""What is known about each setting beside its default."""

import math
from dataclasses import dataclass, field
from typing import Any

POSITIVE = 1e-12  # as a lower bound, it stands for "above 0"


@dataclass(frozen=True)
class Metadata:
    help: str
    low: float = -math.inf
    high: float = 1e15
    choices: tuple[str, ...] = ()
    sb3: str = ""  # its counterpart among the arguments of SB3's DQN
    option: bool = False  # whether dqnlab.DQN takes it as it is, under the same name
    tunable: bool = True  # false where trials that differed in it could not be compared
    resumable: bool = False  # whether it may change when a run goes on
    identity: bool = True  # whether a command must match it to join a study
    is_file: bool = False  # whether it may name a file, which is looked for beside a settings file first
    added: int = 1  # the first run format that has it
    formerly: Any = None  # the value that holds for runs and studies from before that, where it is not the default


def setting(default: Any, help: str, *bounds: float, **more: Any) -> Any:
    metadata = Metadata(help, *bounds, **more)  # type: ignore[arg-type]
    return field(default_factory=lambda: default, metadata={"setting": metadata})
