"""Refusing an environment that breaks Gymnasium's contract, with a line that says how."""

import copy
import inspect
import math
import pickle
import random
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np

from dqnlab.agent.masks import read_mask
from dqnlab.common.errors import InputError
from dqnlab.wrappers.actions import NumberCombinations, with_discrete_actions
from dqnlab.wrappers.layers import layers_of


def check_api(env: gym.Env, name: str) -> None:
    """Take one step in each layer, from the inside out, before another layer can trip over what it returns."""

    def old_api(fault: str) -> InputError:
        return InputError(f"{name} follows the old Gym API: {fault}")

    for layer in layers_of(env):
        if layer is not env.unwrapped and type(layer).__module__.startswith("gymnasium."):
            continue
        for attribute in ("observation_space", "action_space"):
            if not isinstance(getattr(layer, attribute, None), gym.Space):
                raise InputError(f"{name} needs an {attribute} from gymnasium.spaces")
        try:
            inspect.signature(layer.reset).bind(seed=0, options=None)
        except TypeError:
            raise old_api("its reset must take the keywords seed and options") from None
        began: Any = layer.reset(seed=0)
        if not (isinstance(began, tuple) and len(began) == 2 and isinstance(began[1], dict)):
            raise old_api("its reset must return (observation, info)")
        stepped: Any = layer.step(_legal_action(layer))
        if not (isinstance(stepped, tuple | list) and len(stepped) == 5 and isinstance(stepped[4], dict)):
            raise old_api("its step must return (observation, reward, terminated, truncated, info)")
        space = layer.observation_space
        if isinstance(space, gym.spaces.Box) and np.size(began[0]) != math.prod(space.shape):
            raise InputError(f"{name} declares observations of shape {space.shape}, but gives {np.shape(began[0])}")


def step_seconds(env: gym.Env) -> float:
    """The least of a few timings, since the first step may compile something, and the machine may be busy."""
    timings = []
    for _ in range(2):
        action, began = _legal_action(env), time.perf_counter()
        env.step(action)
        timings.append(time.perf_counter() - began)
    return min(timings)


def _legal_action(env: gym.Env) -> Any:
    numbered = with_discrete_actions(env)
    space, began = copy.deepcopy(numbered.action_space), numbered.reset(seed=0)
    space.seed(0)
    mask = read_mask(numbered, *began) if isinstance(space, gym.spaces.Discrete) else None
    if mask is not None and mask.shape != (actions := int(space.n),):  # type: ignore[attr-defined]
        raise InputError(
            f"the environment's action mask needs {actions} entries, one for each action, not {mask.shape}"
        )
    action = _sample(space, mask)
    return numbered.combinations[action] if isinstance(numbered, NumberCombinations) and numbered is not env else action


def _sample(space: gym.Space, mask: np.ndarray | None) -> Any:
    return space.sample() if mask is None else space.sample(mask.astype(np.int8))


def repeats(env: gym.Env, steps: int = 20) -> bool:
    """Whether the start of an episode follows from its seed and its actions, and so is the same in any process."""

    def shared_generators() -> bytes:
        torch = sys.modules.get("torch")
        return pickle.dumps((random.getstate(), np.random.get_state(), torch and torch.get_rng_state().numpy()))

    def start() -> list[bytes]:
        (space := copy.deepcopy(env.action_space)).seed(0)
        observation, info = env.reset(seed=0)
        seen, is_over = [pickle.dumps(observation)], False
        while len(seen) <= steps and not is_over:
            observation, *outcome, info = env.step(_sample(space, read_mask(env, observation, info)))
            seen.append(pickle.dumps((observation, outcome)))
            is_over = any(outcome[1:])
        return seen

    before = shared_generators()
    return start() == start() and shared_generators() == before


def check_finite(observation: Any, reward: float = 0.0) -> None:
    if not math.isfinite(reward):
        raise InputError(f"the environment gave a reward of {reward}")
    for part in observation.values() if isinstance(observation, dict) else (observation,):
        if type(part) is np.ndarray and part.dtype.kind != "f":
            continue
        if type(part) is np.ndarray:
            total = sum(part.ravel().tolist()) if part.size < 100 else part.sum(dtype=np.float64)
        else:
            total = 0 if isinstance(part, int | np.integer) else np.sum(part)
        if not math.isfinite(total):
            raise InputError("the environment gave an observation that holds NaN or infinity")


class CheckFinite(gym.Wrapper):
    """One NaN in the buffer would spoil every weight, and look like divergence."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        check_finite(observation)
        return observation, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        check_finite(result[0], float(result[1]))
        return result
