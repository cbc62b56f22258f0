"""When a trial is far enough behind to be pruned."""

from statistics import median

import optuna

_FIRST_PRUNABLE_REPORT = 3
_LEAST_TRIALS_TO_PRUNE = 4


class BehindTheMedian(optuna.pruners.BasePruner):
    """Optuna's median rule goes by a trial's best report, and forgets trials that had finished by then."""

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        report = trial.last_step or 0
        done = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        if trial.user_attrs["start"] or report < _FIRST_PRUNABLE_REPORT or len(done) < _LEAST_TRIALS_TO_PRUNE:
            return False

        def at_report(other: optuna.trial.FrozenTrial) -> float:
            later = [step for step in other.intermediate_values if step >= report]
            return other.intermediate_values[min(later)] if later else other.values[0]

        ahead = trial.intermediate_values[report] - median(map(at_report, done))
        return ahead > 0 if study.direction == optuna.study.StudyDirection.MINIMIZE else ahead < 0
