"""The connection to Temporal, and reading a run from its history."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import NamedTuple, Self

from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecution
from temporalio.converter import PayloadConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from muxcore.errors import BadInput, MuxcoreError, Refused, Unreachable
from muxcore.temporal import records
from muxcore.temporal.records import AbortSignal, Job, JobReport, RetrySignal, Run, unpack

CALL_TIME = timedelta(seconds=10)

log = logging.getLogger(__name__)

_DOWN = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)
_CUT_SHORT = {
    "workflow_execution_terminated_event_attributes": "its workflow was terminated in Temporal",
    "workflow_execution_canceled_event_attributes": "its workflow was cancelled in Temporal",
    "workflow_execution_failed_event_attributes": "its workflow failed in Temporal",
    "workflow_execution_timed_out_event_attributes": "its workflow timed out in Temporal",
}


class Heartbeat(NamedTuple):
    """What Temporal knows of the activity that drives a job."""

    seen: str | None = None  # what its host last said
    has_worker: bool = True
    is_paused: bool = False


@dataclasses.dataclass
class Reading:
    """A run as its history shows it so far."""

    run: Run
    execution: str  # Temporal's id for the workflow's first execution
    changed_at: float
    changed: Job | None = None  # by the last event
    closed: bool = False


class Server:
    def __init__(self, address: str, client: Client) -> None:
        self.address, self.client = address, client

    @classmethod
    async def connect(cls, address: str) -> Self:
        """TLS, an API key and the namespace come from Temporal's own variables and profiles."""
        # The SDK warns of each try at a lost connection, which only --verbose should show.
        runtime = None if log.isEnabledFor(logging.DEBUG) else _quiet_runtime()
        try:
            settings = ClientConfig.load_client_connect_config()
        except (RuntimeError, ValueError, OSError) as error:
            raise BadInput(f"bad Temporal settings: {error}. Correct them.") from None
        settings["target_host"] = address
        try:
            async with asyncio.timeout(CALL_TIME.total_seconds()):
                return cls(address, await Client.connect(**settings, runtime=runtime))
        except ValueError as error:
            raise BadInput(
                f"cannot use Temporal at {address!r}: {error}. Give it as HOST:PORT."
            ) from None
        except (RuntimeError, TimeoutError) as error:
            raise _unreachable(address, error) from None

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            if error.status in _DOWN:
                raise _unreachable(self.address, error) from None
            raise Refused(
                f"Temporal at {self.address} refused: {error.message.rstrip('.')}. "
                "Check TEMPORAL_NAMESPACE, your credentials and the server's limits."
            ) from None

    async def read(self, workflow_id: str) -> Reading | None:
        reading = None
        async for reading in self.follow(workflow_id, wait=False):  # noqa: B007
            pass
        return reading

    async def follow(self, workflow_id: str, *, wait: bool = True) -> AsyncIterator[Reading]:
        """The run as it stands, and with `wait`, again after each change until it has closed."""
        with self.errors(), _unless_gone():
            handle = self.client.get_workflow_handle(workflow_id)
            described = await handle.describe(rpc_timeout=CALL_TIME)
            execution, past, reading = described.run_id, described.history_length, None
            while execution:
                handle = self.client.get_workflow_handle(workflow_id, run_id=execution)
                events = handle.fetch_history_events(
                    wait_new_event=wait, rpc_timeout=None if wait else CALL_TIME
                )
                execution = ""
                async for event in events:
                    reading, is_news = _applied(reading, event)
                    carried_on = event.workflow_execution_continued_as_new_event_attributes
                    execution = carried_on.new_execution_run_id
                    if event.event_id == past or (event.event_id > past and is_news):
                        yield reading
                past = 0

    async def heartbeats(self, run: Run) -> dict[str, Heartbeat]:
        with self.errors():
            handle = self.client.get_workflow_handle(records.workflow_id(run.id))
            described = await handle.describe(rpc_timeout=CALL_TIME)
        pending = {each.activity_id: each for each in described.raw_description.pending_activities}
        found = {}
        for name in run.jobs:
            if activity := pending.get(records.drive_id(name)):
                details = activity.heartbeat_details.payloads
                seen = unpack(JobReport, _bytes(details[0])).seen if details else None
                waits = activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
                found[name] = Heartbeat(seen, activity.attempt == 1 or not waits, activity.paused)
        return found

    async def signal(self, signal: records.Signal) -> bool:
        """False if the workflow has closed."""
        name = "abort" if isinstance(signal, AbortSignal) else "retry"
        handle = self.client.get_workflow_handle(records.workflow_id(signal.run))
        with self.errors(), _unless_gone():
            await handle.signal(name, records.pack(signal), rpc_timeout=CALL_TIME)
            return True
        return False

    async def terminate(self, reading: Reading) -> None:
        """Close that run's workflow, if it is open, but never a later run's."""
        handle = self.client.get_workflow_handle(
            records.workflow_id(reading.run.id), first_execution_run_id=reading.execution
        )
        with self.errors(), _unless_gone():
            await handle.terminate(reason="a fresh run replaces it", rpc_timeout=CALL_TIME)

    async def workflow_ids(self, most_ended: int | None) -> list[str]:
        """The ids of all unfinished runs, and of the newest runs that have ended."""
        ours = f"WorkflowType = '{records.WORKFLOW}' AND ExecutionStatus"
        closed = f"{ours} != 'Running' AND ExecutionStatus != 'ContinuedAsNew'"
        unfinished: list[WorkflowExecution] = []
        with self.errors():
            listed = self.client.list_workflows(closed, limit=most_ended, rpc_timeout=CALL_TIME)
            ended = [each async for each in listed]
            listed = self.client.list_workflows(f"{ours} = 'Running'", rpc_timeout=CALL_TIME)
            async for each in listed:
                (ended if await each.memo_value(records.ENDED, False) else unfinished).append(each)
        ended.sort(key=lambda each: each.start_time, reverse=True)
        newest = list(dict.fromkeys(each.id for each in ended))[:most_ended]
        return list(dict.fromkeys([*(each.id for each in unfinished), *newest]))


def is_gone(error: RPCError) -> bool:
    """The workflow or activity is unknown or over. An unknown namespace has the same status."""
    of_namespace = any("NamespaceNotFound" in each.type_url for each in error.grpc_status.details)
    return error.status == RPCStatusCode.NOT_FOUND and not of_namespace


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if not is_gone(error):
            raise


def forget_secrets() -> None:
    """So that the commands that a worker starts do not inherit its credentials."""
    secret = ("TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA", "TEMPORAL_GRPC_META_")
    for name in [name for name in os.environ if name.startswith(secret)]:
        del os.environ[name]


@functools.cache
def _quiet_runtime() -> Runtime:
    return Runtime(telemetry=TelemetryConfig(logging=None))


def _applied(reading: Reading | None, event: HistoryEvent) -> tuple[Reading, bool]:
    """The reading after the event, and whether the event concerned the run."""
    kind, when = event.WhichOneof("attributes"), event.event_time.ToMicroseconds() / 1e6
    if reading is None or kind == "workflow_execution_started_event_attributes":
        start = event.workflow_execution_started_event_attributes
        run = unpack(Run, _bytes(start.input.payloads[0]))
        return Reading(run, start.first_execution_run_id, when), True
    run, reading.changed = reading.run, None
    memo = event.workflow_properties_modified_event_attributes.upserted_memo
    has_changed = True
    if "job" in memo.fields:
        reading.changed = job = unpack(Job, _bytes(memo.fields["job"]))
        run.jobs[job.name] = job
    elif signal := _signal_in(event):
        has_changed = not run.has_heard(signal)
        run.hear(signal)
    elif kind in _CUT_SHORT:
        has_changed, reading.closed = run.state() in ("running", "parked"), True
        run.cut_short(_CUT_SHORT[kind])
    else:
        reading.closed = kind == "workflow_execution_completed_event_attributes"
        return reading, reading.closed
    if has_changed:
        reading.changed_at = when
    return reading, True


def _signal_in(event: HistoryEvent) -> records.Signal | None:
    signal = event.workflow_execution_signaled_event_attributes
    if signal.signal_name == "abort":
        return unpack(AbortSignal, _bytes(signal.input.payloads[0]))
    if signal.signal_name == "retry":
        return unpack(RetrySignal, _bytes(signal.input.payloads[0]))
    return None


def _bytes(payload: Payload) -> bytes:
    data: bytes = PayloadConverter.default.from_payload(payload)
    return data


def _unreachable(address: str, error: Exception) -> MuxcoreError:
    # The SDK's text nests one error in another, and the innermost says it best.
    cause = str(error).rpartition('message: "')[2].partition('"')[0] or "it did not answer"
    return Unreachable(
        f"cannot reach Temporal at {address}: {cause[:300]}. Its runs are unaffected. "
        "Check the address, the server and the TLS settings, then try again."
    )
