"""Whatever a killed launcher leaves, the next command removes."""

import itertools
import os
import signal
import subprocess

import pytest
from support.harness import FAULTY, FULL, HOLD, PATIENCE, cli, files_under
from support.system import IS_LINUX

from muxcore.system.processes import PANE_VARIABLE
from muxcore.testing import wait_until

finds_shells = pytest.mark.skipif(not IS_LINUX, reason="macOS hides the environment of /bin/bash")

DIE_AFTER_SPLIT = """
import os, muxcore_{0}.backend as module
backend = module.{1}Backend
split = backend.split
backend.split = lambda *args: (split(*args), os.kill(os.getpid(), 9))
"""


def launching(harness, *flags):
    secret = ("--env", "KEY=hush-hush")
    return ("launch", "--backend", harness.backend_name, *secret, *flags, "--", "true")


def die_after_split(harness, *flags):
    preamble = DIE_AFTER_SPLIT.format(harness.backend_name, harness.backend_name.title())
    done = harness.cli(*launching(harness, *flags), preamble=preamble)
    assert done.returncode == -signal.SIGKILL, done.stderr


def files_with_secret(harness):
    return [path for path, content in files_under(harness.home).items() if b"hush-hush" in content]


def await_no_pane(harness):
    try:
        wait_until(lambda: not harness.sandbox.processes(), "the pane and its server to go", 15)
    except AssertionError as error:
        error.add_note(f"{harness.sandbox.processes()}\n{harness.launches()[-1:]}")
        raise


@finds_shells
def test_at_every_point_before_the_shell_has_the_line(harness):
    os.environ["OF_THE_CALLER"] = "hush-hush"
    harness.sandbox.use_shell("bash", HOLD)
    cli("status")  # makes the journal
    for point in itertools.count(0, 1 if FULL else 5):
        argv = [*FAULTY, "kill_at_effect", str(point), *launching(harness, "--timeout", "2")]
        subprocess.run(argv, capture_output=True, timeout=PATIENCE)
        assert cli("events").returncode == 0
        assert files_with_secret(harness) == [], point
        if any("not ready" in (each["error"] or "") for each in harness.launches()):
            break  # it lived to give up, so its pane is kept to be looked at
        await_no_pane(harness)
    assert point > 8


@pytest.mark.sample("tmux-idle", "pty-starting")
@finds_shells
@pytest.mark.parametrize("startup", ["", HOLD], ids=["idle", "starting"])
def test_between_the_split_and_its_record(each_harness, startup):
    each_harness.sandbox.use_shell("bash", startup)
    die_after_split(each_harness)
    [found] = each_harness.launches()
    assert (found["state"], files_with_secret(each_harness)) == ("failed", [])
    await_no_pane(each_harness)


def test_a_pane_that_a_person_has_since_put_to_use_stays(harness):
    die_after_split(harness)
    harness.sql("UPDATE launches SET deadline = -100")  # long ago
    harness.tmux("send-keys", f"echo ${PANE_VARIABLE} > ~/mine; hold mine", "Enter")
    wait_until(harness.log, "the person's command")
    [found] = harness.launches()
    assert harness.sandbox.read("mine").strip() == found["id"]
    assert (len(harness.panes()), files_with_secret(harness)) == (1, [])
