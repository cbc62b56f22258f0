"""A DQN workbench on Stable-Baselines3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqnlab.common.errors import InputError

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN
    from dqnlab.agent.frames import FrameBuffer
    from dqnlab.api import Evaluation, Result, compare, evaluate, load, make_env, plot, resume, train, watch

__all__ = ["DQN", "Evaluation", "FrameBuffer", "InputError", "Result"]
__all__ += ["compare", "evaluate", "load", "make_env", "plot", "resume", "train", "watch"]
_MODULES = {"DQN": "dqnlab.agent.dqn", "FrameBuffer": "dqnlab.agent.frames"}


def __getattr__(name: str) -> Any:
    # On first use, because importing torch takes longer than `--help` may.
    if name not in __all__:
        raise AttributeError(f"module 'dqnlab' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "dqnlab.api")), name)


def __dir__() -> list[str]:
    return __all__
