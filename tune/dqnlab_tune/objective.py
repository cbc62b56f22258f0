"""The value of some settings, from training with them."""

from statistics import fmean
from typing import NamedTuple

from dqnlab.common.control import Control, Progress
from dqnlab.common.seeds import validation_seed
from dqnlab.config.settings import Settings
from dqnlab.evaluation.rule import Measurement
from dqnlab.training.callback import Callback
from dqnlab.training.trainer import Trainer
from dqnlab_tune.search.steering import Report

REPORTS_PER_RUN = 12
_RECENT = 3  # evaluations


class Outcome(NamedTuple):
    value: float
    solved: float  # the share of its runs that met their stopping rule
    diverged: bool
    steps: int


class _Objective(Callback):
    """One run's value, which it reports as the run goes on."""

    def __init__(self, name: str, report: Report) -> None:
        self._name, self._report = name, report
        self._qualities: list[tuple[int, float]] = []
        self._reports = 0

    def on_evaluation(self, trainer: Trainer, measurement: Measurement) -> None:
        self._qualities.append((trainer.steps, measurement.quality))
        due = trainer.steps * REPORTS_PER_RUN // trainer.settings.steps
        if due > self._reports and not trainer.ending:
            self._reports = due
            self._report(self._value_so_far(trainer), due, trainer.steps)

    def _value_so_far(self, trainer: Trainer) -> float:
        recent = fmean(quality for _, quality in self._qualities[-_RECENT:])
        if self._name == "steps":  # unsolved runs are told apart by how far short they are
            return trainer.steps + trainer.settings.steps * trainer.rule.shortfall(recent)
        if self._name == "return":
            return recent
        ends, scores = zip(*self._qualities, strict=True)
        return fmean(scores, [end - begin for begin, end in zip((0, *ends), ends, strict=False)])

    def final_value(self, trainer: Trainer) -> float:
        settings = trainer.settings
        if self._name == "return":
            policy = trainer.task.greedy_policy(trainer.export(trainer.snapshot()))
            seeds = (validation_seed(settings.seed, "final", episode) for episode in range(settings.screen_episodes))
            return fmean(trainer.task.play(policy, seed, trainer.progress.poll).total for seed in seeds)
        if not self._qualities or trainer.learner.diverged:  # its last policy stands for the rest of the budget
            measurement = trainer.rule.evaluate(trainer.snapshot(), trainer.training())
            self._qualities.append((settings.steps, measurement.quality))
        if self._name != "steps":
            return self._value_so_far(trainer)
        return trainer.rule.met_at or self._value_so_far(trainer) + settings.steps - trainer.steps


def measure(runs: list[Settings], objective: str, control: Control, report: Report | None = None) -> Outcome:
    """Train each run in turn. `report` hears of their mean so far, and may raise."""
    values: list[float] = []
    solved, diverged, steps = 0, False, 0

    def report_mean(value: float, number: int, least: float) -> None:
        if report:
            report(fmean([*values, value]), len(values) * REPORTS_PER_RUN + number, (sum(values) + least) / len(runs))

    for settings in runs:
        with Trainer(settings, Progress(Control(should_stop=control.should_stop))) as trainer:
            trainer.run([callback := _Objective(objective, report_mean)])
            values.append(callback.final_value(trainer))
            solved += trainer.rule.met_at is not None
            diverged |= trainer.learner.diverged
            steps += trainer.steps
    return Outcome(fmean(values), solved / len(runs), diverged, steps)
