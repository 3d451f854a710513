"""Who drives a plan, and how to ask them to drain or stop.

All of it goes through files beside the journal, because the owner to be replaced may be suspended
in the middle of a journal write.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import signal
import time
from pathlib import Path
from typing import Literal, NamedTuple

from muxcore.errors import Refused
from muxcore.system.deadline import Clock
from muxcore.system.locks import is_locked, try_lock
from muxcore.system.paths import storage_errors
from muxcore.system.processes import ProcessId

ANSWER_SECONDS = 3.0  # for an owner to leave when asked, before it counts as hung

Ask = Literal["drain", "stop"]


class Owner(NamedTuple):
    process: str  # a ProcessId; it differs for each time that a process takes the lease
    killable: bool  # the process is a driver and nothing else

    @property
    def pid(self) -> int:
        return ProcessId.parse(self.process).pid


class Lease:
    """The right to drive one plan."""

    def __init__(self, root: Path, plan: str) -> None:
        self.plan = plan
        self.descriptor: int | None = None
        self._me: Owner | None = None
        self._stem = root / "drivers" / hashlib.sha256(os.fsencode(plan)).hexdigest()[:32]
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

    def name_owner(self, descriptor: int, *, killable: bool) -> None:
        self.descriptor = descriptor
        self._me = Owner(str(ProcessId.of(os.getpid())), killable)
        with storage_errors():
            self.keep_name()

    def keep_name(self) -> None:
        """If its file were damaged, nobody could hand this owner a job or ask it to leave."""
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
        plan = shlex.quote(self.plan)
        return Refused(
            f"{self.plan} is being driven by {who}. Hand it your edits with `muxcore up {plan}`, "
            f"replace it with `muxcore resume --takeover {plan}`, or see it out with "
            f"`muxcore wait {plan}`."
        )
