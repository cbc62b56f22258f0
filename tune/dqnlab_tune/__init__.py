"""Studies and sweeps of dqnlab's settings, on Optuna."""

from dqnlab_tune.api import sweep, tune

__all__ = ["sweep", "tune"]
