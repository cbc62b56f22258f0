"""Layer normalisation with no learned gain or shift, between a hidden layer and its activation."""

from typing import NamedTuple

import numpy as np

from dqnlab_envs.jit import inner

_f32, _u64 = np.float32, np.uint64
_vectorized = inner(fastmath={"reassoc", "contract"})


class Normalized(NamedTuple):
    """What the backward pass needs of the forward one."""

    eps: float
    values: np.ndarray  # per layer: [sample, unit], before the activation
    scales: np.ndarray  # [layer, sample]: 1 over the standard deviation


@_vectorized
def normalize(eps: float | None, values: np.ndarray, out: np.ndarray, floor: np.float32) -> np.float32:
    """Write the normalised `values` to `out`, and leave them in `values` too, raised to `floor`."""
    if eps is None:
        return _f32(1)
    count, mean, variance = _u64(len(values)), _f32(0), _f32(0)
    for i in range(count):
        mean += values[i]
    mean /= _f32(count)
    for i in range(count):
        variance += (values[i] - mean) * (values[i] - mean)
    scale = _f32(1) / np.sqrt(variance / _f32(count) + _f32(eps))
    for i in range(count):
        out[i] = value = (values[i] - mean) * scale
        values[i] = floor if value < floor else value
    return scale


@inner
def forward(
    kept: Normalized | None, layer: int, values: np.ndarray, rows: tuple[int, int, int, int], floor: np.float32
) -> None:
    """`rows` are the first sample, the number of samples, their stride and their units."""
    if kept is None:
        return
    first, count, stride, units = rows
    for sample in range(first, first + count):
        at = sample * stride
        kept.scales[layer, sample] = normalize(kept.eps, values[at : at + units], kept.values[layer, at:], floor)


@_vectorized
def backward(kept: Normalized | None, layer: int, deltas: np.ndarray, rows: tuple[int, int, int, int]) -> None:
    if kept is None:
        return
    first, count, stride, units = rows
    for sample in range(first, first + count):
        row, values = deltas[sample * stride :], kept.values[layer, sample * stride :]
        mean, covariance, scale = _f32(0), _f32(0), kept.scales[layer, sample]
        for i in range(_u64(units)):
            mean += row[i]
            covariance += row[i] * values[i]
        mean, covariance = mean / _f32(units), covariance / _f32(units)
        for i in range(_u64(units)):
            row[i] = scale * (row[i] - mean - covariance * values[i])
