import pytest


@pytest.fixture(autouse=True)
def _one_worker_needs_no_process(jobs_in_this_process):
    pass
