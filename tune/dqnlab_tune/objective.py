"""The value of some settings, and when a trial is far enough behind to be pruned."""

from collections.abc import Callable
from contextlib import closing
from statistics import fmean, median
from typing import NamedTuple

import optuna

from dqnlab.episodes import greedy, play
from dqnlab.seeds import validation_seed
from dqnlab.session import Session
from dqnlab.settings import Settings

_REPORTS_PER_RUN = 12
_RECENT = 3  # evaluations
_FIRST_PRUNABLE_REPORT = 3
_LEAST_TRIALS_TO_PRUNE = 4


class Outcome(NamedTuple):
    value: float
    solved: float  # the share of its runs
    diverged: bool
    steps: int


def measure(
    runs: list[Settings], objective: str, stopping: Callable[[], bool], report: Callable[[float, int], None]
) -> Outcome:
    """Train each run in turn. `report` hears the value so far, and may raise to end them."""
    values: list[float] = []
    solved, diverged, steps = 0, False, 0
    for number, settings in enumerate(runs):
        with closing(Session(settings)) as session:
            qualities, reported = [], 0
            while not session.ending:
                if stopping():
                    raise KeyboardInterrupt
                if session.advance():
                    qualities.append((session.steps, session.judge.quality))
                    mark = session.steps * _REPORTS_PER_RUN // settings.steps
                    if mark > reported and not session.ending:
                        reported = mark
                        so_far = fmean([*values, _value(session, objective, qualities)])
                        report(so_far, number * _REPORTS_PER_RUN + mark)
            values.append(_final_value(session, objective, qualities))
            solved += session.judge.solved_at is not None
            diverged |= session.diverged
            steps += session.steps
    return Outcome(fmean(values), solved / len(runs), diverged, steps)


def _final_value(session: Session, objective: str, qualities: list[tuple[int, float]]) -> float:
    settings = session.settings
    if objective == "return":
        policy = greedy(session.actor(session.latest().weights))
        seeds = (validation_seed(settings.seed, -1 - episode) for episode in range(settings.screen_episodes))
        return fmean(play(policy, session.eval_env, seed).total for seed in seeds)
    if not qualities or session.diverged:  # its last policy stands for the rest of the budget
        session.judge.consider(session.latest().weights, session.steps)
        qualities = [*qualities, (settings.steps, session.judge.quality)]
    if objective == "steps" and session.judge.solved_at is not None:
        return session.judge.solved_at
    return _value(session, objective, qualities) + (settings.steps - session.steps) * (objective == "steps")


def _value(session: Session, objective: str, qualities: list[tuple[int, float]]) -> float:
    recent = fmean(quality for _, quality in qualities[-_RECENT:])
    if objective == "steps":  # unsolved runs are told apart by how far short they are
        return session.steps + session.settings.steps * session.judge.shortfall(recent)
    if objective == "return":
        return recent
    ends, scores = zip(*qualities, strict=True)
    return fmean(scores, [end - begin for begin, end in zip((0, *ends), ends, strict=False)])


class BehindTheMedian(optuna.pruners.BasePruner):
    """Optuna's median rule goes by a trial's best report, and forgets trials that had finished by then."""

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        mark = trial.last_step or 0
        done = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        if trial.user_attrs["start"] or mark < _FIRST_PRUNABLE_REPORT or len(done) < _LEAST_TRIALS_TO_PRUNE:
            return False

        def at_mark(other: optuna.trial.FrozenTrial) -> float:
            later = [step for step in other.intermediate_values if step >= mark]
            return other.intermediate_values[min(later)] if later else other.values[0]

        ahead = trial.intermediate_values[mark] - median(map(at_mark, done))
        return ahead > 0 if study.direction == optuna.study.StudyDirection.MINIMIZE else ahead < 0
