"""What a stored trial says about its settings: its values, or a bound on them, and an early sign."""

from collections.abc import Sequence

from optuna.trial import FrozenTrial, TrialState

from dqnlab_tune.search.problem import Problem

LEAST = "least"  # the user attribute of a pruned trial that holds the fewest steps that it could still have taken


def seed_values(trial: FrozenTrial) -> list[float]:
    """Of the runs that it finished. Some stored studies gave a trial several seeds."""
    if trial.state == TrialState.COMPLETE:
        return trial.user_attrs.get("values") or trial.values
    return trial.user_attrs.get("values", []) if trial.state == TrialState.PRUNED else []


def early_report(problem: Problem, trial: FrozenTrial) -> int | None:
    """The number of the report that is its early sign. A run that was solved before then has none."""
    return min((number for number in trial.intermediate_values if number >= problem.early_report), default=None)


def early_losses(problem: Problem, trials: Sequence[FrozenTrial]) -> dict[int, float]:
    """By a trial's place in `trials`."""
    numbers = {place: early_report(problem, trial) for place, trial in enumerate(trials)}
    return {
        place: problem.loss(trials[place].intermediate_values[number]) for place, number in numbers.items() if number
    }


def usable(problem: Problem, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """The finished trials that lie in the space, which the start may not."""
    finished = (trial for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED))
    return [trial for trial in finished if trial.params.keys() == problem.space.keys()]
