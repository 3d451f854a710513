"""Drives a run: one worker thread for each job that may go, until none is left or it must leave."""

import contextlib
import os
import queue
import threading

from muxcore.journal import messages, runs, writer
from muxcore.model import recovery
from muxcore.model.runs import JobRecord
from muxcore.runs.closing import PaneCloser
from muxcore.runs.driven import DrivenRun
from muxcore.runs.status import record_ending
from muxcore.runs.worker import Worker

_TICK = 0.1  # how soon the driver notices a request or a message
_PARTING = 0.4  # for workers to revoke their pending launches, when it must leave
_LAST_CLOSING = 30.0  # a stuck multiplexer must not keep a finished run from ending


class Driver:
    def __init__(self, driven: DrivenRun) -> None:
        self._driven, self._journal, self._control = driven, driven.journal, driven.control
        self._workers: dict[str, int] = {}  # for each job that has one, the pipe that wakes it
        self._ended: queue.SimpleQueue[tuple[str, BaseException | None]] = queue.SimpleQueue()
        self._retired: set[str] = set()  # their workers have left for a drain
        self._closer = PaneCloser(driven)
        self._error: BaseException | None = None

    def drive(self) -> None:
        self._closer.start()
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
            self._driven.hear_requests()
            if self._control.deadline.over:
                self._driven.context.report("leaving: steps in flight keep running")
                return
            if self._control.draining and not announced:
                announced = True
                self._driven.context.report(
                    "draining: nothing new starts, and steps in flight may finish"
                )
            if seen != (seen := (self._journal.revision(), tuple(self._workers))):
                self._schedule()
            if not self._workers:
                self._close_last_panes()
                if self._save_ending(unless_work=not self._control.draining):
                    return
                seen = None
            else:
                self._collect(_TICK)

    def _schedule(self) -> None:
        if self._driven.is_aborted():
            return
        mail = messages.jobs_with_mail(self._journal, self._driven.run.id)
        jobs = runs.jobs(self._journal, self._driven.run.id)
        jobs = [
            self._woken(job) if job.state == "parked" and mail.get(job.name) else job
            for job in jobs
        ]
        for job in recovery.startable(jobs):
            if job.name in self._workers:
                if job.name in mail:
                    self._wake(job.name)
            elif job.name in self._retired:
                continue
            elif job.in_flight is not None or self._has_room():
                self._start_worker(job.name)

    def _has_room(self) -> bool:
        return len(self._workers) < self._driven.run.parallel and not self._control.draining

    def _woken(self, job: JobRecord) -> JobRecord:
        with self._journal.transaction():
            if runs.find_job(self._journal, job.run, job.name) == job:
                # With nothing to continue, the command goes first and the message follows it.
                begun = runs.step_has_started(self._journal, job)
                woken = recovery.reopened(job, "continue" if begun else "command")
                writer.replace(self._journal, job, woken)
                for message in messages.accepted(self._journal, job.ref):
                    writer.change(self._journal, message, wakes=False)
                return woken
        return job

    def _start_worker(self, name: str) -> None:
        wake_up, self._workers[name] = os.pipe()
        os.set_blocking(wake_up, False)
        os.set_blocking(self._workers[name], False)

        def work() -> None:
            error = None
            try:
                Worker(self._driven, name, wake_up, self._closer.wake).work()
            except BaseException as raised:
                error = raised
            self._ended.put((name, error))
            os.close(wake_up)

        threading.Thread(target=work, name=f"muxcore-job-{name}", daemon=True).start()

    def _wake(self, name: str) -> None:
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(self._workers[name], b"!")

    def _collect(self, timeout: float) -> None:
        with contextlib.suppress(queue.Empty):
            name, error = self._ended.get(timeout=max(0.0, timeout))
            os.close(self._workers.pop(name))
            self._error = self._error or error
            if self._control.draining:
                self._retired.add(name)
            if self._workers:  # else the next start does this, so the session lives on
                self._closer.wake()

    def _close_last_panes(self) -> None:
        """Before the ending is saved, so that a run that reads as ended has nothing left to do."""
        closed, limit = self._closer.catch_up(), self._control.deadline.within(_LAST_CLOSING)
        while not (closed.wait(_TICK) or limit.over):
            self._driven.hear_requests()

    def _save_ending(self, *, unless_work: bool) -> bool:
        """In one transaction with a last look, so that a last-moment message is not missed."""
        with self._journal.transaction(synced=True):
            run_id = self._driven.run.id
            if self._driven.is_aborted():
                return True
            jobs, mail = (
                runs.jobs(self._journal, run_id),
                messages.jobs_with_mail(self._journal, run_id),
            )
            woken = any(job.state == "parked" and mail.get(job.name) for job in jobs)
            state = "interrupted" if woken else recovery.ending(jobs)
            if state == "interrupted" and unless_work:
                return False
            record_ending(self._journal, self._driven.run, state)
        return True

    def _wind_down(self) -> None:
        """Steps in flight keep running."""
        try:
            self._control.drain(0)
            parting = self._control.deadline.regardless(_PARTING)
            for name in self._workers:
                self._wake(name)
            while self._workers and not parting.over:
                self._collect(parting.left)
        finally:
            self._driven.has_left = True
            self._closer.wake()  # it wakes, and finds that it is done
            for descriptor in self._workers.values():
                os.close(descriptor)
