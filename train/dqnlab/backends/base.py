"""What the agent asks of a back end, and what it hands over."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from stable_baselines3.dqn.policies import DQNPolicy

from dqnlab.backends.kernels.batch import Batch

# double_q, whether the loss is Huber's, advantage, illegal_penalty, max_grad_norm and weight_decay
LossRule = tuple[bool, bool, float, float, float, float]


class Sample(NamedTuple):
    batch: Batch
    shape: tuple[int, ...]  # of one observation in the batch, before it was flattened
    prioritized: bool
    raw: tuple[Any, Any] | None = None  # observations that are not in the batch, as the policy takes them
    unread: Any = None  # with priorities, the list that takes the slots and TD errors of an update on a GPU

    @property
    def observations(self) -> tuple[Any, ...]:
        size, width = len(self.batch.actions), math.prod(self.shape)
        return self.raw or tuple(rows[:size, :width].reshape(size, *self.shape) for rows in self.batch[:2])


class Backend(Protocol):
    """The arithmetic of one policy, on the policy's own parameters. Actions are counted from 0."""

    name: str

    @staticmethod
    def covers(policy: DQNPolicy) -> bool:
        """Whether this back end computes just what the policy and its optimiser would."""

    def is_current(self, policy: DQNPolicy) -> bool:
        """False once the policy has been changed in a way that needs a new back end. It is quick."""

    def fill_greedy(self, observations: Any, actions: np.ndarray, illegal: np.ndarray | None = None) -> None:
        """Replace each negative entry of `actions` with the best action for its observation that is not `illegal`."""

    def greedy_filler(self, observation: np.ndarray, actions: np.ndarray) -> Callable[[], None]:
        """`fill_greedy` for a contiguous batch of one observation, with whatever the two arrays hold at each call."""

    def update(self, sample: Sample, rule: LossRule) -> Any:
        """One gradient step. Returns the loss, as a float or as a tensor that is still on its device."""

    def blend_target(self, tau: float) -> None:
        """Move the target network this fraction of the way to the online one."""
