"""`status --line`: one short line, which a status bar or a prompt asks for again and again.

So it imports next to nothing, and asks no multiplexer. It reads the journal, and checks that each
launch still lives. If an agent may have changed since it was last observed, it leaves
`runs/refresher.py` to look in the background, and the next line has the news.
"""

import contextlib
import fcntl
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from muxcore.journal.glance import Launch, Run, glance
from muxcore.model.attention import is_unseen
from muxcore.system.paths import lease_stem

_AFTERMATH = 1.0  # an agent's records may change this long after its screen has
_PLAIN_COMMAND = 10.0  # seconds between looks at a command that prints, and may start an agent
_TRUSTED_FOR = 60.0  # a log that is still for longer may have lost its recorder
_LONGEST_NAME = 16
_KINDS = {"blocked": "needs_you", "starting": "working"} | {
    activity: activity for activity in ("working", "limited", "idle")
}


class StatusLine(NamedTuple):
    """How many things are in each state. All are 0 when nothing is live."""

    needs_you: int = 0  # agents at a dialog, parked jobs, and runs that have lost their driver
    finished: int = 0  # agents whose last turn nobody has looked at
    working: int = 0
    limited: int = 0
    idle: int = 0
    running: int = 0  # other commands
    first: str | None = None  # the name of the agent that has waited longest, in the first count

    @property
    def line(self) -> str:
        """Only letters, digits and `-_.,()`, so that no status bar or prompt takes it for code."""
        parts = [f"{n} {kind}" for kind, n in self._asdict().items() if n and kind != "first"]
        if self.needs_you:
            parts[0] = f"{self.needs_you} {'needs' if self.needs_you == 1 else 'need'} you"
        if name := re.sub(r"[^\w.-]+", "_", self.first or "")[:_LONGEST_NAME]:
            parts[0] += f" ({name})"
        return ", ".join(parts)


def status_line(root: Path) -> StatusLine:
    found, runs = glance(root)
    asleep = [launch for launch in found if launch.state == "asleep"]
    awake = [launch for launch in found if launch.state != "asleep"]
    live = [launch for launch in awake if _lives(root, launch)]
    if len(live) < len(awake) or any(_may_have_changed(root, launch) for launch in live):
        _have_refreshed(root)
    driven = [run for run in runs if _is_driven(root, run)]
    if not (live or driven):
        return StatusLine()
    names: dict[str, list[str | None]] = {kind: [] for kind in StatusLine._fields[:-1]}
    for launch in (*asleep, *live):
        seen_at = _changed_at(root, launch, "seen")
        if is_unseen(launch.state, launch.activity, launch.waiting_since, seen_at):
            names["finished"].append(_name(launch))
        elif launch.state != "asleep":
            names[_KINDS.get(launch.activity or "", "running")].append(_name(launch))
    for run in runs:
        is_abandoned = run.state != "parked" and run not in driven
        names["needs_you"] += [None] * (run.parked + is_abandoned)
        names["limited"] += [None] * run.limited * (run in driven)
    if not any(names.values()):  # a run between two steps
        return StatusLine(running=len(driven))
    first = (names["needs_you"] or names["finished"] or [None])[0]
    return StatusLine._make([*map(len, names.values()), first])


def _name(launch: Launch) -> str | None:
    return os.fsdecode(launch.name) if launch.name else launch.agent


def _lives(root: Path, launch: Launch) -> bool:
    """Its runner holds a FIFO open. Only if it does not is the kernel asked about the command."""
    try:
        fifo = os.open(f"{root}/launches/{launch.id}/alive", os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.read(fifo, 1)
        finally:
            os.close(fifo)
    except BlockingIOError:
        return True
    except OSError:
        pass
    if launch.process is None:
        return _is_locked(root / "launches" / launch.id / "launcher.lock")
    from muxcore.system.processes import ProcessId  # which is slow to import

    return ProcessId.parse(launch.process).find() is not None


def _may_have_changed(root: Path, launch: Launch) -> bool:
    """An agent cannot change what it shows without printing."""
    if launch.agent == "none" or launch.state == "pending":
        return False
    printed, observed = (_changed_at(root, launch, name) for name in ("log", "observed"))
    is_still, age = 0 < printed < observed - _AFTERMATH, abs(time.time() - observed)
    if launch.agent is None:
        return not is_still and age > _PLAIN_COMMAND
    return not is_still or age > _TRUSTED_FOR or launch.activity not in ("idle", "blocked")


def _changed_at(root: Path, launch: Launch, name: str) -> float:
    try:
        return os.stat(f"{root}/launches/{launch.id}/{name}").st_mtime
    except OSError:
        return 0


def _is_driven(root: Path, run: Run) -> bool:
    lock = lease_stem(root, os.fsdecode(run.plan)).with_suffix(".lock")
    return run.state == "running" and _is_locked(lock)


def _is_locked(path: Path) -> bool:
    from muxcore.system.locks import is_locked  # which is slow to import

    return is_locked(path)


def _have_refreshed(root: Path) -> None:
    """Start a refresher, unless one is at work. It inherits a lock on the state directory."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as held:
        lock = os.open(root, os.O_RDONLY)
        held.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        import subprocess  # which is slow to import

        refresher = [sys.executable, "-P", "-m", "muxcore.runs.refresher", str(root)]
        subprocess.call(
            ["/bin/sh", "-c", '"$@" &', "sh", *refresher],  # so that there is nothing to reap
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[lock],
            start_new_session=True,
        )
