"""Drives a run: one worker thread for each job that may go, until none is left or it must leave."""

import contextlib
import os
import queue
import threading
import time

from muxcore.journal import messages, runs
from muxcore.journal.runs import JobRecord
from muxcore.runs import recovery
from muxcore.runs.shift import Shift
from muxcore.runs.sweeper import Sweeper
from muxcore.runs.worker import Worker

_TICK = 0.1  # how soon the driver notices a request or a message
_PARTING = 0.4  # for workers to revoke their pending launches, when it must leave
_LAST_SWEEP = 30.0  # a stuck multiplexer must not keep a finished run from ending


class Driver:
    def __init__(self, shift: Shift) -> None:
        self._shift, self._journal, self._control = shift, shift.journal, shift.control
        self._doorbells: dict[str, int] = {}  # of the jobs that have a worker
        self._ended: queue.SimpleQueue[tuple[str, BaseException | None]] = queue.SimpleQueue()
        self._retired: set[str] = set()  # their workers have left for a drain
        self._sweeper = Sweeper(shift)
        self._error: BaseException | None = None

    def drive(self) -> None:
        self._sweeper.start()
        try:
            self._supervise()
        finally:
            self._wind_down()
        if self._error:
            raise self._error

    def _supervise(self) -> None:
        seen: object = None
        announced = False
        while self._error is None:
            self._shift.hear_requests()
            if self._control.stop.is_set():
                self._shift.report("leaving: steps in flight keep running")
                return
            if self._control.draining and not announced:
                announced = True
                self._shift.report("draining: nothing new starts, and steps in flight may finish")
            if seen != (seen := (self._journal.revision(), tuple(self._doorbells))):
                self._schedule()
            if not self._doorbells:
                self._close_last_panes()
                if self._save_ending(unless_work=not self._control.draining):
                    return
                seen = None
            else:
                self._collect(_TICK)

    def _schedule(self) -> None:
        if self._shift.is_aborted():
            return
        mail = messages.jobs_with_mail(self._journal, self._shift.run.id)
        jobs = runs.jobs(self._journal, self._shift.run.id)
        jobs = [
            self._woken(job) if job.state == "parked" and mail.get(job.name) else job
            for job in jobs
        ]
        for job in recovery.startable(jobs):
            if job.name in self._doorbells:
                if job.name in mail:
                    self._ring(job.name)
            elif job.name in self._retired:
                continue
            elif job.in_flight is not None or self._has_room():
                self._start_worker(job.name)

    def _has_room(self) -> bool:
        return len(self._doorbells) < self._shift.plan.parallel and not self._control.draining

    def _woken(self, job: JobRecord) -> JobRecord:
        with self._shift.transaction():
            if runs.find_job(self._journal, job.run, job.name) == job:
                # With nothing to continue, the command goes first and the message follows it.
                begun = runs.step_has_started(self._journal, job)
                job = recovery.reopened(job, "continue" if begun else "command")
                runs.save_job(self._journal, job)
                self._journal.update("messages", {"wakes": False}, recipient=job.ref)
        return job

    def _start_worker(self, name: str) -> None:
        bell, self._doorbells[name] = os.pipe()
        os.set_blocking(bell, False)
        os.set_blocking(self._doorbells[name], False)

        def work() -> None:
            error = None
            try:
                Worker(self._shift, name, bell, self._sweeper.sweep).work()
            except BaseException as raised:
                error = raised
            self._ended.put((name, error))
            os.close(bell)

        threading.Thread(target=work, name=f"muxcore-job-{name}", daemon=True).start()

    def _ring(self, name: str) -> None:
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(self._doorbells[name], b"!")

    def _collect(self, timeout: float) -> None:
        with contextlib.suppress(queue.Empty):
            name, error = self._ended.get(timeout=max(0.0, timeout))
            os.close(self._doorbells.pop(name))
            self._error = self._error or error
            if self._control.draining:
                self._retired.add(name)
            if self._doorbells:  # else the next start sweeps, so the session lives on
                self._sweeper.sweep()

    def _close_last_panes(self) -> None:
        """Before the ending is saved, so that a run that reads as ended has nothing left to do."""
        swept, deadline = self._sweeper.catch_up(), time.monotonic() + _LAST_SWEEP
        while not (swept.wait(_TICK) or self._control.stop.is_set() or time.monotonic() > deadline):
            self._shift.hear_requests()

    def _save_ending(self, *, unless_work: bool) -> bool:
        """In one transaction with a last look, so that a last-moment message is not missed."""
        with self._shift.transaction(synced=True):
            run_id = self._shift.run.id
            if self._shift.is_aborted():
                return True
            jobs, mail = (
                runs.jobs(self._journal, run_id),
                messages.jobs_with_mail(self._journal, run_id),
            )
            woken = any(job.state == "parked" and mail.get(job.name) for job in jobs)
            state = "interrupted" if woken else recovery.ending(jobs)
            if state == "interrupted" and unless_work:
                return False
            ended_at = None if state == "interrupted" else time.time()
            self._journal.update("runs", {"state": state, "ended_at": ended_at}, id=run_id)
        return True

    def _wind_down(self) -> None:
        """Steps in flight keep running. Without its lock, a "running" run reads as interrupted."""
        try:
            self._control.stop.set()
            deadline = time.monotonic() + _PARTING
            for name in self._doorbells:
                self._ring(name)
            while self._doorbells and time.monotonic() < deadline:
                self._collect(deadline - time.monotonic())
        finally:
            self._shift.over = True
            self._sweeper.sweep()  # it wakes, and finds that it is done
            for descriptor in self._doorbells.values():
                os.close(descriptor)
