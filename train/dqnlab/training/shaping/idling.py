"""Finding the steps that do nothing, and would do nothing again, such as walking into a wall."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

_LEAST_REPEATS = 20


class IdleSteps:
    """A step is idle if it leaves the observation as it was, pays nothing and does not terminate.

    An action sticks if each time that it was repeated after an idle step, it was idle again. One exception is enough
    to rule it out, because to wait for a rare event, or to try again on ice, can be the best thing to do.
    """

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer, self._is_idle = buffer, np.zeros(buffer.rewards.shape, bool)
        actions: int = buffer.action_space.n  # type: ignore[attr-defined]
        self._repeats = np.zeros((2, actions), np.int64)  # [whether idle again, action]
        self._find_sticking()

    def add(self, positions: np.ndarray) -> None:
        buffer: Any = self._buffer
        is_idle = (buffer.rewards[positions] == 0) & (buffer.dones[positions] <= buffer.timeouts[positions])
        before, after = buffer.observations, buffer.next_observations
        parts = [(before[key], after[key]) for key in before] if isinstance(before, dict) else [(before, after)]
        for old, new in parts if is_idle.any() else ():
            is_idle &= (old[positions] == new[positions]).reshape(*is_idle.shape, -1).all(axis=2)
        earlier, actions = (positions - 1) % buffer.buffer_size, buffer.actions[..., 0]
        was_idle = np.vstack([self._is_idle[earlier[0]], is_idle[:-1]])
        self._is_idle[positions] = is_idle
        if was_idle.any():
            repeated = was_idle & (buffer.dones[earlier] == 0) & (actions[positions] == actions[earlier])
            np.add.at(self._repeats, (is_idle[repeated].astype(int), actions[positions][repeated]), 1)
            self._find_sticking()

    def _find_sticking(self) -> None:
        self._sticks = (self._repeats[0] == 0) & (self._repeats[1] >= _LEAST_REPEATS)
        self.any_sticks = bool(self._sticks.any())

    def forget(self, positions: np.ndarray) -> None:
        self._is_idle[positions] = False

    def are_stuck(self, slots: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self._is_idle.take(slots) & self._sticks.take(actions)

    def state_dict(self) -> dict[str, Any]:
        return {"is_idle": self._is_idle[: self._buffer.size()], "repeats": self._repeats}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._is_idle[: len(state["is_idle"])] = state["is_idle"]
        self._repeats = state["repeats"]
        self._find_sticking()
