import pytest

from dqnlab.backends.threads import ThreadTuner


def updates_in(seconds, tuner, alone, threaded):
    count = 0
    while seconds > 0:
        tuner.record(took := threaded if tuner.threaded else alone)
        seconds, count = seconds - took, count + 1
    return count


@pytest.mark.parametrize("alone", [0.0005, 0.003])
def test_the_tuner_follows_the_faster_way_as_the_machine_gets_busy_and_free(alone):
    tuner = ThreadTuner()
    for threaded in (alone / 1.6, 0.02, alone / 1.6, alone * 1.2):
        assert updates_in(20, tuner, alone, threaded) > 0.9 * 20 / min(alone, threaded)
