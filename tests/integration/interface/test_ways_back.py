"""After a reboot, `status` says how to go on, in commands that reach the right machine."""

import re

from support.harness import cli
from support.plans import job
from support.stand_in_ssh import use_stand_in_ssh


def test_each_of_several_hosts_is_named_in_its_own_advice(harness):
    use_stand_in_ssh(harness.sandbox)
    plan = harness.plan(job("j", {"name": "s", "command": "sleep 600"}))
    assert cli("--host", "big", "up", plan).returncode == 0
    harness.sandbox.end_processes()
    shown = cli("status", "--host", "big", "--host", "small").stdout
    assert re.search(r"To go on with .*: `muxcore --host big resume r\w+`", shown), shown
