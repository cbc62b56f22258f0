import pickle

import cloudpickle
import pytest

from dqnlab.parallel.pool import Pool


class InThisProcess(Pool):
    """A worker takes seconds to start, so tests that need only one do its jobs here."""

    def __init__(self, size, control, wrap):
        self.size, self.control, self._wrap, self._processes = size, control, wrap, {}

    def run(self, jobs):
        return [pickle.loads(cloudpickle.dumps(self._wrap(job)))(self.control) for job in jobs]


@pytest.fixture(autouse=True)
def _one_worker_needs_no_process(monkeypatch):
    monkeypatch.setattr("dqnlab_tune.api.Pool", lambda size, *more: (InThisProcess if size == 1 else Pool)(size, *more))
