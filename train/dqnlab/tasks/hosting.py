"""Copies of an environment in a worker process. It imports no torch, so that it starts in a fraction of a second."""

import os
import pickle
import random
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dqnlab.agent.masks import read_mask
from dqnlab.common.cores import CORES_VARIABLE
from dqnlab.common.errors import sendable
from dqnlab.tasks import registrations
from dqnlab.wrappers.checks import repeats


class Call(NamedTuple):
    method: str  # "reset" or "step"
    argument: Any  # a seed or an action


def answer(env: gym.Env, call: Call) -> tuple[tuple[Any, ...], np.ndarray | None]:
    """What the method returns, and the mask after it. An info keeps only its numbers, as the rest may not pickle."""
    *result, info = env.reset(seed=call.argument) if call.method == "reset" else env.step(call.argument)
    numbers = {key: value for key, value in info.items() if isinstance(value, int | float | np.generic)}
    return (*result, numbers), read_mask(env, result[0], info)


class Host(gym.Env):
    """One worker of an AsyncVectorEnv holds one of these, and so any number of copies."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, numbers: Sequence[int]) -> None:
        self._numbers, self._copies = numbers, dict[int, gym.Env]()

    def open(self, registered: dict[str, bytes], pickled_factory: bytes) -> str | None:
        """Returns why it cannot stand in for the parent's copies, if it cannot."""
        for number in (signal.SIGINT, signal.SIGTERM):  # the parent needs this step's answer before it can save
            signal.signal(number, signal.SIG_IGN)
        os.environ[CORES_VARIABLE] = "1"
        try:
            registrations.restore(registered)
            make: Callable[[], gym.Env] = pickle.loads(pickled_factory)  # from the parent process, through its pipe
            with make() as sample:
                if not repeats(sample):
                    return "its episodes do not follow from their seeds alone"
            self._copies = {number: make() for number in self._numbers}
        except Exception as error:
            return f"another process cannot make it ({error})"
        return None

    def serve(self, calls: Mapping[int, Call]) -> dict[int, Any] | Exception:
        for number, call in calls.items():
            if call.method == "reset" and number in self._copies:  # for a draw too rare for `repeats` to have seen
                random.seed(call.argument)
                np.random.seed(call.argument)
        try:
            return {number: answer(env, calls[number]) for number, env in self._copies.items() if number in calls}
        except Exception as error:
            return sendable(error)

    def close(self) -> None:
        for env in self._copies.values():
            env.close()
