"""A DQN workbench on Stable-Baselines3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN
    from dqnlab.common.errors import InputError
    from dqnlab.evaluation import evaluate
    from dqnlab.run import resume, train
    from dqnlab.zips import load, make_env

__all__ = ["DQN", "InputError", "evaluate", "load", "make_env", "resume", "train"]
_HOMES = dict(zip(__all__, ["agent.dqn", "common.errors", "evaluation", "zips", "zips", "run", "run"], strict=True))


def __getattr__(name: str) -> Any:
    # On first use, because importing torch takes longer than `--help` may.
    if name not in _HOMES:
        raise AttributeError(f"module 'dqnlab' has no attribute {name!r}")
    return getattr(import_module(f"dqnlab.{_HOMES[name]}"), name)
