"""How a run ended, as an object and as `result.json`."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from dqnlab.common.notebooks import shown_inline
from dqnlab.evaluation.path_rule import PATH_MEASURE
from dqnlab.evaluation.rule import Snapshot
from dqnlab.evaluation.scores import Evaluation
from dqnlab.storage.run_folder import CURVE, MODEL, VALUES, read_result
from dqnlab.training.trainer import Trainer


@dataclass(frozen=True, repr=False)
class Result:
    folder: Path
    solved: bool
    reason: str  # why it is solved, or is not
    ending: str
    env_steps: int
    seconds: float
    device: str
    measure: str
    target: float | None
    evaluation: Evaluation
    history: list[dict[str, float | None]]

    @classmethod
    def read(cls, folder: Path) -> "Result":
        stored: dict[str, Any] = {"reason": ""} | read_result(folder)  # earlier formats give no reason
        scored = {field.name: stored["evaluation"][field.name] for field in fields(Evaluation)}
        scored["interval"] = scored["interval"] and tuple(scored["interval"])
        stored |= {"folder": folder, "evaluation": Evaluation(**scored)}
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL

    @property
    def has_goal(self) -> bool:
        """Whether there is a target to reach or a goal to arrive at, without which no run is solved."""
        return self.target is not None or self.measure == PATH_MEASURE

    def __str__(self) -> str:
        verdict = "Solved" if self.solved else "Not solved" if self.has_goal else "Finished"
        effort = f"{self.env_steps:,} steps and {self.seconds:.1f} s"
        diverged = " Training diverged, and the zip holds the best policy from before." * (self.ending == "diverged")
        reason = f": {self.reason}" if self.reason else ""
        return f"{verdict} after {effort}{reason}.{diverged}\nThe zip's score: {self.evaluation}."

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {str(self).splitlines()[0]}>"

    def __fspath__(self) -> str:
        """Whatever takes a run's folder takes its result."""
        return str(self.folder)

    def _repr_html_(self) -> str:
        return shown_inline(str(self), [self.folder / CURVE, self.folder / VALUES])


def to_record(trainer: Trainer, best: Snapshot, scored: Evaluation, seconds: float, is_exact: bool) -> dict[str, Any]:
    rule, history = trainer.rule, trainer.evaluator.history
    solved, reason = rule.verdict(scored)
    return {
        "solved": solved,
        "reason": reason,
        "env_steps": trainer.steps,
        "seconds": seconds,
        "device": trainer.learner.device.type,
        "ending": trainer.ending,
        "training_seconds": trainer.clock.seconds,
        "solved_at": rule.met_at,
        "best_at": best.steps,
        "episodes": len(trainer.envs.returns),
        "env": trainer.spec.id,
        "requested_env": trainer.settings.env,
        "seed": trainer.settings.seed,
        "backend": trainer.learner.engine.name,
        "exact": is_exact,
        "measure": rule.measure,
        "target": rule.target,
        "evaluation": scored.to_dict(),
        "history": [{name: value if math.isfinite(value) else None for name, value in row.items()} for row in history],
    }
