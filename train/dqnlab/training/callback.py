"""How anything is hung on a run's loop."""

from typing import TYPE_CHECKING

from dqnlab.evaluation.rule import Measurement

if TYPE_CHECKING:
    from dqnlab.training.trainer import Trainer


class Callback:
    """These run between chunks of steps, so unlike SB3's callbacks they cost nothing on each step."""

    def on_pause(self, trainer: "Trainer") -> None:
        """The learner has paused at a point from which the run could go on after a checkpoint."""

    def on_evaluation(self, trainer: "Trainer", measurement: Measurement) -> None:
        """A row has been added to the history."""
