"""The workflow. It moves each job on by one activity at a time, and records every change."""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from muxcore.temporal import records
from muxcore.temporal.records import HostReply, Job, JobReport, Order, Run, pack, unpack

MOST_ATTEMPTS = 20_000  # in a run's record, which must fit in one payload

_AGAIN = RetryPolicy(initial_interval=timedelta(seconds=1), backoff_coefficient=1)
_ANSWER_TIME = timedelta(seconds=10)
_FOREVER = timedelta(days=3650)


class _Overtaken(Exception):
    """A request changed the job while an activity was out, so its result no longer counts."""


@workflow.defn(name=records.WORKFLOW, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, packed: bytes) -> None:
        self._run = unpack(Run, packed)
        self._moves: dict[str, asyncio.Task[None]] = {}
        self._unserved: dict[str, asyncio.Task[None]] = {}  # by queue
        self._news = 0

    @workflow.signal
    def abort(self, packed: bytes) -> None:
        self._run.hear(unpack(records.AbortSignal, packed))
        self._news += 1

    @workflow.signal
    def retry(self, packed: bytes) -> None:
        self._run.hear(unpack(records.RetrySignal, packed))
        self._news += 1

    @workflow.run
    async def run(self, packed: bytes) -> None:
        """The workflow stays open after its run has ended, as Temporal forgets closed workflows."""
        had_ended = False
        while True:
            has_ended = self._run.state() in ("done", "aborted")
            if has_ended and not workflow.patched("stays-open"):
                return  # as in the histories that version 0.1 wrote
            if has_ended != had_ended:
                workflow.upsert_memo({records.ENDED: (had_ended := has_ended)})
            if not has_ended and self._is_history_long():
                workflow.continue_as_new(pack(self._run))
            self._start_moves()
            await self._await_news()

    async def _await_news(self) -> None:
        seen = self._news
        await workflow.wait_condition(lambda: self._news != seen)

    def _is_history_long(self) -> bool:
        # The next workflow starts each move again, which must not make its history long at once.
        return (
            workflow.info().is_continue_as_new_suggested()
            and self._news > len(self._moves)
            and all(job.phase != "stopping" for job in self._run.jobs.values())
        )

    def _start_moves(self) -> None:
        for name in [name for name, move in self._moves.items() if move.done()]:
            self._moves.pop(name).result()
        jobs = self._run.jobs
        for job in jobs.values():
            if (job.in_flight or job.phase == "away") and job.name not in self._moves:
                self._start(job)
        room = self._run.plan.parallel - sum(jobs[name].phase != "away" for name in self._moves)
        for job in self._run.startable():
            if room > 0 and job.name not in self._moves and self._is_served(job):
                self._start(job)
                room -= 1

    def _is_served(self, job: Job) -> bool:
        return job.host is not None or job.queue not in self._unserved

    def _start(self, job: Job) -> None:
        self._moves[job.name] = asyncio.create_task(self._move(job))

    async def _move(self, job: Job) -> None:
        try:
            changed = await self._next(job)
        except _Overtaken:
            changed = job
        except exceptions.ActivityError as error:
            changed = _after_failure(self._run.jobs[job.name], error)
        finally:
            self._news += 1
        if changed is not job:
            self._run.jobs[job.name] = changed
            # A memo is the cheapest way to put the change in the history, where `status` reads it.
            workflow.upsert_memo({"job": pack(changed)})

    async def _next(self, job: Job) -> Job:
        if job.phase == "stopping":  # aborted while no activity was out for it
            return records.unconfirmed(job)
        if job.host is None:
            return await self._offer(job)
        own_queue = job.host.task_queue(job.queue)
        if job.phase == "away":
            await self._ask(job, "look", own_queue, None)
            return job._replace(phase="waiting")
        if job.phase == "waiting":
            return job._replace(phase="running")
        if job.retry_asked:
            found = await self._ask(job, "look", own_queue, self._run.park_after)
            if found.run in (None, job.replaces):
                return records.unbound(job, job.retry_from)
            return job._replace(retry_asked=False, retry_at=found.generation)
        return await self._drive(job, own_queue)

    async def _offer(self, job: Job) -> Job:
        """Jobs that no worker takes must not use up `parallel` while other queues are served."""
        alone = all(other.queue == job.queue for other in self._run.jobs.values())
        try:
            found = await self._ask(job, "claim", job.queue, None if alone else _silence(self._run))
        except exceptions.ActivityError:
            if job.queue not in self._unserved:
                self._unserved[job.queue] = asyncio.create_task(self._await_worker(job))
            return job
        return job._replace(phase="running", host=found.host, replaces=found.run)

    async def _await_worker(self, job: Job) -> None:
        await self._question(job, "look", job.queue, None)
        del self._unserved[job.queue]
        self._news += 1

    async def _drive(self, job: Job, task_queue: str) -> Job:
        run = self._run
        most = min(200, MOST_ATTEMPTS // len(run.jobs))
        definition = run.definitions[job.name]
        order = Order(run.id, job, run.plan, definition, run.backend, _silence(run), most)
        driving = workflow.start_activity(
            "drive",
            pack(order),
            task_queue=task_queue,
            activity_id=records.drive_id(job.name),
            schedule_to_start_timeout=timedelta(seconds=run.park_after),  # for each attempt
            start_to_close_timeout=_FOREVER,
            heartbeat_timeout=timedelta(seconds=order.silence),
            retry_policy=_AGAIN,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        await self._cancel_if_overtaken(job, driving)
        outcome = unpack(JobReport, await driving)
        stopping = run.jobs[job.name].phase == "stopping"
        if outcome.ending is None and not stopping:
            return records.unbound(job, job.first_step)
        job = job._replace(
            phase=outcome.ending or "aborted",
            host=job.host if outcome.started else None,
            seen=outcome.seen,
            reason=outcome.reason,
        )
        if stopping and job.phase != "done":
            return job._replace(phase="aborted", reason="it was aborted on request")
        return job

    async def _ask(self, job: Job, what: str, task_queue: str, patience: float | None) -> HostReply:
        asking = self._question(job, what, task_queue, patience)
        if await self._cancel_if_overtaken(job, asking):
            await asyncio.gather(asking, return_exceptions=True)
            raise _Overtaken
        return unpack(HostReply, await asking)

    def _question(
        self, job: Job, what: str, task_queue: str, patience: float | None
    ) -> workflow.ActivityHandle[Any]:
        return workflow.start_activity(
            what,
            f"{self._run.id}:{job.name}",
            task_queue=task_queue,
            schedule_to_start_timeout=timedelta(seconds=patience) if patience else None,
            start_to_close_timeout=_ANSWER_TIME,
            retry_policy=_AGAIN,
        )

    async def _cancel_if_overtaken(self, job: Job, activity: asyncio.Task[Any]) -> bool:
        def overtaken() -> bool:
            return self._run.aborted or self._run.jobs[job.name] is not job

        await workflow.wait_condition(lambda: activity.done() or overtaken())
        if overtaken():
            activity.cancel()
        return overtaken()


def _silence(run: Run) -> float:
    return run.park_after / 3


def _after_failure(job: Job, error: exceptions.ActivityError) -> Job:
    """Temporal retries other failures, so either the host is away or the job was aborted."""
    if isinstance(error.cause, exceptions.TimeoutError) and error.cause.last_heartbeat_details:
        job = job._replace(seen=unpack(JobReport, error.cause.last_heartbeat_details[0]).seen)
    if job.phase != "stopping":
        return job._replace(phase="away")
    if isinstance(error.cause, exceptions.CancelledError):  # no worker had the activity
        return records.unconfirmed(job, "its host was away or its activity was paused")
    return records.unconfirmed(job)
