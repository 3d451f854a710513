"""Ends a launched command and everything that descends from it."""

import os
import signal
from collections import defaultdict

from muxcore.system.deadline import Deadline
from muxcore.system.facts import Process
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId, kernel

GRACE_SECONDS = 3.0
_KILL_SECONDS = 5.0


def end_family(launch_id: str, command: ProcessId | None) -> None:
    """SIGTERM, then SIGKILL for whatever is left after the grace period."""
    grace, last_try = (Deadline().within(GRACE_SECONDS + extra) for extra in (0, _KILL_SECONDS))
    known = {command} if command else set()
    asked = False
    while (known := _family(launch_id, known)) and not last_try.over:
        for member in known:
            if grace.over:
                member.signal(signal.SIGKILL)
            elif not asked:  # later arrivals may be the clean-up that SIGTERM set off
                member.signal(signal.SIGTERM)
                member.signal(signal.SIGCONT)
        asked = True
        last_try.pause(0.02)


def _family(launch_id: str, known: set[ProcessId]) -> set[ProcessId]:
    """Found by parentage, which misses orphans, and by a variable, which `env -i` drops."""
    seen = kernel.now()
    by_parent: dict[int, list[Process]] = defaultdict(list)
    queue = [process for member in known if (process := member.find())]
    for process in kernel.everyone():
        by_parent[process.parent].append(process)
        if kernel.variable(process.pid, LAUNCH_VARIABLE) == launch_id:
            queue.append(process)
    family = set()
    while queue:
        process = queue.pop()
        family.add(ProcessId(process.pid, max(seen, process.born), kernel.boot_id()))
        queue += by_parent.pop(process.pid, [])
    return {member for member in family if member.pid != os.getpid()}
