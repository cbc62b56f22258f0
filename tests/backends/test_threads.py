import pytest

from dqnlab.backends.threads import Pace


def updates_in(seconds, pace, alone, threaded):
    count = 0
    while seconds > 0:
        pace.note(took := threaded if pace.threaded else alone)
        seconds, count = seconds - took, count + 1
    return count


@pytest.mark.parametrize("alone", [0.0005, 0.003])
def test_the_pace_follows_the_faster_way_as_the_machine_gets_busy_and_free(alone):
    pace = Pace()
    for threaded in (alone / 1.6, 0.02, alone / 1.6, alone * 1.2):
        assert updates_in(20, pace, alone, threaded) > 0.9 * 20 / min(alone, threaded)
