"""Replayed Q-learning on a table, which is the weights of one Linear layer over a one-hot state."""

from typing import NamedTuple

import numpy as np

from dqnlab.backends.kernels.batch import Batch, is_illegal
from dqnlab.backends.kernels.network import BIASES, INPUTS, ONLINE, TARGET, Network, ceiling_for_illegal
from dqnlab_envs.jit import inner, kernel

STATE, NEXT, CELL, BEST, INDEX_ROWS = range(5)

_f32, _u64 = np.float32, np.uint64
_CELLS_PER_LOGGED = 16  # copying the whole table costs about as much as copying so few cells one by one


class Changes(NamedTuple):
    """The cells in which the online table may differ from the target."""

    cells: np.ndarray
    logged: np.ndarray  # their number. Once it reaches the last entry, any cell may differ.


class Workspace(NamedTuple):
    sums: np.ndarray  # per cell: the batch's errors, and their number; all 0 between updates
    indices: np.ndarray  # [STATE ... BEST, sample]
    highest: np.ndarray  # per sample: the value of its BEST action


def changes(cells: int) -> Changes:
    room = cells // _CELLS_PER_LOGGED + 1
    return Changes(np.zeros(room, np.uint32), np.array([room - 1]))


def workspace(cells: int, samples: int) -> Workspace:
    indices = np.zeros((INDEX_ROWS, samples), np.uint32)
    return Workspace(np.zeros((cells, 2), np.float32), indices, np.zeros(samples, np.float32))


@inner
def _greedy(net: Network, row: int, states: np.ndarray, illegal: np.ndarray | None, work: Workspace) -> None:
    """Find each state's best legal action. One action at a time, so that the samples' cache misses overlap."""
    best, highest, biases = work.indices[BEST], work.highest, net.parameters[row, net.layers[0, BIASES] :]
    for sample in range(len(states)):
        best[sample], highest[sample] = 0, -np.inf
    for action in range(net.actions):
        values, bias, number = net.parameters[row, action * net.layers[0, INPUTS] :], biases[action], np.uint32(action)
        for sample in range(len(states)):
            value, so_far, leader = values[states[sample]] + bias, highest[sample], best[sample]
            better = (value > so_far) & (not is_illegal(illegal, sample, action))
            best[sample], highest[sample] = number if better else leader, value if better else so_far


@inner(inline="always")
def _value(table: np.ndarray, layer: tuple[np.uint64, np.uint64], state: np.uint32, action: int) -> np.float32:
    return table[_u64(action) * layer[0] + state] + table[layer[1] + _u64(action)]


@kernel(fastmath={"contract"})
def update(net: Network, work: Workspace, changed: Changes, batch: Batch, numbers: tuple) -> float:
    """Move each cell in the batch by the learning rate times its mean TD error. Returns the loss."""
    double_q, huber, advantage, illegal_penalty, rate = numbers
    size, layer = len(batch.actions), (_u64(net.layers[0, INPUTS]), _u64(net.layers[0, BIASES]))
    online, target, sums, errors = net.parameters[ONLINE], net.parameters[TARGET], work.sums, batch.errors
    states, following, cells, best = work.indices[STATE], work.indices[NEXT], work.indices[CELL], work.indices[BEST]
    if not (
        _as_states(batch.observations, layer[0], states) & _as_states(batch.next_observations, layer[0], following)
    ):
        raise ValueError("an observation is outside its space")

    _greedy(net, np.int64(ONLINE if double_q else TARGET), following, batch.next_illegal, work)
    if double_q or batch.next_illegal is not None:  # with no legal action, the highest is -inf
        for sample in range(size):
            work.highest[sample] = _value(target, layer, following[sample], best[sample])
    for sample in range(size):
        errors[sample] = batch.rewards[sample] + batch.discounts[sample] * work.highest[sample]
    if advantage:
        _greedy(net, np.int64(TARGET), states, batch.illegal, work)
        for sample in range(size):
            gap = work.highest[sample] - _value(target, layer, states[sample], batch.actions[sample])
            errors[sample] -= _f32(advantage) * gap

    for sample in range(size):
        cells[sample] = cell = _u64(batch.actions[sample]) * layer[0] + states[sample]
        errors[sample] = error = _value(online, layer, states[sample], batch.actions[sample]) - errors[sample]
        sums[cell, 0], sums[cell, 1] = sums[cell, 0] + batch.weights[sample] * error, sums[cell, 1] + _f32(1)
    logged, full = changed.logged[0], len(changed.cells) - 1
    for cell in cells:  # one that comes again finds its sums cleared
        old = online[cell]
        online[cell] = new = old - _f32(rate) * sums[cell, 0] / max(sums[cell, 1], _f32(1))
        sums[cell, 0] = sums[cell, 1] = 0
        changed.cells[_u64(min(logged, full))] = cell
        logged += new != old
    changed.logged[0] = min(logged, full)
    if illegal_penalty:
        _lower_illegal(batch.illegal, net, work, changed, _f32(min(1.0, rate * illegal_penalty)))
    return _mean_loss(errors, batch.weights, huber)


@inner
def _lower_illegal(
    illegal: np.ndarray | None, net: Network, work: Workspace, changed: Changes, rate: np.float32
) -> None:
    """Move each cell that is illegal in the batch by `rate` times its mean excess over the ceiling."""
    if illegal is None:
        return
    online, states, sums = net.parameters[ONLINE], work.indices[STATE], work.sums
    _greedy(net, np.int64(ONLINE), states, illegal, work)
    for action in range(net.actions):
        first, bias = action * net.layers[0, INPUTS], online[net.layers[0, BIASES] + action]
        for sample in range(len(states)):
            if illegal[sample, action]:
                cell = first + states[sample]
                sums[cell, 0] += max(online[cell] + bias - ceiling_for_illegal(work.highest[sample]), _f32(0))
                sums[cell, 1] += _f32(1)
        for sample in range(len(states)):
            cell = first + states[sample]
            if sums[cell, 1]:
                online[cell] -= rate * sums[cell, 0] / sums[cell, 1]
                sums[cell, 0] = sums[cell, 1] = 0
    changed.logged[0] = len(changed.cells) - 1


@inner
def _as_states(observations: np.ndarray, count: np.uint64, states: np.ndarray) -> bool:
    """Returns whether all lie in the table."""
    inside, given = True, observations.reshape(-1)
    for sample in range(len(states)):
        inside &= (given[sample] >= 0) & (given[sample] < _f32(count))
        states[sample] = np.int32(given[sample])
    return inside


@inner(fastmath={"reassoc", "contract"})
def _mean_loss(errors: np.ndarray, weights: np.ndarray, huber: bool) -> float:
    total = _f32(0)
    for sample in range(len(errors)):
        error = abs(errors[sample])
        loss = error * error if not huber else error - _f32(0.5) if error > 1 else _f32(0.5) * error * error
        total += weights[sample] * loss
    return np.float64(total) / len(errors)


@kernel
def blend_target(net: Network, changed: Changes, tau: float, whole: bool) -> None:
    """Unless `whole`, a hard copy takes only the cells that updates have changed."""
    online, target, full = net.parameters[ONLINE], net.parameters[TARGET], len(changed.cells) - 1
    if tau != 1:
        for i in range(_u64(net.size)):
            target[i] += _f32(tau) * (online[i] - target[i])
    elif whole or changed.logged[0] == full:
        for i in range(_u64(net.size)):
            target[i] = online[i]
    else:
        for cell in changed.cells[: changed.logged[0]]:
            target[cell] = online[cell]
    changed.logged[0] = 0 if tau == 1 else full
