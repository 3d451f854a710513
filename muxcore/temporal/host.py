"""This machine's jobs: the activities that bring them, and driving each as a local run."""

import asyncio
import contextlib
import dataclasses
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError, AsyncActivityHandle
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from muxcore.client import Client
from muxcore.errors import BadInput, MuxcoreError, Refused, Unsupported
from muxcore.model.documents import RunStatus
from muxcore.model.plans import JobDefinition
from muxcore.temporal import records
from muxcore.temporal.records import Host, HostReply, JobReport, Order, Run, pack, unpack
from muxcore.temporal.server import CALL_TIME, Server, is_gone
from muxcore.threads import in_thread
from muxcore.verbs.abort import Abort
from muxcore.verbs.drain import Drain
from muxcore.verbs.fleet import JobRun, RunManaged
from muxcore.verbs.request import Progress

_TICK = 0.25
_LONGEST_REASON = 500
_CLAIM_TIME = 15.0  # a slot is kept this long for a claimed job's order
_SWEEP_EVERY = 3.0

T = TypeVar("T")

log = logging.getLogger(__name__)


def _aside(work: Callable[[], T]) -> asyncio.Future[T]:
    """Start blocking work in a thread, so that heartbeats go on meanwhile."""
    return asyncio.wrap_future(in_thread(work))


class Permit(threading.Event):
    """The event that cancels a job's driver. It also sets itself unless it is renewed in time.

    The driver checks the permit before it starts anything. No timer is involved, so a process that
    wakes from a pause finds the permit expired. The wall clock is checked too, because the
    monotonic clock stops while the machine is suspended.
    """

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds, self._expiry = seconds, (math.inf, math.inf)

    def renew(self, asked_at: tuple[float, float]) -> None:
        if not self.is_set():
            self._expiry = (asked_at[0] + self._seconds, asked_at[1] + self._seconds)

    def is_set(self) -> bool:
        if any(now >= end for now, end in zip(clocks(), self._expiry, strict=True)):
            self.set()
        return super().is_set()


def clocks() -> tuple[float, float]:
    return time.monotonic(), time.time()


class Assignment:
    """One delivery of an order."""

    def __init__(
        self, client: Client, order: Order, task: AsyncActivityHandle, say: Progress
    ) -> None:
        self.key = f"{order.run}:{order.job.name}"
        self.permit = Permit(order.silence)
        self.grace: float | None = None  # once the worker drains
        self._client, self._order, self._task, self._say = client, order, task, say
        self._seen = order.job.seen
        self._beat_at = -math.inf

    async def see_through(self, slots: asyncio.Semaphore) -> bool:
        """False if the job is left unfinished, or Temporal has not heard of its end."""
        try:
            try:
                outcome = await self._drive_and_beat(slots)
            except AsyncActivityCancelledError as error:
                # The SDK raises the same error for a pause and a reset, which must stop nothing.
                if (details := error.details) and not details.cancel_requested:
                    cause = f"its activity was {'paused' if details.paused else 'reset'}"
                    await self._task.fail(MuxcoreError(cause), rpc_timeout=CALL_TIME)
                    raise MuxcoreError(cause) from None
                outcome = await _aside(self._abort)
            if outcome:
                await self._task.complete(pack(outcome), rpc_timeout=CALL_TIME)
                return True
            await self._beat()  # so that `status` shows where it stopped
            await self._task.fail(MuxcoreError("its driver has left"), rpc_timeout=CALL_TIME)
        except (RPCError, AsyncActivityCancelledError, MuxcoreError) as error:
            name = self._order.job.name
            self._say(f"{self._order.run} {name}: on hold until Temporal sends it again: {error}")
        return False

    async def _drive_and_beat(self, slots: asyncio.Semaphore) -> JobReport | None:
        await self._beat()  # first, as the order may have waited in a paused process
        driver = asyncio.create_task(self._drive_in_turn(slots))
        try:
            while (await asyncio.wait([driver], timeout=_TICK))[1]:
                if time.monotonic() - self._beat_at >= self._order.silence / 4:
                    await self._beat_or_go_on()
        finally:
            self.permit.set()
            await asyncio.wait([driver])
        return driver.result()

    async def _beat(self) -> None:
        if local := await _aside(self._local_run):
            self._seen = self._shortened(local)
        asked_at = clocks()
        self._beat_at = asked_at[0]
        await self._task.heartbeat(pack(JobReport(None, self._seen)), rpc_timeout=CALL_TIME)
        self.permit.renew(asked_at)

    async def _beat_or_go_on(self) -> None:
        try:
            await self._beat()
        except RPCError as error:
            if is_gone(error) or self.permit.is_set():
                raise

    async def _drive_in_turn(self, slots: asyncio.Semaphore) -> JobReport | None:
        while slots.locked():  # not in `acquire`, which a lapsed permit could not end
            if self.permit.is_set() or self.grace is not None:
                return None if await _aside(self._local_run) else JobReport(None)
            await asyncio.sleep(_TICK)
        async with slots:
            driver = _aside(self._drive)
            asked = False
            while (await asyncio.wait([driver], timeout=_TICK))[1]:
                if self.grace is not None and not asked:
                    asked = await _aside(self.drain)
            return driver.result()

    def drain(self) -> bool:
        """False if there is no driver yet."""
        with contextlib.suppress(BadInput):
            return self._client.call(Drain(self.key, self.grace))
        return False

    def _drive(self) -> JobReport | None:
        job, local = self._order.job, self._local_run()
        if local is None and self._seen:
            return JobReport("parked", self._seen, "its records were pruned on its host meanwhile")
        if self.grace is not None:
            return None if local else JobReport(None)
        retry = local is not None and local.generation == job.retry_at
        try:
            if local and retry and local.state == "interrupted":  # an abort never reached it
                self._client.call(Abort((local.id,)))
            definition = self._definition()
            request = RunManaged(
                self._order.plan._replace(path=self.key, jobs={job.name: definition}),
                backend=self._order.backend,
                fresh=local is None,
                retry=(job.name,) if retry else (),
                from_step=job.retry_from if retry else None,
            )
            local = self._client.call(request, progress=self._report, cancel=self.permit)
        except Exception as error:  # park the job, or Temporal would resend the order for ever
            log.debug("could not drive %s", self.key, exc_info=True)
            self._say(f"{self._order.run} {job.name}: {error}")
            if self.permit.is_set() or (isinstance(error, Refused) and local and not retry):
                return None  # such as a busy journal, which is no reason to park a job under way
            reason = str(error)[:_LONGEST_REASON]
            return JobReport("parked", self._seen, reason, started=self._local_run() is not None)
        match state := local.jobs[0].state:
            case "done" | "parked" | "aborted":
                started = bool(local.jobs[0].attempts)
                return JobReport(state, self._shortened(local), started=started)
        return None

    def _definition(self) -> JobDefinition:
        definition = records.from_json(JobDefinition, self._order.definition)
        if not records.is_understood(self._order.definition):
            raise Unsupported(
                "its host has another version of muxcore. Install the same everywhere."
            )
        names, first = [step.name for step in definition.steps], self._order.job.first_step
        steps = definition.steps[names.index(first) if first in names else 0 :]
        return definition._replace(needs=(), after=(), steps=steps)

    def _abort(self) -> JobReport:
        if (local := self._local_run()) is None:
            return JobReport("aborted", started=False)
        self._client.call(Abort((local.id,)))
        local = self._local_run() or local
        return JobReport("done" if local.state == "done" else "aborted", self._shortened(local))

    def _local_run(self) -> RunStatus | None:
        found = self._client.call(JobRun(self.key))
        return found if found and found.id != self._order.job.replaces else None

    def _report(self, text: str) -> None:
        self._say(f"{self._order.run} {text}")
        self._beat_at = -math.inf  # so that `status` is up to date

    def _shortened(self, local: RunStatus) -> str:
        """Without a dialog's text, and with no more than fits in the run's record."""
        job, most = local.jobs[0], self._order.most_attempts
        job = dataclasses.replace(
            job,
            reason=job.reason and job.reason[:_LONGEST_REASON],
            action=None,
            dialog=None,
            options=None,
            attempts=job.attempts[-most:],
            messages=job.messages[-3:],
        )
        return records.to_json(dataclasses.replace(local, jobs=(job,)))


class Jobs:
    """A worker's jobs. The key of a job is RUN:JOB, which also names the job's local run."""

    def __init__(
        self,
        client: Client,
        server: Server,
        host: Host,
        queue: str,
        slots: int,
        say: Progress,
    ) -> None:
        self._client, self._server, self._host, self._queue = client, server, host, queue
        self._slots, self._say = slots, say
        self._drivers = asyncio.Semaphore(slots)
        self._claimed: dict[str, float] = {}  # when each claim expires
        self._assigned: dict[asyncio.Task[None], Assignment] = {}
        self._left: dict[str, bool] = {}  # unfinished jobs, and whether each keeps its slot
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._grace: float | None = None

    def has_room(self) -> bool:
        return self._grace is None and len(self._busy()) < self._slots

    def expects_orders(self) -> bool:
        self._claimed = {key: end for key, end in self._claimed.items() if end > time.monotonic()}
        return bool(self._claimed)

    async def await_drivers(self, timeout: float | None = None) -> None:
        if self._assigned:
            await asyncio.wait(list(self._assigned), timeout=timeout)

    def has_work_left(self) -> bool:
        return any(self._left.values())

    def _busy(self) -> set[str]:
        claimed = self._claimed if self.expects_orders() else ()
        expected = (key for key, coming in self._left.items() if coming)
        return {*claimed, *expected, *(each.key for each in self._assigned.values())}

    async def drain(self, grace: float) -> None:
        self._grace = grace
        for assignment in list(self._assigned.values()):
            assignment.grace = grace
        for assignment in list(self._assigned.values()):
            await _aside(assignment.drain)

    @activity.defn
    async def claim(self, key: str) -> bytes:
        """Starts nothing, so it does no harm if the answer is lost."""
        if key not in self._busy() and not self.has_room():
            raise ApplicationError("no slot is free", category=ApplicationErrorCategory.BENIGN)
        self._claimed[key] = time.monotonic() + _CLAIM_TIME
        return await self.look(key)

    @activity.defn
    async def look(self, key: str) -> bytes:
        local = await _aside(partial(self._client.call, JobRun(key)))
        return pack(
            HostReply(self._host, local.id, local.generation) if local else HostReply(self._host)
        )

    @activity.defn
    async def drive(self, packed: bytes) -> bytes:
        """Completes asynchronously, as only then does the SDK confirm each heartbeat."""
        info, order = activity.info(), unpack(Order, packed)
        for details in info.heartbeat_details:
            seen = unpack(JobReport, details).seen
            order = order._replace(job=order.job._replace(seen=seen))
        task = self._server.client.get_async_activity_handle(task_token=info.task_token)
        assignment = Assignment(self._client, order, task, self._say)
        assignment.grace = self._grace
        for earlier in self._assigned.values():
            if earlier.key == assignment.key:
                earlier.permit.set()
        self._claimed.pop(assignment.key, None)
        work = asyncio.create_task(self._see_through(assignment))
        self._assigned[work] = assignment
        work.add_done_callback(self._assigned.pop)
        activity.raise_complete_async()

    async def _see_through(self, assignment: Assignment) -> None:
        async with self._turn(assignment.key):
            self._left[assignment.key] = True
            if await assignment.see_through(self._drivers):
                del self._left[assignment.key]

    def _turn(self, key: str) -> asyncio.Lock:
        return self._turns.setdefault(key, asyncio.Lock())

    async def find_left(self) -> None:
        """Take note of the unfinished jobs that this machine's last worker left."""
        for run in (await _aside(self._client.index)).runs:
            of_fleet = records.RUN_ID.fullmatch(run.plan.partition(":")[0]) and ":" in run.plan
            if of_fleet and run.state in ("interrupted", "parked"):
                self._left[run.plan] = run.state == "interrupted"

    async def sweep(self) -> None:
        """Keep asking Temporal what has become of the jobs that have no driver."""
        while True:
            for key in list(self._left):
                if not self._turn(key).locked():
                    async with self._turn(key):
                        with contextlib.suppress(MuxcoreError):  # tried again in the next round
                            await self._settle(key)
            await asyncio.sleep(_SWEEP_EVERY)

    async def _settle(self, key: str) -> None:
        run_id, _, name = key.partition(":")
        if key not in self._left:
            return
        reading = await self._server.read(records.workflow_id(run_id))
        run = reading and reading.run
        job = run.jobs[name] if run and run.id == run_id else None
        if run and self._is_withdrawn(run, run_id, name):
            if local := await _aside(partial(self._client.call, JobRun(key))):
                await _aside(partial(self._client.call, Abort((local.id,))))
                self._say(f"{run_id} {name}: stopped, as it was aborted or has moved")
            del self._left[key]
        elif not job or job.queue != self._queue or job.phase in ("parked", "done"):
            del self._left[key]  # it is another server's or another worker's, or it is over
        else:
            self._left[key] = job.phase == "running" and job.host == self._host
            if self._left[key]:
                await self._give_up_earlier_order(run_id, name)

    def _is_withdrawn(self, run: Run, run_id: str, name: str) -> bool:
        if run.id != run_id:
            return run_id in run.earlier
        job = run.jobs[name]
        moved = job.host is None or job.host.journal != self._host.journal
        return job.queue == self._queue and (moved or job.phase in ("stopping", "aborted"))

    async def _give_up_earlier_order(self, run_id: str, name: str) -> None:
        """Fail the activity, so that Temporal resends the order without waiting for a time-out."""
        task = self._server.client.get_async_activity_handle(
            workflow_id=records.workflow_id(run_id), run_id=None, activity_id=records.drive_id(name)
        )
        with contextlib.suppress(RPCError):
            await task.fail(MuxcoreError("its driver has gone"), rpc_timeout=CALL_TIME)
