"""Driving a plan, and the handles to a run and its jobs."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from muxcore.api import waiting
from muxcore.api.launching import SEND_TIMEOUT, Launch, StrPath
from muxcore.errors import BadInput, Refused
from muxcore.journal import Journal, open_journal, runs
from muxcore.journal.runs import JobRecord, JobState, RunRecord, RunState
from muxcore.launches.observing import settle
from muxcore.model.durations import Duration, deadline_after, seconds
from muxcore.runs import aborting
from muxcore.runs.control import DEFAULT_GRACE, Control
from muxcore.runs.ownership import Seat
from muxcore.runs.status import JobStatus, RunStatus, run_status

if TYPE_CHECKING:
    from muxcore.messages.sending import Message


def run(
    plan: StrPath,
    *,
    backend: str | None = None,
    fresh: bool = False,
    detach: bool = False,
    grace: Duration = DEFAULT_GRACE,
    progress: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
) -> Run:
    """Drive a plan until it ends or is drained. An unfinished run of it is resumed.

    With `detach`, return once a driver of its own has started. Setting `cancel` makes the driver
    leave at once; steps in flight keep running.
    """
    from muxcore.runs.driving import drive

    journal, control = open_journal(), Control(seconds(grace, "grace"), cancel)
    run_id = drive(
        journal,
        os.fspath(plan),
        control,
        backend=backend,
        fresh=fresh,
        detach=detach,
        progress=progress,
    )
    return Run(journal, run_id)


class Run:
    """A handle to a run. It holds nothing open, and dropping it stops nothing."""

    def __init__(self, journal: Journal, run_id: str) -> None:
        self._journal = journal
        self.id = self.ref = run_id
        self.plan = self._record().plan
        self._seat = Seat(journal.root, self.plan)

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    def status(self) -> RunStatus:
        return run_status(self._journal, self._record())

    @property
    def state(self) -> RunState:
        return self.status().state

    def job(self, name: str | None = None) -> Job:
        """The named job; with no name, the only job, or the only one under way."""
        jobs = runs.jobs(self._journal, self.id)
        under_way = [job for job in jobs if job.state in ("running", "interrupted", "parked")]
        found = [job for job in jobs if job.name == name] if name else under_way or jobs
        if len(found) != 1:
            fault = f"no job {name!r}" if name else "several jobs"
            names = ", ".join(job.ref for job in (found or jobs)[:10])
            raise BadInput(f"run {self.id} has {fault}. Name one of: {names}")
        return Job(self, found[0].name)

    def resume(
        self,
        *,
        retry: Sequence[str] = (),
        takeover: bool = False,
        detach: bool = False,
        grace: Duration = DEFAULT_GRACE,
        progress: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> RunStatus:
        """Drive it again. `retry` names parked or aborted jobs whose step is to restart."""
        control = Control(seconds(grace, "grace"), cancel)
        self._resume(
            control, [retry] if isinstance(retry, str) else retry, takeover, detach, progress
        )
        return self.status()

    def drain(self, grace: Duration | None = None) -> bool:
        """Ask the driver to start nothing more, and return at once. False if there is none."""
        limit = None if grace is None else seconds(grace, "grace")
        if owner := self._seat.owner() if self._is_newest() else None:
            self._seat.ask(owner, "drain", limit)
        return owner is not None

    def wait(
        self, timeout: Duration | None = None, *, cancel: threading.Event | None = None
    ) -> RunStatus:
        """Until it has no driver. Raises `TimedOut`."""
        waiting.wait([self], timeout=timeout, cancel=cancel)
        return self.status()

    def abort(self) -> RunStatus:
        aborting.abort_run(self._journal, self.id)
        # So that a `run --fresh` straight afterwards finds the seat free.
        deadline = time.monotonic() + 5
        while self._look().ended_at is None and time.monotonic() < deadline:
            time.sleep(0.02)
        return self.status()

    def close(self) -> None:
        """Close the panes of its launches that have ended."""
        for job in runs.jobs(self._journal, self.id):
            Job(self, job.name).close()

    def _resume(
        self,
        control: Control,
        retry: Sequence[str],
        takeover: bool,
        detach: bool,
        progress: Callable[[str], None] | None,
        killable: bool = False,
    ) -> None:
        from muxcore.runs.driving import drive

        if retry and not self._is_newest():
            raise Refused(f"run {self.id} was replaced by a fresh run of {self.plan}. Resume that.")
        if retry or self._record().state not in ("done", "aborted"):
            drive(
                self._journal, self.plan, control,
                retry=retry, takeover=takeover, detach=detach, killable=killable, progress=progress,
            )  # fmt: skip

    def _record(self) -> RunRecord:
        if (record := runs.find_run(self._journal, self.id)) is None:
            raise BadInput(f"run {self.id} has been pruned. `muxcore status` lists the rest.")
        return record

    def _is_newest(self) -> bool:
        newest = runs.newest_of_plan(self._journal, self.plan)
        return newest is not None and newest.id == self.id

    def _look(self) -> waiting.Sighting:
        if self._seat.is_taken_or_changing_hands() and self._is_newest():
            return waiting.Sighting(self._journal, None, None, polled=True)
        return waiting.Sighting(self._journal, self._record().ended_at or time.time(), None)


class Job:
    """A handle to one job of a run."""

    def __init__(self, run: Run, name: str) -> None:
        self._journal = run._journal
        self.run, self.name = run, name
        self.ref = f"{run.id}:{name}"

    def __repr__(self) -> str:
        return f"<Job {self.ref}>"

    def status(self) -> JobStatus:
        self._record()
        return next(job for job in self.run.status().jobs if job.name == self.name)

    @property
    def state(self) -> JobState:
        return self.status().state

    def launch(self) -> Launch:
        """Its newest launch."""
        if not (attempts := runs.attempts(self._journal, self._record())):
            raise Refused(
                f"job {self.ref} has started nothing. See `muxcore status {self.run.id}`."
            )
        return Launch(self._journal, attempts[-1].launch)

    def wait(
        self,
        timeout: Duration | None = None,
        *,
        idle: Duration | None = None,
        cancel: threading.Event | None = None,
    ) -> JobStatus:
        """Until it ends, its run has no driver, or its screen has been still for `idle`."""
        waiting.wait([self], timeout=timeout, idle=idle, cancel=cancel)
        return self.status()

    def capture(self) -> str:
        return self.launch().capture()

    def attach(self) -> None:
        self.launch().attach()

    def send(
        self,
        text: str,
        *,
        when_ready: bool = False,
        follow_up: bool = False,
        timeout: Duration = SEND_TIMEOUT,
        cancel: threading.Event | None = None,
    ) -> Message:
        """Store a message for the job, and wait for its delivery if a driver can make it now."""
        from muxcore.runs import messaging

        return messaging.send(
            self._journal,
            self.run._record(),
            self._record(),
            text,
            when_ready=when_ready,
            follow_up=follow_up,
            deadline=deadline_after(timeout),
            cancelled=(cancel or threading.Event()).is_set,
        )

    def abort(self) -> JobStatus:
        aborting.abort_job(self._journal, self.run.id, self.name)
        return self.status()

    def close(self) -> None:
        """Close the panes of its launches that have ended."""
        for attempt in runs.attempts(self._journal, self._record()):
            record = settle(self._journal, attempt.launch)
            if not record.is_live and not record.pane_closed:
                Launch(self._journal, record.id).close()

    def _record(self) -> JobRecord:
        if (record := runs.find_job(self._journal, self.run.id, self.name)) is None:
            raise BadInput(f"job {self.ref} is no longer in its plan. See `muxcore status`.")
        return record

    def _look(self) -> waiting.Sighting:
        seen, job = self.run._look(), self._record()
        if seen.ended_at is None and not job.has_work:
            return seen._replace(ended_at=time.time())
        attempt = runs.in_flight(self._journal, job)
        return seen._replace(launch=settle(self._journal, attempt.launch) if attempt else None)
