import gc
import pickle

import cloudpickle
import pytest

from dqnlab.parallel.pool import Pool


class InThisProcess(Pool):
    """A worker takes seconds to start, so tests that need only one do its jobs here."""

    def __init__(self, size, control, wrap=lambda job: job):
        self.size, self.control, self._wrap, self._processes = size, control, wrap, {}
        gc.freeze()  # as a worker does, since each trial ends with a collection

    def run(self, jobs):
        return [pickle.loads(cloudpickle.dumps(self._wrap(job)))(self.control) for job in jobs]


@pytest.fixture(autouse=True)
def _one_worker_needs_no_process(monkeypatch):
    for module in ("dqnlab_tune.api", "dqnlab.parallel.groups"):
        monkeypatch.setattr(f"{module}.Pool", lambda size, *more: (InThisProcess if size == 1 else Pool)(size, *more))
        monkeypatch.setattr(f"{module}.cores", lambda: 1)
