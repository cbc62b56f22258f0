"""What changes as a run goes on. It goes by absolute steps, so a longer budget changes no earlier step."""

import math
from collections.abc import Callable

from dqnlab.config.settings import ExplorationSettings, LearnerSettings

_COURSE_SETTLING = range(16, 25)
_EARLY_STEPS = 300_000
_LEFT: dict[str, Callable[[float], float]] = {  # of epsilon's fall
    "linear": lambda elapsed: 1 - elapsed,
    "exponential": lambda elapsed: math.exp(-elapsed),
    "knee": lambda elapsed: max(1 - 50 * elapsed, (1 - elapsed) / 2),
}


def epsilon(settings: ExplorationSettings, steps: int, episode: int) -> float:
    if settings.exploration_shape == "course":
        return 0.1 if episode in _COURSE_SETTLING else 0.95**episode
    elapsed = steps / settings.exploration_steps
    left = max(0.0, _LEFT[settings.exploration_shape](elapsed))
    return settings.exploration_final_eps * (1 - left) + settings.exploration_initial_eps * left


def update_factor(settings: LearnerSettings, steps: int) -> int:
    """A small task is learned within the early steps, and a large one loses little time on them."""
    return settings.early_updates - min(steps, _EARLY_STEPS) * (settings.early_updates - 1) // _EARLY_STEPS


def episode_cut(settings: ExplorationSettings, episode: int) -> int:
    """0 for no cut."""
    if settings.exploration_shape == "course" and not settings.episode_cut:
        return 2000 if episode == 0 else 300 if episode in _COURSE_SETTLING else 500
    return settings.episode_cut
