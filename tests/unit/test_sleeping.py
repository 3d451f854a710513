import pytest
from support.clock import StoppedClock

from muxcore.context import Context
from muxcore.monitor import pause_until_change
from muxcore.system.deadline import Deadline


class NotingClock(StoppedClock):
    def __init__(self):
        super().__init__()
        self.sleeps = []

    def sleep(self, seconds, descriptors=()):
        self.sleeps.append(seconds)
        return super().sleep(seconds, descriptors)


@pytest.mark.parametrize(
    ("wake", "left", "sleeps"), [([7], 60, [2]), ([7], 1, [1]), ([], 60, [0.5] * 4)]
)
def test_only_a_sleeper_that_nobody_can_wake_keeps_looking_at_its_deadline(wake, left, sleeps):
    clock = NotingClock()
    pause_until_change(Context(None, None, Deadline(left, clock=clock)), [], 2, *wake)
    assert clock.sleeps == sleeps
