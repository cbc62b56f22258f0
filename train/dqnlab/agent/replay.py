"""Minibatches from SB3's replay buffers, with n-step returns, priorities and mirroring."""

import math
from collections.abc import Mapping
from functools import partial
from operator import attrgetter, is_, itemgetter
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from dqnlab.agent.frames import FrameBuffer, pictures_in
from dqnlab.agent.frames_on_gpu import FramesOnGpu
from dqnlab.backends.base import Sample
from dqnlab.backends.encoding import for_each, is_categorical, is_encodable
from dqnlab.backends.kernels import sampling
from dqnlab.backends.kernels.batch import Batch, empty_batch
from dqnlab.backends.kernels.sampling import Mirror, Transitions
from dqnlab.backends.overrides import is_stock
from dqnlab.common.packing import pack, unpack
from dqnlab_envs.jit import entry

_arrays_of = attrgetter("actions", "rewards", "dones", "timeouts", "observations", "next_observations")
_COLUMNS = ("actions", "rewards", "dones", "timeouts")
_CPU = torch.device("cpu")
_MOST_UNREAD = 100  # updates in a row


def is_stock_buffer(buffer: ReplayBuffer) -> bool:
    """Whether we know what this buffer's `add` and `sample` do, and so can do it for them."""
    return (
        type(buffer) in (ReplayBuffer, NStepReplayBuffer, DictReplayBuffer, FrameBuffer)
        and not buffer.optimize_memory_usage
        and is_stock(buffer, "add", "sample", "size", "to_torch", "_get_samples", "_normalize_obs", "_normalize_reward")
    )


class DelegatedReplay:
    """Any buffer, through its own methods."""

    direct = False  # whether `add` can stand in for the buffer's

    def __init__(self, buffer: ReplayBuffer, normalizer: VecNormalize | None) -> None:
        self.buffer, self._normalizer = buffer, normalizer
        self._actions = int(buffer.action_space.n)  # type: ignore[attr-defined]
        self._sample = Sample(empty_batch(0, 1), (1,), False)

    def is_current(self, buffer: ReplayBuffer | None, normalizer: VecNormalize | None) -> bool:
        return buffer is self.buffer and normalizer is self._normalizer

    def _empty_batch(self, size: int) -> Batch:
        return empty_batch(size, 1)

    def _sized(self, size: int) -> Sample:
        if len(self._sample.batch.actions) != size:
            self._sample = self._sample._replace(batch=self._empty_batch(size))
        return self._sample

    def sample(self, size: int, n_steps: int, gamma: float, progress: float) -> Sample:
        def on_host(tensor: Any) -> np.ndarray:
            return tensor.numpy(force=True)

        device, self.buffer.device = self.buffer.device, _CPU  # reading a batch back from a GPU would wait for it
        try:
            drawn = self.buffer.sample(size, env=self._normalizer)
        finally:
            self.buffer.device = device
        sample = self._sized(len(drawn.actions))
        sample.batch.actions[:] = on_host(drawn.actions)[:, 0]
        sample.batch.rewards[:] = on_host(drawn.rewards)[:, 0]
        discounts = gamma if drawn.discounts is None else drawn.discounts
        sample.batch.discounts[:] = on_host((1 - drawn.dones) * discounts)[:, 0]
        if not 0 <= sample.batch.actions.min() <= sample.batch.actions.max() < self._actions:
            raise ValueError(sampling.ACTION_OUTSIDE)
        return sample._replace(raw=(for_each(drawn.observations, on_host), for_each(drawn.next_observations, on_host)))

    def on_added(self, position: int) -> None:
        pass

    def truncate_episodes(self) -> None:
        """No return may run on from what is stored into what comes next."""
        buffer = self.buffer
        if hasattr(buffer, "n_steps") and buffer.size():
            _mark_truncated(buffer, buffer.pos - 1)


class Replay(DelegatedReplay):
    """A stock buffer, through the kernels."""

    def __init__(
        self,
        buffer: ReplayBuffer,
        rng: np.ndarray,
        priority_exponent: float,
        mirror: Mapping[str, Any] | None,
        masked: bool,
        tabular: bool,
    ) -> None:
        super().__init__(buffer, None)
        space, slots = buffer.observation_space, buffer.rewards.size
        (_interleave if tabular else _make_contiguous)(buffer)
        self._illegal: Any = None
        self._on_gpu: Any = None
        if masked:  # on the buffer, to be saved with it: [before or after, slot, action]
            self._illegal = vars(buffer).setdefault("illegal_actions", np.zeros((2, slots, self._actions), bool))
        self._arrays, self._attributes = _arrays_of(buffer), len(vars(buffer))
        actions, rewards, dones, timeouts = (getattr(buffer, name).reshape(slots) for name in _COLUMNS)
        tree = np.zeros(2 << slots.bit_length() if priority_exponent else 0)
        tree[:1] = 1
        self.transitions = Transitions(buffer.n_envs, self._actions, actions, rewards, dones, timeouts, tree, rng)
        self._exponent, self._admitted = priority_exponent, 0
        # A table generalises nothing, so its agent repeats a useless move until that very transition is drawn.
        self._newest = buffer.n_envs if tabular else 0
        # The kernels copy the observations that they can encode, and numpy any other.
        self.direct = (
            not isinstance(buffer, DictReplayBuffer | FrameBuffer) and is_encodable(space) and space.dtype != np.float16
        )
        self._observations = [
            for_each(stored, lambda array: array.reshape(slots, *((-1,) if self.direct else array.shape[2:])))
            for stored in (buffer.observations, buffer.next_observations)
        ]
        if mirror and not (self.direct and isinstance(space, spaces.Box) and len(space.shape) == 1):
            raise ValueError("mirror needs observations that are a vector")
        shape = space.shape or (1,) if self.direct else (1,)
        self._mirror = _checked_mirror(mirror, shape[0], self._actions)
        self._sample = Sample(empty_batch(0, 1), shape, priority_exponent > 0, unread=[])
        batch = self._empty_batch(1)
        self._draw = entry(sampling.draw, self.transitions, batch, 0, 0, 0, 0.0, 0.0, 0)
        if masked:
            self._gather_masks = entry(sampling.gather_masks, self._illegal, self._mirror, batch)
        if self.direct:
            self._step_shape, self._dtype = (buffer.n_envs, *space.shape), space.dtype  # type: ignore[misc]
            step = np.zeros(self._step_shape, self._dtype)
            self._gather = entry(sampling.gather, *self._observations, self._mirror, batch)
            into = self.transitions, *self._observations
            self._store = partial(entry(sampling.store, *into, 0, step, step, batch.actions, batch.rewards), *into)

    def _empty_batch(self, size: int) -> Batch:
        batch = empty_batch(size, math.prod(self._sample.shape), is_categorical(self.buffer.observation_space))
        if self._illegal is None:
            return batch
        illegal, next_illegal = np.zeros((2, size, self._actions), bool)
        return batch._replace(illegal=illegal, next_illegal=next_illegal)

    def is_current(self, buffer: ReplayBuffer | None, normalizer: VecNormalize | None) -> bool:
        return (
            buffer is self.buffer
            and normalizer is None
            and len(vars(buffer)) == self._attributes
            and all(map(is_, _arrays_of(buffer), self._arrays))
        )

    def add(self, before: np.ndarray, after: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        """What the buffer's own `add` does, for a step on which no episode ended."""
        contiguous = np.ascontiguousarray
        before, after = contiguous(before, self._dtype), contiguous(after, self._dtype)
        actions, rewards = contiguous(actions, np.int64), contiguous(rewards, np.float32)
        if not before.shape == after.shape == self._step_shape:
            before, after = before.reshape(self._step_shape), after.reshape(self._step_shape)
        self.store(before, after, actions, rewards)

    def store(self, before: np.ndarray, after: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        """`add`, for arrays that are known to have the kernel's types and shapes."""
        buffer = self.buffer
        self._store(buffer.pos, before, after, actions, rewards)
        if self._exponent:
            self.on_added(buffer.pos)
        buffer.pos += 1
        if buffer.pos == buffer.buffer_size:
            buffer.full, buffer.pos = True, 0

    def add_masks(self, position: int, illegal: np.ndarray, next_illegal: np.ndarray) -> None:
        slots = slice(position * len(illegal), (position + 1) * len(illegal))
        self._illegal[0, slots], self._illegal[1, slots] = illegal, next_illegal

    def on_added(self, position: int) -> None:
        if not self.buffer.handle_timeout_termination:
            self.buffer.timeouts[position] = 0  # such a buffer would keep the mark of `truncate_episodes`
        if position < self._admitted:
            envs = self.transitions.envs
            sampling.set_highest_priority(self.transitions.tree, position * envs, envs)

    def truncate_episodes(self) -> None:
        if self.buffer.size():  # whatever n_steps is now, since it may grow
            _mark_truncated(self.buffer, self.buffer.pos - 1)

    def sample(self, size: int, n_steps: int, gamma: float, progress: float) -> Sample:
        buffer, sample = self.buffer, self._sized(size)
        batch, filled = sample.batch, buffer.size()
        if not filled:
            raise ValueError("the replay buffer is empty")
        if self._exponent and self._admitted != filled:
            self._admit(filled)
        self._draw(self.transitions, batch, filled, buffer.pos, n_steps, gamma, 0.4 + 0.6 * progress, self._newest)
        if self._illegal is not None:
            self._gather_masks(self._illegal, self._mirror, batch)
        if self.direct:
            self._gather(*self._observations, self._mirror, batch)
            return sample
        before = for_each(self._observations[0], itemgetter(batch.slots))
        after = for_each(self._observations[1], itemgetter(batch.last_slots))
        if isinstance(buffer, FrameBuffer) and buffer.device.type == "cuda":
            if self._on_gpu is None or self._on_gpu.largest_batch < size:
                self._on_gpu = FramesOnGpu(buffer, size)
            return sample._replace(raw=self._on_gpu.pictures(np.concatenate([before, after])).chunk(2))
        return sample._replace(raw=(pictures_in(buffer, before), pictures_in(buffer, after)))

    def _admit(self, filled: int) -> None:
        """Give the highest priority to the transitions that have none yet."""
        envs, tree = self.transitions.envs, self.transitions.tree
        if filled < self._admitted:  # the buffer was emptied
            tree[1:] = self._admitted = 0
        sampling.set_highest_priority(tree, self._admitted * envs, (filled - self._admitted) * envs)
        self._admitted = filled

    def reprioritize(self, batch: Batch) -> None:
        if not self._sample.unread:
            sampling.reprioritize(self.transitions.tree, batch.slots, batch.errors, self._exponent)
        elif len(self._sample.unread) >= _MOST_UNREAD:
            self.read_errors()

    def read_errors(self) -> None:
        """Set the priorities from updates on a GPU. They are left until acting, which has to wait for it anyway."""
        if unread := self._sample.unread:
            slots, errors = zip(*unread, strict=True)
            read = torch.cat(errors).float().cpu().numpy()
            sampling.reprioritize(self.transitions.tree, np.concatenate(slots), read, self._exponent)
            unread.clear()

    def state_dict(self) -> dict[str, Any]:
        self.read_errors()
        buffer = self.buffer
        used = buffer.size() * buffer.n_envs
        return (
            {name: getattr(self.transitions, name)[:used] for name in _COLUMNS}
            | self._observations_state(used)
            | {
                "pos": buffer.pos,
                "full": buffer.full,
                "admitted": self._admitted,
                "tree": self.transitions.tree,
                "rng": self.transitions.rng,
                "illegal": None if self._illegal is None else self._illegal[:, :used],
            }
        )

    def _observations_state(self, used: int) -> dict[str, Any]:
        if isinstance(self.buffer, FrameBuffer):
            return self.buffer.planes_state()
        if len(self._sample.shape) > 1:  # a grid is mostly empty
            return {"packed": [pack(np.array_split(stored[:used], used // 4096 + 1)) for stored in self._observations]}
        return {"observations": [for_each(stored, lambda array: array[:used]) for stored in self._observations]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.buffer.pos, self.buffer.full, self._admitted = state["pos"], state["full"], state["admitted"]
        pairs = [(getattr(self.transitions, name), state[name]) for name in (*_COLUMNS, "tree", "rng")]
        if "planes" in state:
            self.buffer.load_planes_state(state)  # type: ignore[attr-defined]
        for stored, saved in zip(self._observations, state.get("packed", ()), strict=False):
            pairs.append((stored.reshape(-1), np.frombuffer(b"".join(unpack(saved)), stored.dtype)))
        for stored, saved in zip(self._observations, state.get("observations", ()), strict=False):
            pairs += [(stored[key], saved[key]) for key in stored] if isinstance(stored, dict) else [(stored, saved)]
        if self._illegal is not None and state.get("illegal") is not None:
            pairs += zip(self._illegal, state["illegal"], strict=True)
        for array, saved in pairs:
            array[: len(saved)] = np.reshape(saved, (len(saved), *array.shape[1:]))
        if "breaks" in state:  # an earlier layout, which marked the position after each truncation
            for position in np.flatnonzero(state["breaks"][:: self.buffer.n_envs]).tolist():
                if position != self.buffer.pos and (position or self.buffer.full):
                    _mark_truncated(self.buffer, position - 1)
            if state["broken_off"]:
                self.truncate_episodes()


def _make_contiguous(buffer: ReplayBuffer) -> None:
    """The kernels write into the buffer's own arrays, and are compiled for one layout."""
    for name in _COLUMNS:
        setattr(
            buffer, name, np.ascontiguousarray(getattr(buffer, name), np.int64 if name == "actions" else np.float32)
        )
    for name in ("observations", "next_observations"):
        setattr(buffer, name, for_each(getattr(buffer, name), np.ascontiguousarray))


def _interleave(buffer: ReplayBuffer) -> None:
    """Make a table's arrays the fields of one record for each transition, so that a draw misses the cache once."""
    action = np.uint16 if buffer.action_space.n <= 2**16 else np.int64  # type: ignore[attr-defined]
    fields: list[Any] = [
        ("observations", np.int32, (1,)),
        ("next_observations", np.int32, (1,)),
        ("rewards", np.float32),
    ]
    fields += [("actions", action, (1,)), ("dones", np.uint8), ("timeouts", np.uint8)]
    records, used = np.zeros(buffer.rewards.shape, np.dtype(fields, align=True)), buffer.size()
    for name, *_ in fields:
        records[name][:used] = getattr(buffer, name)[:used]
        setattr(buffer, name, records[name])


def _mark_truncated(buffer: ReplayBuffer, position: int) -> None:
    running = buffer.dones[position] == 0
    buffer.dones[position, running] = buffer.timeouts[position, running] = 1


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
