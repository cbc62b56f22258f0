"""What changes as a run goes on. It goes by absolute steps, so a longer budget changes no earlier step."""

import math

from dqnlab.config.settings import ExplorationSettings, UpdateSettings

_COURSE_SETTLING = range(16, 25)
_SPELL = 8000  # steps


def epsilon(settings: ExplorationSettings, steps: int, episode: int) -> float:
    if settings.exploration_shape == "course":
        return 0.1 if episode in _COURSE_SETTLING else 0.95**episode
    elapsed = steps / settings.exploration_steps
    left = max(0.0, 1 - elapsed) if settings.exploration_shape == "linear" else math.exp(-elapsed)
    return settings.exploration_final_eps * (1 - left) + settings.exploration_initial_eps * left


def n_steps(settings: UpdateSettings, steps: int, succeeded: bool) -> int:
    """Long returns carry news of the goal further, but they credit an action with the exploring that follows it.

    That hides short cuts, and can keep an agent pushing at a wall for good. One spell in four is short.
    """
    is_short = settings.short_returns and (succeeded or steps // _SPELL % 4 == 0)
    return min(settings.short_returns, settings.n_steps) if is_short else settings.n_steps


def episode_cut(settings: ExplorationSettings, episode: int) -> int:
    """0 for no cut."""
    if settings.exploration_shape == "course" and not settings.episode_cut:
        return 2000 if episode == 0 else 300 if episode in _COURSE_SETTLING else 500
    return settings.episode_cut
