"""Writing to and drawing from the arrays of an SB3 replay buffer.

A slot is `position * envs + env`. Priorities live in a sum tree whose leaves are its second half.
"""

from typing import Any, NamedTuple

import numpy as np

from dqnlab.backends.kernels.batch import Batch
from dqnlab.backends.kernels.rng import skip, uniform_ahead
from dqnlab_envs.jit import inner, kernel

ACTION_OUTSIDE = "the replay buffer holds an action outside the space; it counts them from 0"
_LEAST_ERROR = 1e-3  # so that every transition can still be drawn


class Transitions(NamedTuple):
    envs: int
    action_count: int
    actions: np.ndarray
    rewards: np.ndarray
    dones: np.ndarray
    timeouts: np.ndarray
    tree: np.ndarray  # empty without priorities; tree[0] is the highest priority so far
    rng: np.ndarray


class Mirror(NamedTuple):
    features: np.ndarray  # empty for no mirror
    signs: np.ndarray
    actions: np.ndarray


@kernel
def store(
    stored: Transitions,
    observations: np.ndarray,
    next_observations: np.ndarray,
    position: int,
    before: np.ndarray,
    after: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Write one step of every environment, as if no episode ended."""
    width = observations.shape[1]
    for env in range(stored.envs):
        slot = position * stored.envs + env
        for i in range(width):
            observations[slot, i] = before.flat[env * width + i]
            next_observations[slot, i] = after.flat[env * width + i]
        stored.actions[slot], stored.rewards[slot] = actions[env], rewards[env]
        stored.dones[slot] = stored.timeouts[slot] = 0


@inner
def _set_priority(tree: np.ndarray, slot: int, priority: float) -> None:
    node = len(tree) // 2 + slot
    tree[node] = priority
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def set_highest_priority(tree: np.ndarray, first: int, count: int) -> None:
    for slot in range(first, first + count):
        _set_priority(tree, slot, tree[0])


@kernel
def reprioritize(tree: np.ndarray, slots: np.ndarray, errors: np.ndarray, exponent: float) -> None:
    for sample in range(len(slots)):
        priority = (abs(errors[sample]) + _LEAST_ERROR) ** exponent
        if priority < np.inf:
            _set_priority(tree, slots[sample], priority)
            tree[0] = max(tree[0], priority)


@inner(inline="always")
def _goes_on(stored: Transitions, slot: np.uint64) -> np.float32:
    return np.float32(1) - np.float32(stored.dones[slot]) * (np.float32(1) - np.float32(stored.timeouts[slot]))


@kernel
def draw(
    stored: Transitions, batch: Batch, filled: int, position: int, n_steps: int, gamma: float, beta: float, newest: int
) -> None:
    """Choose transitions, and fill in all of the batch but its observations.

    Without priorities, the batch begins with the `newest` transitions, as far as they fit in half of it.
    """
    tree, capacity, size, heaviest = stored.tree, len(stored.rewards), len(batch.slots), 0.0
    state, envs, unwritten = stored.rng[0], stored.envs, position * stored.envs
    skip(stored.rng, size)
    if len(tree):
        for sample in range(size):
            mass, node = uniform_ahead(state, sample) * tree[1], 1
            while node < len(tree) // 2:
                node *= 2
                if mass >= tree[node] and tree[node + 1] > 0:
                    mass, node = mass - tree[node], node + 1
            batch.slots[sample] = node - len(tree) // 2
            batch.weights[sample] = tree[node] ** -beta
            heaviest = max(heaviest, batch.weights[sample])
        for sample in range(size):
            batch.weights[sample] /= heaviest
    else:
        for sample in range(size):
            batch.slots[sample] = int(uniform_ahead(state, sample) * filled * envs)
        for sample in range(min(newest, size // 2)):
            batch.slots[sample] = (unwritten - 1 - sample) % capacity
    for sample in range(size):  # so short a loop that many cache misses overlap
        batch.actions[sample] = stored.actions[np.uint64(batch.slots[sample])]
    inside = True
    for action in batch.actions:
        inside &= (action >= 0) & (action < stored.action_count)
    if not inside:
        raise ValueError(ACTION_OUTSIDE)
    for sample in range(size):
        slot = np.uint64(batch.slots[sample])
        total, discount = np.float64(stored.rewards[slot]), gamma
        for _ in range(n_steps - 1):
            following = np.int64(slot) + envs - (capacity if np.int64(slot) + envs >= capacity else 0)
            if stored.dones[slot] or 0 <= following - unwritten < envs:
                break
            slot = np.uint64(following)
            total += discount * stored.rewards[slot]
            discount *= gamma
        batch.last_slots[sample], batch.rewards[sample] = slot, total
        batch.discounts[sample] = discount * _goes_on(stored, slot)


@kernel
def gather(observations: np.ndarray, next_observations: np.ndarray, mirror: Mirror, batch: Batch) -> None:
    """Copy the drawn observations into the batch. With a mirror, its second half is reflected."""
    size = len(batch.slots)
    if observations.shape[1] == 1 and not len(mirror.features):  # a table's states, where each instruction counts
        for sample in range(size):
            batch.observations[sample, 0] = observations[np.uint64(batch.slots[sample]), 0]
            batch.next_observations[sample, 0] = next_observations[np.uint64(batch.last_slots[sample]), 0]
        return
    for sample in range(size):
        before, after = observations[batch.slots[sample]], next_observations[batch.last_slots[sample]]
        out, next_out = batch.observations[sample], batch.next_observations[sample]
        if len(mirror.features) and 2 * sample >= size:
            batch.actions[sample] = mirror.actions[batch.actions[sample]]
            for i in range(len(before)):
                source = np.uint64(mirror.features[i])
                out[i], next_out[i] = mirror.signs[i] * before[source], mirror.signs[i] * after[source]
        else:
            for i in range(len(before)):
                out[i] = before[i]
            for i in range(len(after)):
                next_out[i] = after[i]


@kernel
def gather_masks(illegal: np.ndarray, mirror: Mirror, batch: Any) -> None:
    """As `gather`, for `illegal[0]` before each transition and `illegal[1]` after it."""
    size = len(batch.slots)
    for sample in range(size):
        for action in range(illegal.shape[2]):
            column = mirror.actions[action] if len(mirror.features) and 2 * sample >= size else action
            batch.illegal[sample, column] = illegal[0, batch.slots[sample], action]
            batch.next_illegal[sample, column] = illegal[1, batch.last_slots[sample], action]
