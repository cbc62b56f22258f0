"""Callbacks that record a run as it goes: progress, TensorBoard's curves, checkpoints and value maps."""

import math
import time
from collections.abc import Callable
from typing import Any

from dqnlab.common.text import number
from dqnlab.config.settings import OutputSettings
from dqnlab.evaluation.rule import Measurement
from dqnlab.storage.run_folder import TENSORBOARD, RunFolder
from dqnlab.storage.tensorboard import EventLog, log_name
from dqnlab.training.callback import Callback
from dqnlab.training.trainer import Trainer

CHECKPOINT_SHARE = 0.03  # of a run's time, at most
_TAGS = {
    "score": "eval/greedy_score",
    "return": "rollout/ep_rew_mean",
    "loss": "train/loss",
    "value": "train/q_value",
    "epsilon": "rollout/exploration_rate",
}


class ShowProgress(Callback):
    def on_pause(self, trainer: Trainer) -> None:
        trainer.progress.done = trainer.steps

    def on_evaluation(self, trainer: Trainer, measurement: Measurement) -> None:
        scored = f"{trainer.rule.measure} {number(measurement.score)}"
        trainer.progress.status = "not at the goal yet" if math.isnan(measurement.score) else scored


class LogCurves(Callback):
    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        history = trainer.evaluator.history
        folder.reserve(TENSORBOARD)
        first_step = int(history[-1]["steps"]) + 1 if history else 0
        self._log = EventLog(folder.reserve(f"{TENSORBOARD}/{log_name()}"), first_step)

    def on_evaluation(self, trainer: Trainer, measurement: Measurement) -> None:
        history = trainer.evaluator.history
        row, before = history[-1], history[-2] if len(history) > 1 else {"steps": 0.0, "seconds": 0.0}
        values = {tag: row[name] for name, tag in _TAGS.items() if math.isfinite(row[name])}
        speed = (row["steps"] - before["steps"]) / (row["seconds"] - before["seconds"])
        self._log.add_scalars(trainer.steps, values | {"time/fps": speed})


class SavePeriodically(Callback):
    def __init__(self, settings: OutputSettings, save: Callable[[], None]) -> None:
        self._seconds, self._save = settings.checkpoint_seconds, save
        self._due = time.monotonic() + self._seconds

    def on_pause(self, trainer: Trainer) -> None:
        if (began := time.monotonic()) >= self._due and trainer.steps and not trainer.ending:
            self._save()
            self._due = began + max(self._seconds, (time.monotonic() - began) / CHECKPOINT_SHARE)


class RecordValueMaps(Callback):
    def __init__(self, settings: OutputSettings) -> None:
        self._is_on = settings.value_gif
        self.frames: list[tuple[int, Any]] = []

    def on_evaluation(self, trainer: Trainer, measurement: Measurement) -> None:
        if self._is_on:
            self.frames.append((trainer.steps, trainer.task.value_map(trainer.export(trainer.snapshot()))))
