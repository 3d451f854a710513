"""This machine's jobs: the activities that bring them, and those that no driver has any more."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import Callable

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from muxcore.client import Client
from muxcore.client.acting import Abort
from muxcore.client.hosting import JobRun
from muxcore.errors import MuxcoreError
from muxcore.temporal import records
from muxcore.temporal.driving import Assignment
from muxcore.temporal.records import Answer, Host, Order, Run, pack, unpack
from muxcore.temporal.server import CALL_TIME, Server

_CLAIM_TIME = 15.0  # a slot is kept this long for a claimed job's order
_SWEEP_EVERY = 3.0


class Jobs:
    """Each is known by its key, RUN:JOB, which is also the name of its local run."""

    def __init__(
        self,
        client: Client,
        server: Server,
        host: Host,
        queue: str,
        slots: int,
        say: Callable[[str], None],
    ) -> None:
        self._client, self._server, self._host, self._queue = client, server, host, queue
        self._slots, self._say = slots, say
        self._drivers = asyncio.Semaphore(slots)
        self._claimed: dict[str, float] = {}  # until when
        self._assigned: dict[asyncio.Task[None], Assignment] = {}
        self._left: dict[str, bool] = {}  # unfinished here; True if it is to keep its slot
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._grace: float | None = None

    def has_room(self) -> bool:
        return self._grace is None and len(self._busy()) < self._slots

    def expects_orders(self) -> bool:
        self._claimed = {key: end for key, end in self._claimed.items() if end > time.monotonic()}
        return bool(self._claimed)

    def is_driving(self) -> bool:
        return bool(self._assigned)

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
            await asyncio.to_thread(assignment.drain)

    @activity.defn
    async def claim(self, key: str) -> bytes:
        """Starts nothing, so it does no harm if the answer is lost."""
        if key not in self._busy() and not self.has_room():
            raise ApplicationError("no slot is free", category=ApplicationErrorCategory.BENIGN)
        self._claimed[key] = time.monotonic() + _CLAIM_TIME
        return await self.look(key)

    @activity.defn
    async def look(self, key: str) -> bytes:
        local = await asyncio.to_thread(self._client.call, JobRun(key))
        return pack(Answer(self._host, local.id, local.generation) if local else Answer(self._host))

    @activity.defn
    async def drive(self, packed: bytes) -> bytes:
        """Goes on by itself, as the SDK would not say whether a heartbeat has arrived."""
        info, order = activity.info(), unpack(Order, packed)
        for details in info.heartbeat_details:
            seen = unpack(records.Outcome, details).seen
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
        """The jobs that an earlier worker had."""
        for run in (await asyncio.to_thread(self._client.index)).runs:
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
            if local := await asyncio.to_thread(self._client.call, JobRun(key)):
                await asyncio.to_thread(self._client.call, Abort((local.id,)))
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
        """So that Temporal delivers it again now, and not only once it has timed out."""
        task = self._server.client.get_async_activity_handle(
            workflow_id=records.workflow_id(run_id), run_id=None, activity_id=records.drive_id(name)
        )
        with contextlib.suppress(RPCError):
            await task.fail(MuxcoreError("its driver has gone"), rpc_timeout=CALL_TIME)
