"""Stepping the copies of a slow environment on several cores, with the same results as on one.

Only the environment itself moves to a worker. The training aids around it, and so all that a checkpoint holds, stay.
"""

import atexit
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.vec_env import DummyVecEnv

from dqnlab.common.cores import cores, without_main
from dqnlab.common.errors import InputError
from dqnlab.tasks import callables, registrations
from dqnlab.tasks.hosting import Call, Host, answer
from dqnlab.tasks.spec import EnvSpec

SLOW_SECONDS = 3e-4  # for a step; a faster one costs less than a message to a worker


class Movable(gym.Wrapper):
    """A copy that remembers what it was asked, until a worker takes over from it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.calls: list[Call] | None = []
        self.ask: Callable[[Call], Any] = partial(answer, env)
        self.latest: Any = None

    def _call(self, call: Call) -> Any:
        if self.calls is not None:
            self.calls.append(call)
        self.latest = self.ask(call)
        return self.latest[0]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._call(Call("reset", seed))

    def step(self, action: Any) -> Any:
        return self._call(Call("step", action))

    def action_masks(self) -> np.ndarray | None:
        return self.latest[1]


class Workers:
    """Gymnasium's AsyncVectorEnv, with a share of the copies in each process."""

    def __init__(self, shares: Sequence[Sequence[int]]) -> None:
        self._answers: dict[int, Any] = {}
        self._is_waiting = False
        with without_main():
            hosts = [partial(Host, share) for share in shares]
            self._vector = gym.vector.AsyncVectorEnv(hosts, shared_memory=False, context="spawn")
        atexit.register(self.close)  # ahead of multiprocessing, whose SIGTERM they would ignore

    def open(self, factory: bytes) -> str | None:
        self._send("open", registrations.pickled(), factory)
        return next(filter(None, self._receive()), None)

    def _send(self, *request: Any) -> None:
        self._is_waiting = True
        with suppress(ConnectionError):  # it has died, which the next read shows
            self._vector.call_async(*request)

    def _receive(self) -> tuple[Any, ...]:
        try:
            replies = self._vector.call_wait()
        except (EOFError, OSError, gym.error.NoAsyncCallError):
            raise OSError("a process that steps the environment has died") from None
        self._is_waiting = False
        return replies

    def begin(self, calls: Mapping[int, Call]) -> None:
        self._send("serve", calls)

    def ask(self, number: int, call: Call) -> Any:
        """The answer to the call that has begun for this copy, or else to this one."""
        if not self._is_waiting and number not in self._answers:
            self.begin({number: call})
        for reply in self._receive() if self._is_waiting else ():
            if isinstance(reply, Exception):
                raise reply
            self._answers |= reply
        return self._answers.pop(number)

    def close(self) -> None:
        atexit.unregister(self.close)
        with suppress(EOFError, OSError):
            if not self._is_waiting:
                self._vector.close()
        self._vector.closed = True
        for process in self._vector.processes:
            process.kill()
            process.join()


class SpreadVecEnv(DummyVecEnv):
    """This process steps the first share of the copies while the workers step the rest."""

    def __init__(self, makers: list[Callable[[], gym.Env]], movable: Sequence[Movable]) -> None:
        super().__init__(makers)
        self._movable, self._moved = movable, list[int]()
        self._workers: Workers | None = None

    def spread(self, spec: EnvSpec, has_callbacks: bool, on_step: Callable[[], None]) -> None:
        """Only the first call counts."""
        if self._movable[0].calls is None:
            return
        if obstacle := "a callback may look into them" if has_callbacks else self._move(spec, on_step):
            self._close_workers()
            print(f"The copies of the environment take turns on one core, because {obstacle}.", file=sys.stderr)
        for copy in self._movable:
            copy.calls = None

    def _move(self, spec: EnvSpec, on_step: Callable[[], None]) -> str | None:
        _, *shares = (part.tolist() for part in np.array_split(range(self.num_envs), min(cores(), self.num_envs)))
        moved = [number for share in shares for number in share]
        try:
            factory = cloudpickle.dumps(callables.carrying([spec.id, *spec.wrappers], spec.open_numbered_from_0))
            workers = self._workers = Workers(shares)
            if obstacle := workers.open(factory):
                return obstacle
        except (InputError, OSError, EOFError) as error:
            return str(error) or "no other process could be started"
        for number in moved:
            copy, reply = self._movable[number], None
            for call in copy.calls or ():
                on_step()
                reply = workers.ask(number, call)
            if not data_equivalence(reply and (reply[0][0], reply[1]), (copy.latest[0][0], copy.latest[1]), exact=True):
                return "it behaves differently in another process"
        for number in moved:
            self._movable[number].ask = partial(workers.ask, number)
        self._moved = moved
        return None

    def step_async(self, actions: np.ndarray) -> None:
        super().step_async(actions)
        if self._workers and self._moved:
            self._workers.begin({number: Call("step", actions[number]) for number in self._moved})

    def _close_workers(self) -> None:
        if self._workers:
            self._workers.close()
        self._workers = None

    def close(self) -> None:
        self._close_workers()
        super().close()
