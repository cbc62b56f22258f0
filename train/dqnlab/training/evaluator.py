"""A run's periodic evaluations: their timetable, their stopping rule and their history."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

from dqnlab.config.settings import StoppingSettings
from dqnlab.evaluation.path_rule import PathRule
from dqnlab.evaluation.rule import Measurement, Player, StoppingRule
from dqnlab.evaluation.target_rule import TargetRule, TrainingReturnsRule
from dqnlab.tasks.profile import TaskProfile
from dqnlab.training.values import predicted_value

if TYPE_CHECKING:
    from dqnlab.training.trainer import Trainer

_USUAL_GAP = 1000
_GAP_FOR_EACH_STEP_PLAYED = 3  # so that the curve takes a quarter of the steps at most


def _rule_for(settings: StoppingSettings, player: Player, task: TaskProfile) -> StoppingRule:
    if path := task.single_path():
        return PathRule(settings, player, path)
    return (TrainingReturnsRule if settings.stop_rule == "classic" else TargetRule)(settings, player, task)


class Evaluator:
    def __init__(self, settings: StoppingSettings, player: Player, task: TaskProfile) -> None:
        self.rule = _rule_for(settings, player, task)
        self.history: list[dict[str, float]] = []
        self._every, self._due_at = settings.eval_every, settings.eval_every or _USUAL_GAP

    def evaluate_if_due(self, trainer: "Trainer") -> Measurement | None:
        steps, training = trainer.steps, trainer.training()
        if steps < self._due_at and not self.rule.is_due(training):
            return None
        measurement, loss = self.rule.evaluate(trainer.snapshot(), training), trainer.learner.last_loss
        gap = self._every or max(_USUAL_GAP, _GAP_FOR_EACH_STEP_PLAYED * self.rule.least_steps)
        self._due_at = steps + max(gap, steps // 25)
        row = {
            "steps": steps,
            "seconds": trainer.clock.seconds,
            "score": measurement.score,
            "episodes": measurement.episodes,
            "return": fmean(training.returns[-20:]) if training.returns else math.nan,
            "loss": math.nan if loss is None else loss,
            "epsilon": training.epsilon,
            "value": predicted_value(trainer.learner),
        }
        self.history.append(row)
        return measurement

    def has_seen(self, steps: int) -> bool:
        return bool(self.history) and self.history[-1]["steps"] == steps

    def state_dict(self) -> dict[str, Any]:
        return {"rule": self.rule.state_dict(), "history": self.history, "due_at": self._due_at}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rule.load_state_dict(state["rule"])
        self.history, self._due_at = state["history"], state["due_at"]
