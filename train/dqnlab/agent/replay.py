"""Minibatches from SB3's replay buffers, with n-step returns, priorities and mirroring."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from dqnlab.backends.encoding import for_each, is_vector
from dqnlab.backends.kernels import sampling
from dqnlab.backends.kernels.batch import Batch, empty_batch
from dqnlab.backends.kernels.sampling import Mirror, Steps
from dqnlab.backends.sample import Sample
from dqnlab_envs.jit import entry


def is_stock(buffer: ReplayBuffer) -> bool:
    """Whether we know what this buffer's `add` and `sample` do, and so can do it for them."""
    return (
        type(buffer) in (ReplayBuffer, NStepReplayBuffer, DictReplayBuffer)
        and not buffer.optimize_memory_usage
        and buffer.actions.dtype == np.int64
        and not {"add", "sample", "_get_samples"} & vars(buffer).keys()
    )


class ForeignReplay:
    """Any other buffer, through its own methods."""

    direct = False

    def __init__(self, buffer: ReplayBuffer, features: int, normalizer: VecNormalize | None) -> None:
        self.buffer, self._features, self._normalizer = buffer, features, normalizer
        self._sample = Sample(empty_batch(0, features), features, False)

    def _sized(self, size: int) -> Sample:
        if len(self._sample.batch.actions) != size:
            self._sample = self._sample._replace(batch=empty_batch(size, self._features))
        return self._sample

    def sample(self, size: int, n_steps: int, gamma: float, progress: float) -> Sample:
        def on_host(tensor: Any) -> np.ndarray:
            return tensor.cpu().numpy()

        drawn = self.buffer.sample(size, env=self._normalizer)
        sample = self._sized(len(drawn.actions))
        sample.batch.actions[:] = on_host(drawn.actions)[:, 0]
        sample.batch.rewards[:] = on_host(drawn.rewards)[:, 0]
        discounts = gamma if drawn.discounts is None else drawn.discounts
        sample.batch.discounts[:] = on_host((1 - drawn.dones) * discounts)[:, 0]
        return sample._replace(raw=(for_each(drawn.observations, on_host), for_each(drawn.next_observations, on_host)))

    def note_added(self, position: int) -> None:
        pass

    def break_off(self) -> None:
        """No return may run on from what is stored into what comes next."""
        buffer = self.buffer
        if hasattr(buffer, "n_steps") and buffer.size():
            running = buffer.dones[buffer.pos - 1] == 0
            buffer.dones[buffer.pos - 1, running] = buffer.timeouts[buffer.pos - 1, running] = 1


class Replay(ForeignReplay):
    """A stock buffer, through the kernels."""

    def __init__(
        self,
        buffer: ReplayBuffer,
        features: int,
        stream: np.ndarray,
        priority_exponent: float,
        mirror: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(buffer, features, None)
        self._sample = self._sample._replace(prioritized=priority_exponent > 0)
        slots = buffer.rewards.size
        columns = (array.reshape(slots) for array in (buffer.actions, buffer.rewards, buffer.dones, buffer.timeouts))
        tree = np.zeros(2 << slots.bit_length() if priority_exponent else 0)
        self.steps = Steps(buffer.n_envs, *columns, np.zeros(slots, bool), tree, stream)  # type: ignore[call-arg]
        self._exponent, self._broken_off = priority_exponent, False
        self._admitted = 0
        if priority_exponent:
            tree[0] = 1
        self._stored = [
            for_each(stored, lambda array: array.reshape(slots, *array.shape[2:]))
            for stored in (buffer.observations, buffer.next_observations)
        ]
        batch = self._sample.batch
        self._draw = entry(sampling.draw, self.steps, batch, 0, 0, 0, 0.0, 0.0)
        self.direct = is_vector(buffer.observation_space)
        if self.direct:
            self._mirror = _checked_mirror(mirror, features, int(buffer.action_space.n))  # type: ignore[attr-defined]
            self._gather = entry(sampling.gather, *self._stored, self._mirror, batch)
            self._store = entry(
                sampling.store, self.steps, *self._stored, 0, *self._stored, batch.actions, batch.rewards
            )
        elif mirror:
            raise ValueError("mirror needs observations that are a float32 vector")

    def add(self, before: np.ndarray, after: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        """What the buffer's own `add` does, for a step on which no episode ended."""
        buffer, contiguous = self.buffer, np.ascontiguousarray
        before, after = contiguous(before, np.float32), contiguous(after, np.float32)
        actions, rewards = contiguous(actions, np.int64), contiguous(rewards, np.float32)
        if not before.shape == after.shape == (buffer.n_envs, self._features):
            raise ValueError(f"observations have shape {after.shape}, not {(buffer.n_envs, self._features)}")
        self._store(self.steps, *self._stored, buffer.pos, before, after, actions, rewards)
        buffer.pos += 1
        if buffer.pos == buffer.buffer_size:
            buffer.full, buffer.pos = True, 0

    def note_added(self, position: int) -> None:
        envs = self.steps.envs
        self.steps.breaks[position * envs : (position + 1) * envs] = self._broken_off
        self._broken_off = False
        if self._exponent and position < self._admitted:
            sampling.admit(self.steps.tree, position * envs, envs)

    def break_off(self) -> None:
        super().break_off()  # this mark is saved with the buffer
        self._broken_off = True

    def sample(self, size: int, n_steps: int, gamma: float, progress: float) -> Sample:
        buffer, sample = self.buffer, self._sized(size)
        batch, filled = sample.batch, buffer.size()
        if not filled:
            raise ValueError("the replay buffer is empty")
        if self._exponent and self._admitted < filled:
            envs = self.steps.envs
            sampling.admit(self.steps.tree, self._admitted * envs, (filled - self._admitted) * envs)
            self._admitted = filled
        self._draw(self.steps, batch, filled, buffer.pos, n_steps, gamma, 0.4 + 0.6 * progress)
        if self.direct:
            self._gather(*self._stored, self._mirror, batch)
            return sample
        before = for_each(self._stored[0], lambda array: array[batch.slots])
        return sample._replace(raw=(before, for_each(self._stored[1], lambda array: array[batch.last_slots])))

    def reprioritize(self, batch: Batch) -> None:
        sampling.reprioritize(self.steps.tree, batch, self._exponent)

    def state_dict(self) -> dict[str, Any]:
        buffer = self.buffer
        used = buffer.size() * buffer.n_envs
        arrays = {name: getattr(self.steps, name)[:used] for name in Steps._fields[1:6]}
        observations = [for_each(stored, lambda array: array[:used]) for stored in self._stored]
        marks = {"pos": buffer.pos, "full": buffer.full, "admitted": self._admitted, "broken_off": self._broken_off}
        return arrays | marks | {"observations": observations, "tree": self.steps.tree}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.buffer.pos, self.buffer.full = state["pos"], state["full"]
        self._admitted, self._broken_off = state["admitted"], state["broken_off"]
        pairs = [(getattr(self.steps, name), state[name]) for name in Steps._fields[1:7]]
        for stored, saved in zip(self._stored, state["observations"], strict=True):
            pairs += [(stored[key], saved[key]) for key in stored] if isinstance(stored, dict) else [(stored, saved)]
        for array, saved in pairs:
            array[: len(saved)] = saved


def _checked_mirror(mirror: Mapping[str, Any] | None, features: int, actions: int) -> Mirror:
    if not mirror:
        return Mirror(np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.int64))
    checked = Mirror(
        np.array(mirror.get("features", range(features)), np.int64),
        np.array(mirror.get("signs", [1] * features), np.float32),
        np.array(mirror.get("actions", range(actions)), np.int64),
    )
    if (
        mirror.keys() - set(Mirror._fields)
        or sorted(checked.features) != list(range(features))
        or checked.signs.shape != (features,)
        or sorted(checked.actions) != list(range(actions))
    ):
        raise ValueError(
            f"mirror needs an order of {features} features, their signs, and an order of {actions} actions"
        )
    return checked
