"""Dueling and quantile outputs, one sample at a time. `backends.layers.Head` describes their layout."""

import numpy as np

from dqnlab_envs.jit import inner

_f32, _u64 = np.float32, np.uint64


@inner
def add_state_value(dueling: int | None, actions: int, outputs: np.ndarray) -> None:
    """Turn advantages into action values. `dueling` is the number of outputs for each action."""
    if dueling is None:
        return
    width, state, share = _u64(dueling), outputs[actions * dueling :], _f32(1) / _f32(actions)
    for action in range(_u64(actions)):
        for i in range(width):
            state[i] -= share * outputs[action * width + i]
    for action in range(_u64(actions)):
        for i in range(width):
            outputs[action * width + i] += state[i]


@inner
def through_state_value(dueling: int | None, actions: int, deltas: np.ndarray) -> None:
    """The backward pass of `add_state_value`. The state's own deltas begin as zeros."""
    if dueling is None:
        return
    width, state, share = _u64(dueling), deltas[actions * dueling :], _f32(1) / _f32(actions)
    for action in range(_u64(actions)):
        for i in range(width):
            state[i] += deltas[action * width + i]
    for action in range(_u64(actions)):
        for i in range(width):
            deltas[action * width + i] -= share * state[i]


@inner(fastmath={"reassoc"})
def average_quantiles(quantiles: int | None, outputs: np.ndarray, values: np.ndarray) -> None:
    """`values` may be the start of `outputs`."""
    if quantiles is None:
        return
    for action in range(len(values)):
        total, own = _f32(0), outputs[action * quantiles :]
        for i in range(_u64(quantiles)):
            total += own[i]
        values[action] = total / _f32(quantiles)


@inner
def keep_quantiles(quantiles: int | None, outputs: np.ndarray, action: int, kept: np.ndarray) -> None:
    if quantiles is None:
        return
    own = outputs[action * quantiles :]
    for i in range(_u64(quantiles)):
        kept[i] = own[i]


@inner(fastmath={"reassoc", "contract"})
def quantile_loss(
    quantiles: int | None,
    outputs: np.ndarray,
    action: int,
    following: np.ndarray,
    terms: tuple[np.float32, np.float32, np.float32],
    deltas: np.ndarray,
) -> np.float32:
    """QR-DQN's loss against reward + discount × `following`. `terms` are the reward, the discount and the weight."""
    if quantiles is None:
        return _f32(0)
    (reward, discount, weight), count, one = terms, _u64(quantiles), _f32(1)
    own, own_deltas, loss = outputs[action * quantiles :], deltas[action * quantiles :], _f32(0)
    weight /= _f32(quantiles)
    for j in range(count):
        following[j] = reward + discount * following[j]
    for i in range(count):
        level, value, slope = (_f32(i) + _f32(0.5)) / _f32(quantiles), own[i], _f32(0)
        own_loss = _f32(0)
        for j in range(count):
            error = value - following[j]
            clipped = one if error > one else -one if error < -one else error
            pull = clipped * (one - level if error > 0 else level)
            slope += pull
            own_loss += pull * (error - _f32(0.5) * clipped)
        own_deltas[i] = weight * slope
        loss += own_loss
    return weight * loss
