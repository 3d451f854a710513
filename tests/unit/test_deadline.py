import threading

from support.clock import StoppedClock

from muxcore.system.deadline import Deadline, time_limit


def test_a_part_ends_with_the_whole_and_a_pause_with_the_part():
    whole = Deadline(clock=(clock := StoppedClock())).within(10)
    part = whole.within(3600)
    part.pause(4)
    assert (clock.now(), part.left) == (4, 6)
    assert part.until(lambda: None, every=1000) is None
    assert (clock.now(), whole.over, whole.regardless(2).left) == (10, True, 2)


def test_cancelling_ends_every_part_but_not_what_must_be_seen_through():
    cancel = threading.Event()
    part = Deadline(cancel=cancel, clock=StoppedClock()).within(None).within(60)
    assert not part.over
    cancel.set()
    assert (part.over, part.cancelled, part.regardless(1).over) == (True, True, False)


def test_a_plugin_is_given_its_callers_time():
    with Deadline(3, clock=StoppedClock()).for_plugins():
        assert time_limit() == 3
    assert time_limit() == 10
