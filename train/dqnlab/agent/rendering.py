"""An environment from its id, as SB3 makes it, but with no cost for pictures that nobody asks for."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import maybe_make_env


class ExhaustOnDemand(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """With a render mode, the lander also simulates its exhaust, which is only drawn and takes most of each step.

    This keeps the mode from it until the first frame of an episode is asked for.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._mode = env.render_mode

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return self._mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.unwrapped.render_mode = None
        return self.env.reset(seed=seed, options=options)

    def render(self) -> Any:
        self.unwrapped.render_mode = self._mode
        return self.env.render()


def made_if_named(env: Any, verbose: int) -> Any:
    if not isinstance(env, str):
        return env
    made: Any = maybe_make_env(env, verbose)
    # By name, because importing the class would load Box2D for every environment.
    is_lander = type(made.unwrapped).__module__ == "gymnasium.envs.box2d.lunar_lander"
    return ExhaustOnDemand(made) if is_lander else made
