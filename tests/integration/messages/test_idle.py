"""`wait --idle`."""

import json

import pytest

import muxcore
from muxcore.testing import wait_until

CHATTER = "i=0; until [ -e quiet ]; do i=$((i+1)); echo tick $i; sleep 0.05; done; echo over; cat"


def test_it_returns_once_the_screen_is_still_and_stops_nothing(each_harness):
    launch = each_harness.launch("sh", "-c", CHATTER)
    wait_until(lambda: "tick" in launch.capture(), "output")
    with pytest.raises(muxcore.TimedOut):
        launch.wait(3, idle=2)
    each_harness.allow("quiet")
    result = each_harness.cli("wait", launch.id, "--idle", "1s", "--json")
    assert (result.returncode, json.loads(result.stdout)["launches"][0]["state"]) == (0, "running")
    assert launch.capture().split()[-1] == "over"


def test_a_command_that_ends_first_gives_its_own_status(harness):
    launch = harness.launch("sh", "-c", "await go; exit 7")
    waiter = harness.start_cli("wait", launch.id, "--idle", "1h")
    harness.allow("go")
    waiter.communicate(timeout=60)
    assert waiter.returncode == 7


def test_any_names_the_one_that_went_idle(harness):
    busy, still = harness.launch("sh", "-c", CHATTER), harness.launch("cat")
    assert muxcore.wait([busy, still], any=True, idle=2, timeout=60) == [still]
