"""`wait --idle`, `--output` and `--until`."""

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


@pytest.mark.parametrize("log", [True, False])
def test_output_is_awaited_even_on_a_line_that_is_not_finished(each_harness, log):
    script = "seq 30000; await go; printf 'port \\033[1m80\\033[m> '; cat"
    launch = each_harness.launch("sh", "-c", script, log=log)
    assert launch.wait(60, output="^30000$").state == "running"
    with pytest.raises(muxcore.TimedOut):
        launch.wait(0.3, output="port|runner|muxcore")
    each_harness.allow("go")
    assert each_harness.cli("wait", launch.id, "--output", r"port \d+>").returncode == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--until", "idle"], "no known agent"),
        (["--until=idel"], "no activity"),
        (["--output=("], "bad pattern"),
    ],
)
def test_a_condition_that_cannot_be_met_is_bad_input(harness, flags, cause):
    done = harness.cli("wait", harness.launch("cat").id, *flags)
    assert (done.returncode, cause in done.stderr) == (2, True)
