"""An MLP's Q-values and its DQN update, on flat parameters.

A minibatch's activations are stored feature by feature, so that vectors run along the batch.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from dqnlab.kernels.batch import Batch
from dqnlab.kernels.simd import LANES, PANEL, multiply, transpose
from dqnlab_envs.jit import inner, kernel

ONLINE, TARGET, MEAN, VARIANCE, GRADIENT, ZERO, PARAMETER_ROWS = range(7)
INPUTS, OUTPUTS, WEIGHTS, BIASES = range(4)
NEXT_BEST, NEXT_VALUE, GAP, LOSS, SQUARES, NOTE_ROWS = range(6)

_SUMS = {"reassoc", "contract"}
_f32 = np.float32


class Network(NamedTuple):
    layers: np.ndarray  # per layer: INPUTS, OUTPUTS, and where its WEIGHTS and BIASES start
    parameters: np.ndarray  # one row each for ONLINE ... ZERO
    adam_steps: np.ndarray
    tanh: bool


class Workspace(NamedTuple):
    shares: int  # the pieces that the work is cut into; fixed, so that threads change no result
    columns: int  # the batch size, in whole panels
    stride: int
    activations: np.ndarray  # per layer: [feature, sample]
    deltas: np.ndarray  # per layer: [feature, sample]
    inputs: np.ndarray  # per layer: [sample, feature]
    spare: np.ndarray  # per share: room for gradient rows that are not whole vectors
    notes: np.ndarray


class Rule(NamedTuple):
    double_q: bool
    huber: bool
    advantage: float
    max_grad_norm: float
    learning_rate: float
    beta1: float
    beta2: float
    eps: float


@inner(fastmath={"contract"})
def _tanh(values: np.ndarray) -> None:
    """A Padé form at x/4, doubled twice: within 3e-7, and unlike libm's it vectorises."""
    one = _f32(1)
    for i in range(len(values)):
        x = values[i]
        x = _f32(0.25) * (_f32(9) if x > _f32(9) else _f32(-9) if x < _f32(-9) else x)
        square = x * x
        t = x * (_f32(945) + square * (_f32(105) + square)) / (_f32(945) + square * (_f32(420) + _f32(15) * square))
        t = (t + t) / (one + t * t)
        values[i] = (t + t) / (one + t * t)


@inner(fastmath=_SUMS, inline="never")
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = _f32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def act(net: Network, observations: np.ndarray, scratch: np.ndarray, actions: np.ndarray) -> None:
    """Replace each negative entry of `actions` with the greedy action for its observation."""
    parameters, last = net.parameters[ONLINE], len(net.layers) - 1
    for row in range(len(actions)):
        if actions[row] >= 0:
            continue
        values = observations[row]
        for layer in range(last + 1):
            inputs, weights = net.layers[layer, INPUTS], net.layers[layer, WEIGHTS]
            out = scratch[layer % 2, : net.layers[layer, OUTPUTS]]
            for unit in range(len(out)):
                value = parameters[net.layers[layer, BIASES] + unit]
                value += _dot(values, parameters[weights + unit * inputs :])
                out[unit] = _f32(0) if value < 0 and layer < last and not net.tanh else value
            if net.tanh and layer < last:
                _tanh(out)
            values = out
        best = 0
        for action in range(1, len(values)):
            best = action if values[action] > values[best] else best
        actions[row] = best


@inner
def _forward(net: Network, parameters: np.ndarray, work: Workspace, first: int, count: int) -> None:
    last = len(net.layers) - 1
    for layer in range(last + 1):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        out = work.activations[layer + 1, first:]
        multiply(
            parameters[net.layers[layer, WEIGHTS] :],
            work.activations[layer, first:],
            out,
            parameters[net.layers[layer, BIASES] :],
            _f32(-np.inf if net.tanh or layer == last else 0),
            (outputs, inputs, inputs, np.int64(1), work.stride, work.stride),
            count,
        )
        for unit in range(outputs if net.tanh and layer < last else 0):
            _tanh(out[unit * work.stride : unit * work.stride + count])


@inner
def _best(q: np.ndarray, actions: int, stride: int, sample: int) -> int:
    best, highest = 0, q[sample]
    for action in range(1, actions):
        value = q[action * stride + sample]
        best, highest = action if value > highest else best, value if value > highest else highest
    return best


@inner
def _errors(net: Network, work: Workspace, batch: Batch, rule: Rule, first: int, count: int) -> None:
    """Leave the online network's activations, and the loss's slope at its outputs."""
    depth, stride, notes = len(net.layers), work.stride, work.notes
    inputs, actions = net.layers[0, INPUTS], net.layers[depth - 1, OUTPUTS]
    q, entry = work.activations[depth], work.activations[0, first:]
    online, target = net.parameters[ONLINE], net.parameters[TARGET]
    samples = range(first, min(first + count, len(batch.actions)))

    transpose(batch.next_observations[first], batch.observations.shape[1], count, inputs, entry, stride)
    _forward(net, online if rule.double_q else target, work, first, count)
    for sample in samples:
        notes[NEXT_BEST, sample] = _best(q, actions, stride, sample)
    if rule.double_q:
        _forward(net, target, work, first, count)
    for sample in samples:
        notes[NEXT_VALUE, sample] = q[int(notes[NEXT_BEST, sample]) * stride + sample]

    transpose(batch.observations[first], batch.observations.shape[1], count, inputs, entry, stride)
    if rule.advantage:
        _forward(net, target, work, first, count)
        for sample in samples:
            highest = q[_best(q, actions, stride, sample) * stride + sample]
            notes[GAP, sample] = highest - q[batch.actions[sample] * stride + sample]
    _forward(net, online, work, first, count)

    slopes = work.deltas[depth]
    for sample in samples:
        goal = batch.rewards[sample] + batch.discounts[sample] * notes[NEXT_VALUE, sample]
        goal -= _f32(rule.advantage) * notes[GAP, sample]
        taken = batch.actions[sample] * stride + sample
        error = batch.errors[sample] = q[taken] - goal
        slope, loss = error + error, error * error
        if rule.huber:
            slope = _f32(1) if error > 1 else _f32(-1) if error < -1 else error
            loss = slope * (error - _f32(0.5) * slope)
        weight = batch.weights[sample] / _f32(len(batch.actions))
        notes[LOSS, sample] = weight * loss
        for action in range(actions):
            slopes[action * stride + sample] = 0
        slopes[taken] = weight * slope


@inner
def _span(length: int, unit: int, share: int, shares: int) -> tuple[int, int]:
    """The first index and the count of one share of `length`, cut at multiples of `unit`."""
    units = (length + unit - 1) // unit
    first = min(length, units * share // shares * unit)
    return first, min(length, units * (share + 1) // shares * unit) - first


@inner
def _input_stride(net: Network, layer: int) -> int:
    return (net.layers[layer, INPUTS] + PANEL - 1) // PANEL * PANEL + 16  # off the cache's own strides


@inner
def _propagate(net: Network, work: Workspace, batch: Batch, rule: Rule, share: int) -> None:
    """One share of the samples, forward and back."""
    first, count = _span(work.columns, np.int64(PANEL), share, work.shares)
    stride = work.stride
    _errors(net, work, batch, rule, first, count)
    for layer in range(len(net.layers) - 1, 0, -1):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        deltas, activations = work.deltas[layer, first:], work.activations[layer, first:]
        multiply(
            net.parameters[ONLINE, net.layers[layer, WEIGHTS] :],
            work.deltas[layer + 1, first:],
            deltas,
            net.parameters[ZERO],
            _f32(-np.inf),
            (inputs, outputs, np.int64(1), inputs, stride, stride),
            count,
        )
        for unit in range(inputs):
            for i in range(np.uint64(unit * stride), np.uint64(unit * stride + count)):
                active = activations[i]
                deltas[i] *= _f32(1) - active * active if net.tanh else _f32(active > 0)
        across = _input_stride(net, layer)
        transpose(activations, stride, inputs, count, work.inputs[layer, first * across :], across)


@inner
def _gradients(net: Network, work: Workspace, batch: Batch, share: int) -> None:
    """One share of each layer's units: their gradients, and the sum of those squared."""
    gradient, size, squares = net.parameters[GRADIENT], len(batch.actions), _f32(0)
    for layer in range(len(net.layers)):
        inputs = net.layers[layer, INPUTS]
        first, count = _span(net.layers[layer, OUTPUTS], np.int64(4), share, work.shares)
        deltas = work.deltas[layer + 1, first * work.stride :]
        weights = gradient[net.layers[layer, WEIGHTS] + first * inputs :][: count * inputs]
        biases = gradient[net.layers[layer, BIASES] + first :][:count]
        across = _input_stride(net, layer) if layer else batch.observations.shape[1]
        ragged = inputs % LANES != 0
        multiply(
            deltas,
            work.inputs[layer] if layer else batch.observations[0],
            work.spare[share] if ragged else weights,
            net.parameters[ZERO],
            _f32(-np.inf),
            (count, size, work.stride, np.int64(1), across, across if ragged else inputs),
            inputs,
        )
        for unit in range(count):
            biases[unit] = _dot(work.activations[-1, :size], deltas[unit * work.stride :])
            for i in range(np.uint64(inputs if ragged else 0)):
                weights[np.uint64(unit * inputs) + i] = work.spare[share, np.uint64(unit * across) + i]
        squares += _dot(weights, weights) + _dot(biases, biases)
    work.notes[SQUARES, share] = squares


@inner(fastmath={"contract"})
def _descend(net: Network, work: Workspace, rule: Rule, share: int) -> None:
    """Clip the gradient, and take Adam's step on one share of the parameters."""
    squares = 0.0
    for other in range(work.shares):
        squares += work.notes[SQUARES, other]
    clip = rule.max_grad_norm / (np.sqrt(squares) + 1e-6)
    clip, step = _f32(1 if clip > 1 else clip), net.adam_steps[0] + 1.0
    rate = _f32(rule.learning_rate / (1 - rule.beta1**step))
    unbias = _f32(1 / np.sqrt(1 - rule.beta2**step))
    fresh1, fresh2, eps, tiny = _f32(1 - rule.beta1), _f32(1 - rule.beta2), _f32(rule.eps), _f32(1e-30)
    first, count = _span(net.parameters.shape[1], np.int64(16), share, work.shares)
    weights, gradient = net.parameters[ONLINE, first:], net.parameters[GRADIENT, first:]
    means, variances = net.parameters[MEAN, first:], net.parameters[VARIANCE, first:]
    for i in range(count):
        slope = clip * gradient[i]
        mean = means[i] + fresh1 * (slope - means[i])
        variance = variances[i] + fresh2 * (slope * slope - variances[i])
        # A dead unit's moments decay into denormals, which are many times slower.
        means[i] = mean = _f32(0) if abs(mean) < tiny else mean
        variances[i] = variance = _f32(0) if variance < tiny else variance
        weights[i] -= rate * mean / (np.sqrt(variance) * unbias + eps)


def _update(net: Network, work: Workspace, batch: Batch, numbers: tuple) -> float:
    """One gradient step; `numbers` are a Rule's fields. Returns the loss."""
    rule = Rule(*numbers)
    for share in prange(work.shares):
        _propagate(net, work, batch, rule, np.int64(share))
    for share in prange(work.shares):
        _gradients(net, work, batch, np.int64(share))
    for share in prange(work.shares):
        _descend(net, work, rule, np.int64(share))
    for i in range(len(net.adam_steps)):
        net.adam_steps[i] += 1
    loss = 0.0
    for sample in range(len(batch.actions)):
        loss += work.notes[LOSS, sample]
    return loss


update = kernel(_update)
update_in_threads = kernel(_update, variant="threads", parallel={"fusion": False}, _nrt=True)


@kernel
def blend_target(net: Network, tau: float) -> None:
    online, target = net.parameters[ONLINE], net.parameters[TARGET]
    for i in range(len(online)):
        target[i] = target[i] * _f32(1 - tau) + _f32(tau) * online[i]
