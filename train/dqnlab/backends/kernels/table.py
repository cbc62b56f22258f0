"""Replayed Q-learning on a table, which is the weights of one Linear layer over a one-hot state."""

from typing import NamedTuple

import numpy as np

from dqnlab.backends.kernels.batch import Batch, is_illegal
from dqnlab.backends.kernels.network import BIASES, INPUTS, ONLINE, TARGET, Network
from dqnlab.backends.kernels.one_hot import check_indices
from dqnlab_envs.jit import inner, kernel

_f32, _u64 = np.float32, np.uint64
_CELLS_PER_LOGGED = 16  # copying the whole table costs about as much as copying so few cells one by one


class Workspace(NamedTuple):
    sums: np.ndarray  # per cell: the batch's errors, and their number; all 0 between updates
    changed: np.ndarray  # the cells in which the online table may differ from the target
    logged: np.ndarray  # their number. Once it reaches the last entry, any cell may differ.


def workspace(cells: int) -> Workspace:
    room = cells // _CELLS_PER_LOGGED + 1
    return Workspace(np.zeros((cells, 2), np.float32), np.zeros(room, np.uint32), np.array([room - 1]))


@inner(inline="always")
def _value(net: Network, table: np.ndarray, state: np.uint64, action: np.uint64) -> np.float32:
    return table[action * _u64(net.layers[0, INPUTS]) + state] + table[_u64(net.layers[0, BIASES]) + action]


@inner
def _greedy(
    net: Network, table: np.ndarray, state: np.uint64, illegal: np.ndarray | None, sample: int
) -> tuple[np.uint64, np.float32]:
    best, highest = _u64(0), _f32(-np.inf)
    for action in range(_u64(net.actions)):
        value = _value(net, table, state, action)
        better = (value > highest) & (not is_illegal(illegal, sample, action))
        best, highest = _u64(action) if better else best, value if better else highest
    if illegal is not None and highest == -np.inf:
        return best, _value(net, table, state, best)
    return best, highest


@kernel(fastmath={"contract"})
def update(net: Network, work: Workspace, batch: Batch, numbers: tuple[bool, bool, float, float]) -> float:
    """Move each cell in the batch by the learning rate times its mean TD error. Returns the loss."""
    double_q, huber, advantage, rate = numbers
    size, states, sums = len(batch.actions), _u64(net.layers[0, INPUTS]), work.sums
    online, target = net.parameters[ONLINE], net.parameters[TARGET]
    check_indices(net.one_hot, batch.observations, size)
    check_indices(net.one_hot, batch.next_observations, size)

    for sample in range(size):
        following = _u64(int(batch.next_observations[sample, 0]))
        if double_q:
            value = _value(net, target, following, _greedy(net, online, following, batch.next_illegal, sample)[0])
        else:
            value = _greedy(net, target, following, batch.next_illegal, sample)[1]
        batch.errors[sample] = batch.rewards[sample] + batch.discounts[sample] * value
    for sample in range(size if advantage else 0):
        state, action = _u64(int(batch.observations[sample, 0])), _u64(batch.actions[sample])
        gap = _greedy(net, target, state, batch.illegal, sample)[1] - _value(net, target, state, action)
        batch.errors[sample] -= _f32(advantage) * gap

    for sample in range(size):
        state, action = _u64(int(batch.observations[sample, 0])), _u64(batch.actions[sample])
        error = batch.errors[sample] = _value(net, online, state, action) - batch.errors[sample]
        sums[action * states + state, 0] += batch.weights[sample] * error
        sums[action * states + state, 1] += _f32(1)

    logged, full = work.logged[0], len(work.changed) - 1
    for sample in range(size):  # a cell that comes again finds its sums cleared
        cell = _u64(batch.actions[sample]) * states + _u64(int(batch.observations[sample, 0]))
        old = online[cell]
        online[cell] = new = old - _f32(rate) * sums[cell, 0] / max(sums[cell, 1], _f32(1))
        sums[cell, 0] = sums[cell, 1] = 0
        work.changed[_u64(min(logged, full))] = cell
        logged += new != old
    work.logged[0] = min(logged, full)
    return _mean_loss(batch.errors, batch.weights, huber)


@inner(fastmath={"reassoc", "contract"}, inline="never")
def _mean_loss(errors: np.ndarray, weights: np.ndarray, huber: bool) -> float:
    total = _f32(0)
    for sample in range(len(errors)):
        error = abs(errors[sample])
        loss = error * error if not huber else error - _f32(0.5) if error > 1 else _f32(0.5) * error * error
        total += weights[sample] * loss
    return np.float64(total) / len(errors)


@kernel
def blend_target(net: Network, work: Workspace, tau: float, whole: bool) -> None:
    """Unless `whole`, a hard copy takes only the cells that updates have changed."""
    online, target, full = net.parameters[ONLINE], net.parameters[TARGET], len(work.changed) - 1
    if tau != 1:
        for i in range(_u64(net.size)):
            target[i] += _f32(tau) * (online[i] - target[i])
    elif whole or work.logged[0] == full:
        for i in range(_u64(net.size)):
            target[i] = online[i]
    else:
        for cell in work.changed[: work.logged[0]]:
            target[cell] = online[cell]
    work.logged[0] = 0 if tau == 1 else full
