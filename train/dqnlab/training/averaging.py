"""The weights that are evaluated and saved: a running average of the learner's, which is steadier than they are."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dqnlab.config.settings import Settings
from dqnlab.training.learner import Learner
from dqnlab.training.pacing import average_steps


class WeightAverage:
    """With `average_steps` at 0, it is the learner's weights. Once those diverge, it stays as it last was."""

    def __init__(self, settings: Settings, learner: Learner, chunk_steps: int) -> None:
        self._settings, self._learner, self._chunk_steps = settings, learner, chunk_steps
        self._weights, self._updated_at = learner.weights(), 0

    def update(self) -> None:
        """Call it at the end of each chunk of steps."""
        if self._settings.average_steps and self._updated_at < self._learner.num_timesteps:
            self._weights, self._updated_at = self.blended(), self._learner.num_timesteps

    def latest(self) -> np.ndarray:
        if not self._settings.average_steps:
            self._weights = self.blended()
        return self._weights

    def blended(self) -> np.ndarray:
        """The average, moved towards the learner's weights as they are now."""
        learner = self._learner
        weights = learner.weights()
        learner.diverged |= not np.isfinite(weights).all()
        if learner.diverged:
            return self._weights
        steps = learner.num_timesteps
        window = min(average_steps(self._settings, steps), (steps - learner.learning_starts) / 4)
        return weights + math.exp(-self._chunk_steps / window) * (self._weights - weights) if window > 0 else weights

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._weights, "updated_at": self._updated_at}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._weights, self._updated_at = state["weights"], state["updated_at"]
