"""Walking through an environment's wrappers."""

import gymnasium as gym


def layers_of(env: gym.Env) -> list[gym.Env]:
    """From the environment itself to its outermost wrapper."""
    return [*layers_of(env.env), env] if isinstance(env, gym.Wrapper) else [env]
