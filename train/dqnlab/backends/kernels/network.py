"""A network's Q-values, on flat parameters: for one observation at a time, and for a minibatch."""

from typing import NamedTuple

import numpy as np

from dqnlab.backends.kernels import convolution, heads, layer_norm, one_hot
from dqnlab.backends.kernels.batch import Batch, is_illegal
from dqnlab.backends.kernels.products import Place, Scratch, multiply
from dqnlab_envs.jit import inner, kernel

ONLINE, TARGET, MEAN, VARIANCE, GRADIENT, ZERO, PARAMETER_ROWS = range(7)
INPUTS, OUTPUTS, WEIGHTS, BIASES = range(4)
ILLEGAL_MARGIN = 0.1

_f32 = np.float32


class Network(NamedTuple):
    layers: np.ndarray  # per layer: INPUTS, OUTPUTS, and where its WEIGHTS and BIASES start
    parameters: np.ndarray  # one row each for ONLINE ... ZERO
    size: int  # of those rows, the part in use
    adam_steps: np.ndarray
    tanh: bool
    actions: int
    # Each of these is None where the network lacks it, and its code is then not compiled.
    one_hot: np.ndarray | None  # the offsets of an observation's parts
    layer_norm: float | None  # its eps
    dueling: int | None  # the outputs for each action
    quantiles: int | None
    uses: np.ndarray | None  # of each input by a convolution, which is then layer 0 and has its taps as INPUTS
    filters: int
    input_scale: float


class Shard(NamedTuple):
    """One thread's samples of a minibatch, and its room to work."""

    number: int
    first: int
    samples: int
    stride: int  # between samples
    activations: np.ndarray  # per layer: [sample, unit]
    buffer: np.ndarray
    scratch: Scratch
    splits: bool  # whether to use `_split_second_layer`
    columns: one_hot.Columns | None
    normalized: layer_norm.Normalized | None
    values: np.ndarray  # [sample, action]: the last activations, or with quantiles their means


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


@inner(fastmath={"reassoc", "contract"})
def dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = _f32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def best_action(q: np.ndarray, first: int, actions: int, illegal: np.ndarray | None, sample: int) -> int:
    """The first of the best legal actions, or 0 where none is legal."""
    best, highest, found = 0, q[first], not is_illegal(illegal, sample, np.int64(0))
    for action in range(1, actions):
        value = q[first + action]
        better = ((value > highest) | (not found)) & (not is_illegal(illegal, sample, action))
        best, highest, found = action if better else best, value if better else highest, found | better
    return best


@inner
def ceiling_for_illegal(best: np.float32) -> np.float32:
    """The value that `illegal_penalty` keeps illegal actions under, given the best legal one's."""
    return best - _f32(ILLEGAL_MARGIN) * max(abs(best), _f32(1))


def convolution_room(net: Network) -> int:
    return 0 if net.uses is None else convolution.room_for(*convolution_sizes.py_func(net)[1:])


@inner
def convolution_sizes(net: Network) -> convolution.Sizes:
    return net.filters, net.layers[0, INPUTS], net.layers[0, OUTPUTS] // net.filters


@inner
def _convolve(
    net: Network, row: int, observations: np.ndarray, out: Place, floor: np.float32, room: np.ndarray
) -> None:
    weights, biases = net.parameters[row, net.layers[0, WEIGHTS] :], net.parameters[row, net.layers[0, BIASES] :]
    sizes, scale = convolution_sizes(net), _f32(net.input_scale)
    convolution.forward(net.uses, sizes, scale, observations, weights, biases, out, floor, room)


@kernel
def act(
    net: Network, observations: np.ndarray, scratch: np.ndarray, actions: np.ndarray, illegal: np.ndarray | None
) -> None:
    """Replace each negative entry of `actions` with the greedy action for its observation."""
    parameters, last, normalizes = net.parameters[ONLINE], len(net.layers) - 1, net.layer_norm is not None
    one_hot.check_indices(net.one_hot, observations, len(actions))
    for row in range(len(actions)):
        if actions[row] >= 0:
            continue
        values = observations[row]
        for layer in range(last + 1):
            inputs, weights = net.layers[layer, INPUTS], net.layers[layer, WEIGHTS]
            out = scratch[layer % 2, : net.layers[layer, OUTPUTS]]
            floor = _f32(-np.inf if net.tanh or layer == last else 0)
            if convolves := net.uses is not None and layer == 0:
                place, lowest = (out, np.int64(0), np.int64(0)), _f32(-np.inf) if normalizes else floor
                _convolve(net, np.int64(ONLINE), observations[row : row + 1], place, lowest, scratch[3])
            for unit in range(0 if convolves else len(out)):
                value = parameters[net.layers[layer, BIASES] + unit]
                if net.one_hot is not None and layer == 0:
                    value += one_hot.weighted_sum(net.one_hot, values, parameters[weights + unit * inputs :])
                else:
                    value += dot(values, parameters[weights + unit * inputs :])
                out[unit] = floor if value < floor and not normalizes else value
            if layer < last:
                layer_norm.normalize(net.layer_norm, out, scratch[2], floor)
                if net.tanh:
                    _tanh(out)
            values = out
        heads.add_state_value(net.dueling, net.actions, values)
        heads.average_quantiles(net.quantiles, values, values[: net.actions])
        actions[row] = best_action(values, np.int64(0), net.actions, illegal, row)


@inner
def forward(net: Network, row: int, observations: np.ndarray, size: int, shard: Shard) -> None:
    """Leave the activations and Q-values of a shard of `size` observations, under one `row` of parameters."""
    parameters, last, count, stride = net.parameters[row], len(net.layers) - 1, shard.samples, shard.stride
    values: Place = observations[shard.first], np.int64(0), observations.shape[1]
    for layer in range(last + 1):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        out = shard.activations[layer], shard.first * stride, stride
        weights = parameters, net.layers[layer, WEIGHTS], inputs
        start: Place = parameters, net.layers[layer, BIASES], np.int64(0)
        if shard.splits and layer == 1:
            values, start = _split_second_layer(net, parameters, observations, size, shard), out
        floor = _f32(-np.inf if net.tanh or layer == last or (shard.splits and layer == 0) else 0)
        lowest = floor if net.layer_norm is None else _f32(-np.inf)
        if net.one_hot is not None and layer == 0:
            own, biases = observations[shard.first : shard.first + count], parameters[start[1] : start[1] + outputs]
            one_hot.forward(shard.columns, shard.number, own, weights, biases, out, lowest)
        elif net.uses is not None and layer == 0:
            _convolve(net, row, observations[shard.first : shard.first + count], out, lowest, shard.buffer)
        else:
            multiply(values, weights, start, out, lowest, (count, inputs, outputs), np.bool_(True), shard.scratch)
        if layer < last:
            layer_norm.forward(shard.normalized, layer, out[0], (shard.first, count, stride, outputs), floor)
        for sample in range(count if net.tanh and layer < last else 0):
            _tanh(out[0][out[1] + sample * stride :][:outputs])
        values = out
    for at in range(shard.first * stride, (shard.first + count) * stride, stride):
        heads.add_state_value(net.dueling, net.actions, shard.activations[last, at:])
        heads.average_quantiles(net.quantiles, shard.activations[last, at:], shard.values[at : at + net.actions])


def split_rows(net: Network, batch: Batch) -> int:
    """The rows of `buffer` that `_split_second_layer` needs, or 0 where it would not pay."""
    features, narrowest = int(net.layers[0, INPUTS]), min(net.layers[:2, OUTPUTS])
    plain = not net.tanh and net.one_hot is None and net.layer_norm is None and net.uses is None
    pays = plain and max(128, 16 * features) <= min(narrowest, 2 * len(batch.actions))
    return 4 + 2 * features + len(batch.observations) if pays else 0


@inner
def _split_second_layer(
    net: Network, parameters: np.ndarray, observations: np.ndarray, size: int, shard: Shard
) -> Place:
    """Apply the first layer's ReLU, and start the second layer's sums. Returns the values that are left to add.

    With few features, most units are on for nearly all samples or off for nearly all. For one that is mostly
    on, relu(z) = z + relu(-z): the first part is linear in the features, and the second is mostly zeros.
    """
    features, units, outputs = net.layers[0, INPUTS], net.layers[0, OUTPUTS], net.layers[1, OUTPUTS]
    stride, buffer, zero, no_floor = shard.stride, shard.buffer, np.int64(0), _f32(-np.inf)
    centre, signs = buffer[:features], buffer[stride:]
    through, linear, rest = 2 * stride, (3 + features) * stride, (4 + 2 * features) * stride

    for i in range(features):
        total = _f32(0)
        for sample in range(size):
            total += observations[sample, i]
        centre[i] = total / _f32(size)
    for unit in range(units):
        weights = parameters[net.layers[0, WEIGHTS] + unit * features :]
        bias = parameters[net.layers[0, BIASES] + unit]
        on = _f32(bias + dot(centre, weights) > 0)
        signs[unit] = _f32(1) - on - on
        for i in range(features):
            buffer[through + i * stride + unit] = on * weights[i]
        buffer[through + features * stride + unit] = on * bias
    for sample in range(shard.samples):
        values, left = shard.activations[0, (shard.first + sample) * stride :], buffer[rest + sample * stride :]
        for unit in range(np.uint64(units)):
            value = values[unit]
            values[unit], left[unit] = _relu(value), _relu(signs[unit] * value)

    second, zeros = (parameters, net.layers[1, WEIGHTS], units), (net.parameters[ZERO], zero, zero)
    slopes, sizes = (buffer, linear, stride), (features + 1, units, outputs)
    multiply((buffer, through, stride), second, zeros, slopes, no_floor, sizes, np.bool_(True), shard.scratch)
    constant, biases = buffer[linear + features * stride :], parameters[net.layers[1, BIASES] :]
    for unit in range(np.uint64(outputs)):
        constant[unit] += biases[unit]
    given, sizes = (observations[shard.first], zero, observations.shape[1]), (shard.samples, features, outputs)
    out = shard.activations[1], shard.first * stride, stride
    multiply(given, slopes, (constant, zero, zero), out, no_floor, sizes, np.bool_(False), shard.scratch)
    return buffer, rest, stride


@inner
def _relu(value: np.float32) -> np.float32:
    return _f32(0) if value < 0 else value
