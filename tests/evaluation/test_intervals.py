import pytest

from dqnlab.evaluation import intervals


def test_intervals():
    assert intervals.mean([1, 2, 3]) == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=1e-3)
    middle = intervals.interquartile_mean([-100, 1, 2, 3, 4, 5, 6, 1000])
    assert middle.low < middle.value == 3.5 < middle.high
