"""When a run is not worth finishing. It goes only by what the model is told, so pruning does not bias the model."""

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from dqnlab_tune.search.model import Model
from dqnlab_tune.search.runs import LEAST, early_losses, early_report, seed_values
from dqnlab_tune.search.sampler import FIRST_TRIALS

# The share of runs that go on past their early sign, by how well those signs correlate with the settings' true value.
_CORRELATIONS, _SHARES = (0.2, 0.4), (1.0, 0.25)
_CAP = 1.5  # times the lower quartile of the steps that finished runs took


class EarlySignPruner(optuna.pruners.BasePruner):
    """A run is pruned at its early sign if that is poor, and later once it has taken far more steps than good runs."""

    def __init__(self, model: Model) -> None:
        self._problem, signs = model.problem, list(early_losses(model.problem, model.trials).values())
        share = np.interp(model.process.early_correlation(), _CORRELATIONS, _SHARES)
        self._worst_sign = np.quantile(signs, share) if share < 1 else np.inf
        self._cap = _CAP * np.quantile([value for trial in model.trials for value in seed_values(trial)], 0.25)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if trial.user_attrs["start"] or not (number := trial.last_step):
            return False
        if self._problem.minimizes and trial.user_attrs[LEAST] > self._cap:
            return True
        # A pruned score leaves no bound, so only whole runs show how far poor settings fall short.
        if not self._problem.minimizes and trial.number <= FIRST_TRIALS:
            return False
        loss = self._problem.loss(trial.intermediate_values[number])
        return number == early_report(self._problem, trial) and bool(loss > self._worst_sign)
