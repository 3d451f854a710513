"""Drives a run: one worker thread for each job that may go, until none is left or it must leave."""

import contextlib
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import NamedTuple, Self

from muxcore import background
from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.hints import hint
from muxcore.journal import Journal, events, messages, runs, writer
from muxcore.launches import panes
from muxcore.launches.evidence import reconcile
from muxcore.model import graph, merges, wire
from muxcore.model.events import Event
from muxcore.model.records import JobRecord, RunRecord
from muxcore.runs import edits
from muxcore.runs.lease import Control, DrivenRun, Lease, obey_signals
from muxcore.runs.lookout import Lookout
from muxcore.runs.status import notice_dead_driver, record_ending, state_without_driver
from muxcore.runs.worker import Worker
from muxcore.system import code
from muxcore.system.commands import run_hook
from muxcore.system.paths import storage_errors
from muxcore.threads import in_thread

_TICK = 0.1  # how soon the driver notices a request or a message
_PARTING = 0.4  # for workers to revoke their pending launches, when it must leave
_LAST_CLOSING = 30.0  # a stuck multiplexer must not keep a finished run from ending
_NOTIFIED = ("job.parked", "agent.blocked", "run.done", "run.parked", "run.aborted")
_NOTIFY_TICK = 0.25  # how soon the notifier notices an event
_HOOK_TURN = 2.0  # seconds that a hook runs alone, before the next starts or the driver leaves


class _WorkerThread(NamedTuple):
    outcome: futures.Future[float | None]
    waker: int  # the pipe that wakes the worker
    queue: merges.Queue | None  # in which it has the turn to merge


class Driver:
    def __init__(self, driven: DrivenRun) -> None:
        self._driven, self._journal, self._control = driven, driven.journal, driven.control
        self._workers: dict[str, _WorkerThread] = {}  # by job
        self._retired: set[str] = set()  # jobs whose workers have left for a drain
        self._held: dict[str, float] = {}  # jobs that wait for a usage limit, until a wall time
        self._jobs: dict[str, JobRecord] = {}  # kept up to date by reading only what has changed
        self._done: set[str] = set()  # kept out of `_jobs`, so that they do not slow scheduling
        self._changes_read = -1
        self._room = 0  # how many more jobs could start, at the last look
        self._must_look = True  # a worker has ended, which need not show in the journal
        self._notify: str | None = None
        self._notifier = contextlib.ExitStack()
        self._closer = PaneCloser(driven)
        self._error: BaseException | None = None

    def drive(self) -> None:
        code.hold()
        _unawaited(self._closer.run)
        with self._notifier:
            try:
                self._supervise()
            finally:
                self._wind_down()
        if self._error:
            self._journal.files.check_in_place()  # its removal explains any other error
            raise self._error

    def _supervise(self) -> None:
        seen: object = None
        announced = False
        while self._error is None:
            self._driven.stay_reachable()
            self._driven.hear_requests()
            if self._control.deadline.over:
                self._driven.context.report("leaving: steps in flight keep running")
                return
            if self._control.draining and not announced:
                announced = True
                self._driven.context.report(
                    "draining: nothing new starts, and steps in flight may finish"
                )
                for name in self._workers:
                    self._wake(name)
            if self._held and min(self._held.values()) <= time.time():
                self._held, self._must_look = {}, True
            if seen != (seen := self._journal.revision()) or self._must_look:
                self._schedule()
            if self._held and not (self._workers or self._control.draining):
                self._control.deadline.pause(_TICK)
            elif not self._workers:
                self._close_last_panes()
                if self._save_ending(unless_work=not self._control.draining):
                    return
                self._must_look = True
            else:
                self._collect(_TICK)

    def _schedule(self) -> None:
        run = self._driven.settings()
        self._follow_notify(run.notify)
        news = self._read_changes()
        mail = messages.jobs_with_mail(self._journal, run.id)
        for name in self._workers:
            if name in mail or name in news or run.state == "aborted":
                self._wake(name)
        if news or run.state == "aborted":
            self._held = {}  # their workers look again
        if run.state == "aborted":
            return
        for name in mail:
            if mail[name] and name in self._jobs and self._jobs[name].state == "parked":
                self._jobs[name] = self._woken(self._jobs[name])
                news.add(name)
        busy = (self._jobs.get(name) for name in self._workers)
        room = run.parallel - sum(1 for job in busy if not (job and job.is_serving))
        # Most writes are a worker's own steps, which change nothing for the other jobs.
        if news or room != self._room or self._must_look:
            self._must_look, self._room = False, self._start_workers(room)

    def _follow_notify(self, notify: str | None) -> None:
        if notify != self._notify:
            self._notify = notify
            self._notifier.close()
            if notify:
                context, run = self._driven.context, self._driven.run
                self._notifier.enter_context(Notifier(context, run.id, json.loads(notify)))

    def _read_changes(self) -> set[str]:
        """Returns the jobs whose changes may matter to others, or to their workers."""
        changed, self._changes_read = runs.changed_jobs(
            self._journal, self._driven.run.id, self._changes_read
        )
        news = {job.name for job in changed if _outline(job) != _outline(self._jobs.get(job.name))}
        for job in changed:
            if job.state == "done":
                self._jobs.pop(job.name, None)
                self._done.add(job.name)
            else:
                self._jobs[job.name] = job
                self._done.discard(job.name)
        return news

    def _start_workers(self, room: int) -> int:
        """Returns the room that is left. A service takes none, as it would never give it back.

        A job that waits to merge has no worker, and keeps its room from jobs that would start. Its
        own turn needs no room, or it could wait behind another job's agent.
        """
        in_order = sorted(self._jobs.values(), key=lambda job: job.position)
        taken = {*self._workers, *self._retired, *self._held}
        idle = [job for job in graph.startable(in_order, self._done) if job.name not in taken]
        queued = [job for job in idle if job.phase == "merge"]
        turns = merges.whose_turn(queued, {worker.queue for worker in self._workers.values()})
        room -= len(queued)
        for job in idle:
            is_due = job.name in turns if job.phase == "merge" else room > 0 or job.is_serving
            if job.in_flight or (is_due and not self._control.draining):
                self._start_worker(job)
                room -= not (job.is_serving or job.phase == "merge")
        return room + len(queued) - len(turns)

    def _woken(self, job: JobRecord) -> JobRecord:
        with self._journal.transaction():
            is_unchanged = runs.find_job(self._journal, job.run, job.name) == job
            return edits.wake(self._journal, job) if is_unchanged else job

    def _start_worker(self, job: JobRecord) -> None:
        queue = merges.queue_of(job) if job.phase == "merge" else None
        wake_up, waker = os.pipe()
        os.set_blocking(wake_up, False)
        os.set_blocking(waker, False)

        def work() -> float | None:
            try:
                worker = Worker(self._driven, job.name, wake_up, self._closer.wake)
                return worker.work(is_merging=queue is not None)
            finally:
                os.close(wake_up)

        self._workers[job.name] = _WorkerThread(in_thread(work), waker, queue)

    def _wake(self, name: str) -> None:
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            os.write(self._workers[name].waker, b"!")

    def _collect(self, timeout: float) -> None:
        """Wait for a worker to end, and see to all workers that have ended."""
        names = {worker.outcome: name for name, worker in self._workers.items()}
        for outcome in futures.wait(names, timeout, futures.FIRST_COMPLETED).done:
            name = names[outcome]
            os.close(self._workers.pop(name).waker)
            self._error, self._must_look = self._error or outcome.exception(), True
            if not self._error and not runs.find_job(self._journal, self._driven.run.id, name):
                self._jobs.pop(name, None)  # `up` has removed it
            if not self._error and (until := outcome.result()):
                self._held[name] = until
            if self._control.draining:
                self._retired.add(name)
            if (
                self._workers or self._held
            ):  # closing the last pane now could end the multiplexer's session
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
            state = state_without_driver(self._journal, run_id)
            if state == "interrupted" and unless_work:
                return False
            record_ending(self._journal, self._driven.run, state)
        return True

    def _wind_down(self) -> None:
        """Tell the workers to leave. Their steps in flight keep running."""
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
            for worker in self._workers.values():
                os.close(worker.waker)


def _outline(job: JobRecord | None) -> object:
    if job is None:
        return None
    limit = job.limited_agent and (job.limited_until, job.in_flight)
    return job.state, job.version, job.position, job.meets_needs, job.is_serving, limit


def _unawaited(work: Callable[[], None]) -> futures.Future[None]:
    """Start work whose result nobody reads. An unexpected error is logged, and not lost."""
    outcome = in_thread(work)
    outcome.add_done_callback(futures.Future.result)  # a future logs what its callback raises
    return outcome


class PaneCloser:
    """Closes the panes of finished steps in its own thread, so that no worker waits for that."""

    def __init__(self, driven: DrivenRun) -> None:
        self._driven = driven
        self._wanted = threading.Event()
        self._waiters: list[threading.Event] = []

    def wake(self) -> None:
        self._wanted.set()

    def catch_up(self) -> threading.Event:
        """The event is set after a round that began later than this call."""
        self._waiters.append(closed := threading.Event())
        self.wake()
        return closed

    def run(self) -> None:
        while not self._driven.has_left:
            self._wanted.wait()
            self._wanted.clear()
            waiters = self._waiters[:]
            with contextlib.suppress(MuxcoreError):
                self._close_finished_panes()
            for closed in waiters:
                closed.set()

    def _close_finished_panes(self) -> None:
        """The journal lists them, so the panes that a dead driver left open are closed too."""
        context, journal = self._driven.context, self._driven.context.journal
        for launch_id in runs.with_panes_to_close(journal, self._driven.run.id):
            if not self._driven.has_left:
                with contextlib.suppress(MuxcoreError):  # tried again at the next round
                    panes.close(context, reconcile(journal, launch_id))


class Notifier:
    """While it is entered, `argv` is run for each of the run's events that calls for a person."""

    def __init__(self, context: Context, run_id: str, argv: Sequence[str]) -> None:
        self._context = context._replace(deadline=context.deadline.regardless(math.inf))
        self._run, self._argv = runs.stored_run(context.journal, run_id), argv
        self._seen = events.bounds(context.journal).newest
        self._leaving = threading.Event()
        self._hooks: list[futures.Future[None]] = []

    def __enter__(self) -> Self:
        self._watcher = _unawaited(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        futures.wait([self._watcher])
        if any(hook.running() for hook in self._hooks):
            self._context.report("notify has not returned, and is left running")

    def _watch(self) -> None:
        journal, last = self._context.journal, False
        with Lookout(self._context, self._run.id) as lookout:
            while not last:
                last = self._leaving.wait(_NOTIFY_TICK)
                with contextlib.suppress(MuxcoreError):  # the driver meets it too, and says so
                    if not last:
                        lookout.look()
                    self._notify(events.after(journal, self._seen, run=self._run.id))

    def _notify(self, news: list[Event]) -> None:
        patience = self._context.deadline.regardless(_HOOK_TURN)
        for event in news:
            self._seen = event.seq
            if event.type in _NOTIFIED:
                hook = _unawaited(partial(self._call, event))
                self._hooks = [*(each for each in self._hooks if each.running()), hook]
                futures.wait([hook], max(patience.left, 0.1))

    def _call(self, event: Event) -> None:
        log = self._context.journal.root / "drivers" / f"{self._run.id}.log"
        directory = os.path.dirname(self._run.plan) or None
        with contextlib.suppress(OSError), log.open("ab") as output:
            if fault := run_hook(self._argv, wire.to_plain(event), directory, output):
                self._context.report(f"notify {fault}, for {event.type}. Its output is in {log}")


def detach(
    journal: Journal, run: RunRecord, lease: Lease, grace: float, *, gives_way: bool = False
) -> None:
    """Hand the lease to a driver in the background, which runs this module."""
    assert lease.descriptor is not None
    log_path = journal.root / "drivers" / f"{run.id}.log"
    arguments = [run.id, str(lease.descriptor), str(grace), str(gives_way)]
    with storage_errors(), log_path.open("ab") as log:
        driver = background.start(
            journal, __name__, arguments, log=log, descriptors=[lease.descriptor]
        )
    lease.hand_over()
    if not background.await_ready(driver):
        raise MuxcoreError(
            f"the driver of run {run.id} did not start, and {log_path} may say why. Its jobs are "
            f"stored, so this starts another: {hint('up', run.id)}"
        )


def _serve(run_id: str, descriptor: int, grace: float, gives_way: bool) -> None:
    context = background.detach(_log)
    os.set_inheritable(descriptor, False)
    control = Control(context.deadline, grace)
    obey_signals([control])
    run = runs.stored_run(context.journal, run_id)
    lease = Lease(context.journal.root, run.plan)
    lease.name_owner(descriptor, killable=True, gives_way=gives_way)
    writer.change(context.journal, run, owner=os.getpid())
    code.hold()  # its starter may go straight on to reinstall muxcore
    background.announce_ready()
    Driver(DrivenRun(context, run, lease, control)).drive()
    lease.leave()
    notice_dead_driver(context.journal, runs.find_run(context.journal, run.id) or run)


def _log(text: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr)


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4] == "True")
    except MuxcoreError as error:
        _log(f"muxcore: {error}")
        sys.exit(error.exit_status)
