"""A DQN workbench on Stable-Baselines3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dqnlab.common.errors import InputError

if TYPE_CHECKING:
    from dqnlab.agent.dqn import DQN
    from dqnlab.agent.frames import FrameBuffer
    from dqnlab.api.agents import evaluate, load, make_env, watch
    from dqnlab.api.figures import compare, plot
    from dqnlab.api.runs import resume, train
    from dqnlab.evaluation.scores import Evaluation
    from dqnlab.training.result import Result

__all__ = ["DQN", "Evaluation", "FrameBuffer", "InputError", "Result"]
__all__ += ["compare", "evaluate", "load", "make_env", "plot", "resume", "train", "watch"]
_NAMES_IN = {
    "agent.dqn": ["DQN"],
    "agent.frames": ["FrameBuffer"],
    "api.agents": ["evaluate", "load", "make_env", "watch"],
    "api.figures": ["compare", "plot"],
    "api.runs": ["resume", "train"],
    "evaluation.scores": ["Evaluation"],
    "training.result": ["Result"],
}


def __getattr__(name: str) -> Any:
    # On first use, because importing torch takes longer than `--help` may.
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(import_module(f"dqnlab.{module}"), name)
    raise AttributeError(f"module 'dqnlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
