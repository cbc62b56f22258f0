"""DQN's gradient step, and the target network's update."""

from typing import NamedTuple

import numpy as np
from numba import prange

from dqnlab.backends.kernels import convolution, heads, indirect, layer_norm, one_hot
from dqnlab.backends.kernels.batch import Batch, aligned_zeros, padded
from dqnlab.backends.kernels.network import (
    BIASES,
    GRADIENT,
    INPUTS,
    MEAN,
    ONLINE,
    OUTPUTS,
    TARGET,
    VARIANCE,
    WEIGHTS,
    ZERO,
    Network,
    Shard,
    best_action,
    ceiling_for_illegal,
    convolution_room,
    convolution_sizes,
    dot,
    forward,
    split_rows,
)
from dqnlab.backends.kernels.products import Scratch, multiply, transpose
from dqnlab.backends.kernels.simd import DEPTH, LANES, SQUARE, WIDTH
from dqnlab_envs.jit import inner, kernel

NEXT_BEST, NEXT_VALUE, GAP, LOSS, SQUARES, ONES, STATISTIC_ROWS = range(7)
CHECK, PROPAGATE, GRADIENTS, MEASURE, DESCEND, FINISH, WHOLE = range(7)
PIECES = 8  # of the gradient's norm; fixed, so that threads change no result

Columns = one_hot.Columns | None
Normalized = layer_norm.Normalized | None

_f32 = np.float32


class Workspace(NamedTuple):
    shards: int  # one for each thread
    stride: int  # between samples
    unit_stride: int
    splits: bool
    activations: np.ndarray  # per layer: [sample, unit]
    deltas: np.ndarray  # per layer: [sample, unit]
    by_unit: np.ndarray  # per shard: its deltas as [unit, sample]
    buffer: np.ndarray  # per shard
    blocks: np.ndarray  # per shard: a Scratch's
    masks: np.ndarray
    statistics: np.ndarray  # one row each for NEXT_BEST ... ONES
    values: np.ndarray  # a Shard's
    next_quantiles: np.ndarray  # [sample, quantile]


def workspace(net: Network, batch: Batch, shards: int) -> tuple[Workspace, Columns, Normalized]:
    """Room for an update in so many shards, or in fewer. Its parts stay apart: threads take no nested tuple."""
    samples, depth = len(batch.observations), len(net.layers)
    widest = int(net.layers[:, OUTPUTS if net.one_hot is not None else INPUTS : WEIGHTS].max())
    stride, unit_stride = padded(widest) | 16, samples | 16  # off the cache's own strides
    activations, columns, normalized = aligned_zeros(depth, samples * stride), None, None
    if net.one_hot is not None:
        columns = one_hot.columns(net.one_hot, int(net.layers[0, OUTPUTS]), samples, shards)
    if net.layer_norm is not None:
        kept, scales = aligned_zeros(depth, samples * stride), aligned_zeros(depth, samples)
        normalized = layer_norm.Normalized(net.layer_norm, kept, scales)
    units, split = int(net.layers[int(net.uses is not None) :, OUTPUTS].max()) + 2 * SQUARE, split_rows(net, batch)
    statistics = aligned_zeros(STATISTIC_ROWS, samples)
    statistics[ONES] = 1
    work = Workspace(
        shards,
        stride,
        unit_stride,
        split > 0,
        activations,
        aligned_zeros(depth, samples * stride),
        aligned_zeros(shards, units * unit_stride),
        aligned_zeros(shards, max(max(units, split) * stride, convolution_room(net))),
        aligned_zeros(shards, DEPTH * WIDTH),
        np.zeros((shards, max(samples, units) + 16), np.int64),
        statistics,
        aligned_zeros(1, samples * stride)[0] if net.quantiles else activations[-1],
        aligned_zeros(samples, net.quantiles or 0),
    )
    return work, columns, normalized


class Rule(NamedTuple):
    double_q: bool
    huber: bool
    advantage: float
    illegal_penalty: float
    max_grad_norm: float
    weight_decay: float
    learning_rate: float
    beta1: float
    beta2: float
    eps: float


@inner
def _errors(net: Network, work: Workspace, batch: Batch, rule: Rule, shard: Shard) -> None:
    """Leave the online network's activations, and the loss's slope at its outputs."""
    last, stride, statistics = len(net.layers) - 1, work.stride, work.statistics
    q, outputs, actions = work.values, work.activations[last], net.actions
    online, target = np.int64(ONLINE), np.int64(TARGET)
    size, samples = len(batch.actions), range(shard.first, shard.first + shard.samples)

    forward(net, online if rule.double_q else target, batch.next_observations, size, shard)
    for sample in samples:
        statistics[NEXT_BEST, sample] = best_action(q, sample * stride, actions, batch.next_illegal, sample)
    if rule.double_q:
        forward(net, target, batch.next_observations, size, shard)
    for sample in samples:
        at, best = sample * stride, int(statistics[NEXT_BEST, sample])
        statistics[NEXT_VALUE, sample] = q[at + best]
        heads.keep_quantiles(net.quantiles, outputs[at:], best, work.next_quantiles[sample])

    if rule.advantage:
        forward(net, target, batch.observations, size, shard)
        for sample in samples:
            at = sample * stride
            best = best_action(q, at, actions, batch.illegal, sample)
            statistics[GAP, sample] = q[at + best] - q[at + batch.actions[sample]]
    forward(net, online, batch.observations, size, shard)
    _loss(net, work, batch, rule, shard.first, shard.samples)


@inner
def _loss(net: Network, work: Workspace, batch: Batch, rule: Rule, first: int, count: int) -> None:
    """Leave each sample's loss, and its slope at the outputs."""
    last, stride, statistics, size = len(net.layers) - 1, work.stride, work.statistics, len(batch.actions)
    q, outputs, slopes = work.values, work.activations[last], work.deltas[last]
    for sample in range(first, first + count):
        at, taken, weight = sample * stride, batch.actions[sample], batch.weights[sample] / _f32(size)
        lowered = _f32(rule.advantage) * statistics[GAP, sample]
        td_target = batch.rewards[sample] + batch.discounts[sample] * statistics[NEXT_VALUE, sample] - lowered
        error = batch.errors[sample] = q[at + taken] - td_target
        for i in range(np.uint64(net.layers[last, OUTPUTS])):
            slopes[np.uint64(at) + i] = 0
        if net.quantiles is None:
            slope, loss = error + error, error * error
            if rule.huber:
                slope = _f32(1) if error > 1 else _f32(-1) if error < -1 else error
                loss = slope * (error - _f32(0.5) * slope)
            statistics[LOSS, sample], slopes[at + taken] = weight * loss, weight * slope
        else:
            terms = batch.rewards[sample] - lowered, batch.discounts[sample], weight
            statistics[LOSS, sample] = heads.quantile_loss(
                net.quantiles, outputs[at:], taken, work.next_quantiles[sample], terms, slopes[at:]
            )
        penalty = weight * _f32(rule.illegal_penalty)
        statistics[LOSS, sample] += _penalize_illegal(batch.illegal, sample, net, q[at:], penalty, slopes[at:])
        heads.through_state_value(net.dueling, net.actions, slopes[at:])


@inner
def _penalize_illegal(
    illegal: np.ndarray | None, sample: int, net: Network, q: np.ndarray, weight: np.float32, slopes: np.ndarray
) -> np.float32:
    """Huber's loss on how far each illegal action's value is above the ceiling."""
    loss = _f32(0)
    if illegal is None:
        return loss
    ceiling = ceiling_for_illegal(q[best_action(q, np.int64(0), net.actions, illegal, sample)])
    width = net.layers[-1, OUTPUTS] // (net.actions + (net.dueling is not None))
    for action in range(net.actions if weight else 0):
        excess = q[action] - ceiling
        if illegal[sample, action] & (excess > 0):
            slope = min(excess, _f32(1))
            loss += weight * slope * (excess - _f32(0.5) * slope)
            for i in range(action * width, (action + 1) * width):
                slopes[i] += weight * slope / _f32(width)
    return loss


@inner
def _span(length: int, unit: int, shard: int, shards: int) -> tuple[int, int]:
    """The first index and the count of one shard of `length`, cut at multiples of `unit`."""
    units = (length + unit - 1) // unit
    first = min(length, units * shard // shards * unit)
    return first, min(length, units * (shard + 1) // shards * unit) - first


@inner
def _through_activation(deltas: np.ndarray, activations: np.ndarray, tanh: bool) -> None:
    for i in range(len(deltas)):
        active = activations[i]
        deltas[i] *= _f32(1) - active * active if tanh else _f32(active > 0)


@inner
def _propagate(
    net: Network, work: Workspace, columns: Columns, normalized: Normalized, batch: Batch, rule: Rule, shard: int
) -> None:
    """One shard of the samples, forward and back."""
    first, count = _span(len(batch.actions), np.int64(1), shard, work.shards)
    stride, scratch = work.stride, Scratch(work.blocks[shard], work.masks[shard])
    zeros = net.parameters[ZERO], np.int64(0), np.int64(0)
    room = work.activations, work.buffer[shard], scratch, work.splits, columns, normalized, work.values
    _errors(net, work, batch, rule, Shard(shard, first, count, stride, *room))
    for layer in range(len(net.layers) - 1, 0, -1):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        deltas, activations = work.deltas[layer - 1], work.activations[layer - 1]
        above, below = (work.deltas[layer], first * stride, stride), (deltas, first * stride, stride)
        weights = net.parameters[ONLINE], net.layers[layer, WEIGHTS], inputs
        multiply(above, weights, zeros, below, _f32(-np.inf), (count, outputs, inputs), np.bool_(False), scratch)
        _through_activation(deltas[first * stride :][: count * stride], activations[first * stride :], net.tanh)
        layer_norm.backward(normalized, layer - 1, deltas, (first, count, stride, inputs))


@inner
def _gradients(net: Network, work: Workspace, columns: Columns, batch: Batch, shard: int) -> None:
    """The gradients of one shard of each layer's units."""
    gradient, size, scratch = (
        net.parameters[GRADIENT],
        len(batch.actions),
        Scratch(work.blocks[shard], work.masks[shard]),
    )
    zeros = net.parameters[ZERO], np.int64(0), np.int64(0)
    by_unit, buffer = (
        (work.by_unit[shard], np.int64(0), work.unit_stride),
        (work.buffer[shard], np.int64(0), work.stride),
    )
    values = batch.observations[0], np.int64(0), batch.observations.shape[1]
    if net.uses is not None:
        values = work.activations[0], np.int64(0), work.stride
        if shard == work.shards - 1:
            sizes, deltas = convolution_sizes(net), (work.deltas[0], np.int64(0), work.stride)
            slopes = gradient[net.layers[0, WEIGHTS] :], gradient[net.layers[0, BIASES] :]
            seen, scale = batch.observations[:size], _f32(net.input_scale)
            convolution.backward(net.uses, sizes, scale, seen, deltas, slopes[0], slopes[1], buffer[0])
    for layer in range(int(net.uses is not None), len(net.layers)):
        inputs = net.layers[layer, INPUTS]
        first, count = _span(net.layers[layer, OUTPUTS], np.int64(SQUARE), shard, work.shards)
        weights, ragged = net.layers[layer, WEIGHTS] + first * inputs, inputs % LANES != 0
        transpose((work.deltas[layer], first, work.stride), by_unit, size, count)
        if net.one_hot is not None and layer == 0:
            deltas, ragged = (work.deltas[0], first, work.stride), False
            one_hot.backward(columns, shard, batch.observations[:size], deltas, count, (gradient, weights, inputs))
        else:
            out = buffer if ragged else (gradient, weights, inputs)
            multiply(by_unit, values, zeros, out, _f32(-np.inf), (count, size, inputs), np.bool_(False), scratch)
        biases = gradient[net.layers[layer, BIASES] + first :]
        for unit in range(count):
            biases[unit] = dot(work.statistics[ONES, :size], by_unit[0][unit * by_unit[2] :])
            for i in range(np.uint64(inputs if ragged else 0)):
                gradient[np.uint64(weights + unit * inputs) + i] = buffer[0][np.uint64(unit * buffer[2]) + i]
        values = work.activations[layer], np.int64(0), work.stride


@inner
def _measure(net: Network, work: Workspace, piece: int) -> None:
    first, count = _span(net.size, np.int64(16), piece, np.int64(PIECES))
    gradient = net.parameters[GRADIENT, first : first + count]
    work.statistics[SQUARES, piece] = dot(gradient, gradient)


@inner(fastmath={"contract"})
def _descend(net: Network, work: Workspace, rule: Rule, shard: int) -> None:
    """Clip the gradient, and take AdamW's step on one shard of the parameters."""
    squares = 0.0
    for piece in range(PIECES):
        squares += work.statistics[SQUARES, piece]
    clip = rule.max_grad_norm / (np.sqrt(squares) + 1e-6)
    clip, step = _f32(1 if clip > 1 else clip), net.adam_steps[0] + 1.0
    rate = _f32(rule.learning_rate / (1 - rule.beta1**step))
    unbias, kept = _f32(1 / np.sqrt(1 - rule.beta2**step)), _f32(1 - rule.learning_rate * rule.weight_decay)
    fresh1, fresh2, eps, tiny = _f32(1 - rule.beta1), _f32(1 - rule.beta2), _f32(rule.eps), _f32(1e-30)
    first, count = _span(net.size, np.int64(16), shard, work.shards)
    weights, gradient = net.parameters[ONLINE, first:], net.parameters[GRADIENT, first:]
    means, variances = net.parameters[MEAN, first:], net.parameters[VARIANCE, first:]
    for i in range(count if clip != 1 else 0):
        gradient[i] *= clip
    for i in range(count):
        slope = gradient[i]
        mean = means[i] + fresh1 * (slope - means[i])
        variance = variances[i] + fresh2 * (slope * slope - variances[i])
        # A dead unit's moments and weights decay into denormals, which are many times slower.
        means[i] = mean = _f32(0) if abs(mean) < tiny else mean
        variances[i] = variance = _f32(0) if variance < tiny else variance
        weight = kept * weights[i] - rate * mean / (np.sqrt(variance) * unbias + eps)
        weights[i] = _f32(0) if abs(weight) < tiny else weight


@kernel
def update(
    net: Network,
    work: Workspace,
    columns: Columns,
    normalized: Normalized,
    batch: Batch,
    numbers: tuple,
    phase: int,
    shard: int,
) -> float:
    """One phase of a gradient step on one shard, or the WHOLE of it on the only one. `numbers` are a Rule's fields.

    The last phase returns the loss.
    """
    rule, whole, loss = Rule(*numbers), phase == WHOLE, 0.0
    if whole or phase == CHECK:
        one_hot.check_indices(net.one_hot, batch.observations, len(batch.actions))
        one_hot.check_indices(net.one_hot, batch.next_observations, len(batch.actions))
    if whole or phase == PROPAGATE:
        _propagate(net, work, columns, normalized, batch, rule, shard)
    if whole or phase == GRADIENTS:
        _gradients(net, work, columns, batch, shard)
    if whole or phase == MEASURE:
        first, count = _span(np.int64(PIECES), np.int64(1), shard, work.shards)
        for piece in range(first, first + count):
            _measure(net, work, piece)
    if whole or phase == DESCEND:
        _descend(net, work, rule, shard)
    if whole or phase == FINISH:
        for i in range(len(net.adam_steps)):
            net.adam_steps[i] += 1
        for sample in range(len(batch.actions)):
            loss += work.statistics[LOSS, sample]
    return loss


@kernel(parallel={"fusion": False}, _nrt=True)
def update_in_threads(
    address: int, net: Network, work: Workspace, columns: Columns, normalized: Normalized, batch: Batch, numbers: tuple
) -> float:
    """A gradient step, given the address of `update` for these arguments."""
    first = np.int64(0)
    indirect.call(address, (net, work, columns, normalized, batch, numbers, np.int64(CHECK), first))
    for phase in range(PROPAGATE, FINISH):
        for shard in prange(work.shards):
            indirect.call(address, (net, work, columns, normalized, batch, numbers, phase, np.int64(shard)))
    return indirect.call(address, (net, work, columns, normalized, batch, numbers, np.int64(FINISH), first))


@kernel
def blend_target(parameters: np.ndarray, size: int, tau: float) -> None:
    online, target = parameters[ONLINE], parameters[TARGET]
    for i in range(size):
        target[i] = target[i] * _f32(1 - tau) + _f32(tau) * online[i]
