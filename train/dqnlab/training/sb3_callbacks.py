"""A user's SB3 callbacks in a run."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback

from dqnlab.agent.dqn import DQN
from dqnlab.common.errors import InputError

_NEED_RAW_OBSERVATIONS = ("predict", "save", "observation_space", "action_space")


class _ModelView:
    """The learner, except that it predicts and saves as the run's zip would: it may itself see scaled observations."""

    def __init__(self, learner: DQN, export: Callable[[], DQN]) -> None:
        vars(self).update(_learner=learner, _export=export)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._export() if name in _NEED_RAW_OBSERVATIONS else self._learner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._learner, name, value)


class UserCallbacks(CallbackList):
    """A request to stop takes effect at the end of the round, from where the run can later go on."""

    def __init__(self, given: Any, learner: DQN, export: Callable[[], DQN]) -> None:
        listed = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(one, BaseCallback) or (callable(one) and not isinstance(one, type)) for one in listed):
            raise InputError("callback must be one of SB3's callbacks, a function, or a list of those")
        super().__init__([one if isinstance(one, BaseCallback) else ConvertCallback(one) for one in listed])
        self.has_stopped = False
        self.init_callback(_ModelView(learner, export))  # type: ignore[arg-type]

    def _on_step(self) -> bool:
        self.has_stopped = self.has_stopped or not super()._on_step()
        return True
