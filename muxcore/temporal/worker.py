"""The worker's process: who it is, what it polls, and how it drains."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, BinaryIO, NamedTuple

from temporalio import worker
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from muxcore.client import Client
from muxcore.errors import BadInput, MuxcoreError, Unreachable
from muxcore.system import code
from muxcore.temporal import records, submission
from muxcore.temporal.host import Jobs
from muxcore.temporal.records import Host
from muxcore.temporal.server import Server, forget_secrets
from muxcore.temporal.workflow import RunWorkflow
from muxcore.verbs.request import Progress

MOST_SLOTS = 200
_START_PATIENCE = 10.0  # for a server that is starting at the same time
_PARTING = 1.0  # for the workflow to hear of the last jobs, as this may be the only worker


class WhileFree(worker.CustomSlotSupplier):
    """Allows one poll at a time. A claim takes its slot before the next poll is allowed."""

    def __init__(self, has_room: Callable[[], bool]) -> None:
        self._has_room = has_room
        self._polling = threading.Lock()  # Temporal releases it from a thread of its own

    def tuner(self) -> worker.WorkerTuner:
        unused = worker.FixedSizeSlotSupplier(2)
        return worker.WorkerTuner.create_composite(
            workflow_supplier=unused,
            activity_supplier=self,
            local_activity_supplier=unused,
            nexus_supplier=unused,
        )

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit:
        while not (self._has_room() and self._polling.acquire(blocking=False)):
            await asyncio.sleep(0.05)
        return worker.SlotPermit()

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> None:
        return None

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        self._polling.release()


class Settings(NamedTuple):
    address: str
    name: str
    queue: str
    slots: int
    grace: float

    def check(self) -> None:
        submission.check_queue(self.queue, "--queue")
        if not 1 <= self.slots <= MOST_SLOTS:
            raise BadInput(f"--slots must be a whole number from 1 to {MOST_SLOTS}.")
        name = self.name
        if not (0 < len(name) <= 255 and name.isprintable()) or " " in name or name[0] == "-":
            raise BadInput(f"bad host name {name[:255]!r}. Give the one that `ssh` knows it by.")


def serve(client: Client, settings: Settings, say: Progress) -> bool:
    """Work until drained by a signal. False if that has left jobs unfinished."""
    settings.check()
    code.hold()
    client.index()  # a state directory that cannot be used is an error now, and not for each job
    with _lock(client, settings, say):
        return asyncio.run(_serve(client, settings, say))


async def _serve(client: Client, settings: Settings, say: Progress) -> bool:
    loop = asyncio.get_running_loop()
    server = await _connect(settings.address)
    host = Host(settings.name, _journal_id(client))
    jobs = Jobs(client, server, host, settings.queue, settings.slots, say)
    await jobs.find_left()

    def worker(task_queue: str, **options: Any) -> Worker:
        one, two = PollerBehaviorSimpleMaximum(1), PollerBehaviorSimpleMaximum(2)
        return Worker(
            server.client,
            task_queue=task_queue,
            identity=f"{os.getpid()}@{host.name}",
            build_id="muxcore",  # or the SDK reads every module's source to make one
            activity_task_poller_behavior=one,
            workflow_task_poller_behavior=two,
            workflow_runner=UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=5),
            **options,
        )

    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.put_nowait, None)
    loop.add_signal_handler(signal.SIGHUP, lambda: None)  # a closed terminal changes nothing
    room = WhileFree(jobs.has_room).tuner()
    workers = (
        worker(settings.queue, activities=[jobs.claim, jobs.look], tuner=room),
        worker(host.task_queue(settings.queue), activities=[jobs.drive, jobs.look]),
        worker(records.WORKFLOW_QUEUE, workflows=[RunWorkflow], max_cached_workflows=100),
    )
    running = [asyncio.create_task(each.run()) for each in workers]
    sweeping = asyncio.create_task(jobs.sweep())
    say(f"worker {host.name} serves the queue {settings.queue} with {settings.slots} slot(s)")
    signalled = asyncio.create_task(signals.get())
    await asyncio.wait([signalled, sweeping, *running], return_when=asyncio.FIRST_COMPLETED)
    if not signalled.done():
        await jobs.drain(0)
        await jobs.await_drivers(5 * _PARTING)
        error = next(task.exception() for task in (*running, sweeping) if task.done())
        raise MuxcoreError(
            f"the worker has stopped: {error}. Steps in flight keep running. Start it again."
        )
    sweeping.cancel()
    say("draining: nothing new starts, and steps in flight may finish")
    draining = asyncio.create_task(_drain(jobs, settings.grace, *workers))
    again = asyncio.create_task(signals.get())
    await asyncio.wait([draining, again], timeout=settings.grace, return_when="FIRST_COMPLETED")
    await jobs.drain(0)
    await asyncio.wait([draining], timeout=5 * _PARTING)
    return not jobs.has_work_left()


async def _drain(jobs: Jobs, grace: float, claims: Worker, orders: Worker, runs: Worker) -> None:
    await jobs.drain(grace)
    await claims.shutdown()
    while jobs.expects_orders():  # so that those jobs are given back
        await asyncio.sleep(0.1)
    await orders.shutdown()
    await jobs.await_drivers()
    await asyncio.sleep(_PARTING)
    await runs.shutdown()


async def _connect(address: str) -> Server:
    give_up_at = time.monotonic() + _START_PATIENCE
    while True:
        try:
            server = await Server.connect(address)
            await server.read(records.workflow_id(""))  # so that a bad namespace or key shows now
        except Unreachable:
            if time.monotonic() > give_up_at:
                raise
            await asyncio.sleep(0.5)
        else:
            forget_secrets()
            return server


def _journal_id(client: Client) -> str:
    """The id is stored as the target of a symbolic link, because making a link is atomic."""
    path = client.state_dir / "workers" / "id"
    with contextlib.suppress(FileExistsError):
        path.symlink_to(secrets.token_hex(16))
        os.fsync(directory := os.open(path.parent, os.O_RDONLY))
        os.close(directory)
    return os.readlink(path)


def _lock(client: Client, settings: Settings, say: Progress) -> BinaryIO:
    """A second worker for the same jobs takes over once the first has left."""
    (folder := client.state_dir / "workers").mkdir(mode=0o700, exist_ok=True)
    name = hashlib.sha256(f"{settings.address} {settings.queue}".encode()).hexdigest()[:32]
    file = (folder / f"{name}.lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say(f"waiting for the worker that serves this queue from {client.state_dir} to leave")
        fcntl.flock(file, fcntl.LOCK_EX)
    return file
