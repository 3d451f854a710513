"""A driver's hold on its run: who drives a plan, and how to ask them to drain or stop.

All of it goes through files beside the journal, because the owner to be replaced may be suspended
in the middle of a journal write.
"""

import contextlib
import fcntl
import json
import math
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from muxcore.context import Context
from muxcore.errors import Refused
from muxcore.hints import hint
from muxcore.journal import runs
from muxcore.model.plans import is_managed
from muxcore.model.records import RunRecord
from muxcore.system.deadline import Clock, Deadline
from muxcore.system.locks import is_locked, try_lock
from muxcore.system.paths import lease_stem, storage_errors
from muxcore.system.processes import ProcessId

DEFAULT_GRACE = 15 * 60.0
ANSWER_SECONDS = 3.0  # for an owner to leave when asked, before it counts as hung

Ask = Literal["drain", "stop"]


class Control:
    """Tells a driver to leave. `drain` takes no lock, so a signal handler may call it."""

    def __init__(self, caller: Deadline, grace: float = DEFAULT_GRACE) -> None:
        self.grace = grace
        self.deadline = caller.within(None)  # once it is over, the driver must leave
        self.hang_ups = 0  # how often its terminal has been closed

    @property
    def draining(self) -> bool:
        return self.deadline.at < math.inf or self.deadline.over

    def drain(self, grace: float | None = None, ago: float = 0.0) -> None:
        """A later request can bring the deadline forward, but never put it off."""
        grace = self.grace if grace is None else grace
        kept_back = min(grace / 2, max(1.0, grace / 10), 10.0)  # for the final save
        self.deadline.shorten(grace - kept_back - ago)


def obey_signals(controls: Sequence[Control]) -> None:
    """For a process that does nothing but drive: drain on a first signal, and leave on a second."""
    received = 0

    def drain(*_: object) -> None:
        nonlocal received
        received += 1
        for control in controls:
            control.drain(None if received == 1 else 0)

    def note_hang_up(*_: object) -> None:
        for control in controls:
            control.hang_ups += 1

    signal.signal(signal.SIGTERM, drain)
    signal.signal(signal.SIGINT, drain)
    signal.signal(signal.SIGHUP, note_hang_up)


class Owner(NamedTuple):
    process: str  # a ProcessId; it differs for each time that a process takes the lease
    killable: bool  # the process is a driver and nothing else
    gives_way: bool = False  # nobody asked for a driver, so whoever does ask may take over

    @property
    def pid(self) -> int:
        return ProcessId.parse(self.process).pid


class Lease:
    """The right to drive one plan."""

    def __init__(self, root: Path, plan: str) -> None:
        self.plan = plan
        self.descriptor: int | None = None
        self._me: Owner | None = None
        self._stem = lease_stem(root, plan)
        self._lock = self._stem.with_suffix(".lock")
        self._successor = self._stem.with_suffix(".next")  # locked while a takeover is under way

    def is_taken(self) -> bool:
        return is_locked(self._lock)

    def is_taken_or_changing_hands(self) -> bool:
        # The second look finds a successor that took it between the other two.
        return self.is_taken() or is_locked(self._successor) or self.is_taken()

    def owner(self) -> Owner | None:
        """The live owner. None too, for a moment, while a new one writes its name."""
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
            owner = Owner(*json.loads(self._lock.read_bytes()))
            if self.is_taken() and ProcessId.parse(owner.process).find():
                return owner
        return None

    def take(self, clock: Clock, *, killable: bool, takeover: bool) -> None:
        began, asked = clock.now(), dict[Owner | None, float]()
        with contextlib.ExitStack() as held:
            while not self.try_to_take(killable=killable):
                owner, now = self.owner(), clock.now()
                takeover |= bool(owner and owner.gives_way)
                if not takeover and (owner or now - began > 1):
                    raise self._refusal(owner)
                if takeover:
                    if (announcement := try_lock(self._successor)) is not None:
                        held.callback(os.close, announcement)
                    self._press_to_leave(owner, now - asked.setdefault(owner, now))
                clock.sleep(0.02)

    def try_to_take(self, *, killable: bool = False) -> bool:
        with storage_errors():
            self._lock.parent.mkdir(mode=0o700, exist_ok=True)
        if (descriptor := try_lock(self._lock)) is not None:
            self.name_owner(descriptor, killable=killable)
        return descriptor is not None

    def name_owner(self, descriptor: int, *, killable: bool, gives_way: bool = False) -> None:
        self.descriptor = descriptor
        self._me = Owner(str(ProcessId.of(os.getpid())), killable, gives_way)
        with storage_errors():
            self.keep_name()

    def keep_name(self) -> None:
        """Rewrite the owner's name if it is damaged, or nobody could reach the owner."""
        name = json.dumps(self._me).ljust(128).encode()
        if self.descriptor is not None and os.pread(self.descriptor, len(name) + 1, 0) != name:
            os.pwrite(self.descriptor, name, 0)
            os.ftruncate(self.descriptor, len(name))

    def leave(self) -> None:
        if self.descriptor is not None:
            os.ftruncate(self.descriptor, 0)  # this process lives on, and is no longer the owner
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
            self.hand_over()

    def hand_over(self) -> None:
        """Leave the lease to the process that has inherited its descriptor."""
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = None

    def ask(self, owner: Owner, request: Ask, grace: float | None = None) -> None:
        draft = self._stem.with_suffix(f".{os.urandom(4).hex()}")
        with storage_errors():
            draft.write_text(json.dumps([owner.process, time.time(), grace]))
            draft.replace(self._stem.with_suffix(f".{request}"))

    def asked(self, request: Ask) -> tuple[float, float | None] | None:
        """When this owner was asked, and with what grace. Requests to earlier owners are void."""
        with (
            contextlib.suppress(FileNotFoundError, ValueError, TypeError),
            open(f"{self._stem}.{request}") as file,
        ):
            addressee, when, grace = json.load(file)
            if self._me and addressee == self._me.process:
                return when, grace
        return None

    def _press_to_leave(self, owner: Owner | None, waited: float) -> None:
        if waited > 3 * ANSWER_SECONDS:
            who = f"process {owner.pid}" if owner else "the process"
            raise Refused(
                f"{who} that drives {self.plan} does not answer, and only a command-line driver "
                "is killed for that. Resume or end that process, then try again."
            )
        if owner and waited > ANSWER_SECONDS and owner.killable:
            ProcessId.parse(owner.process).signal(signal.SIGKILL)
        elif owner:
            self.ask(owner, "stop")

    def _refusal(self, owner: Owner | None) -> Refused:
        who = f"process {owner.pid}" if owner else "another process"
        return Refused(
            f"{self.plan} is being driven by {who}. Hand it your edits with "
            f"{hint('up', self.plan)}, replace it with {hint('resume', '--takeover', self.plan)}, "
            f"or see it out with {hint('wait', self.plan)}."
        )


class Replaced(Refused):
    """This driver no longer owns the run."""


class DrivenRun:
    """What a driver shares with its workers: the run, its context, and the fenced journal."""

    def __init__(self, context: Context, run: RunRecord, lease: Lease, control: Control) -> None:
        self.run, self.control, self._lease = run, control, lease
        self.context = context._replace(deadline=control.deadline)
        # A driver's decisions are written through this, so they fail once it has been replaced.
        self.journal = context.journal.guarded_by(self._check_owner)
        self.run_ref = run.plan.partition(":")[0] if is_managed(run.plan) else run.id
        self.has_left = False
        self._last_listened = control.deadline.clock.now()

    def stay_reachable(self) -> None:
        with contextlib.suppress(OSError):
            self._lease.keep_name()

    def hear_requests(self) -> None:
        earlier, self._last_listened = self._last_listened, self.control.deadline.clock.now()
        if request := self._lease.asked("drain"):
            when, grace = request
            # The request came after the last look, whatever the wall clock has done since.
            ago = min(time.time() - when, self._last_listened - earlier)
            self.control.drain(grace, ago=max(0.0, ago))
        if self._lease.asked("stop"):
            self.control.drain(0)

    def is_aborted(self) -> bool:
        stored = runs.find_run(self.journal, self.run.id)
        return stored is None or stored.state == "aborted"

    def settings(self) -> RunRecord:
        """The run as it is stored now, since `up` and `add` may change it."""
        return runs.find_run(self.journal, self.run.id) or self.run

    def _check_owner(self) -> None:
        stored = runs.find_run(self.journal, self.run.id)
        if self.has_left or stored is None or stored.generation != self.run.generation:
            raise Replaced(f"run {self.run.id} has another driver now, so this one has stopped.")
