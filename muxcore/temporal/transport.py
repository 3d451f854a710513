"""What each request means on a fleet, and a fleet's run as users see it."""

import asyncio
import contextlib
import dataclasses
import os
import shlex
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from muxcore.client import Client
from muxcore.errors import BadInput, NotFound, TimedOut, Unreachable, Unsupported
from muxcore.model import graph
from muxcore.model.documents import Index, JobStatus, Report, RunStatus
from muxcore.model.options import declared, seconds_or_none, spell
from muxcore.model.plans import JobDefinition, Plan
from muxcore.model.usage import Total, added_up
from muxcore.plans.loader import load_plan
from muxcore.system.deadline import Deadline
from muxcore.temporal import records, submission
from muxcore.temporal.records import (
    AbortSignal,
    Job,
    RetrySignal,
    Run,
    drive_id,
    from_json,
    pack,
    workflow_id,
)
from muxcore.temporal.server import CALL_TIME, Heartbeat, Reading, Server
from muxcore.transports.local import Transport
from muxcore.verbs.abort import Abort
from muxcore.verbs.refs import Find, Target
from muxcore.verbs.request import Progress, Request, Result
from muxcore.verbs.retry import Retry
from muxcore.verbs.run import RunPlan
from muxcore.verbs.status import RECENT_RUNS, List, Status
from muxcore.verbs.wait import Wait

_OUTAGE = 120.0  # how long a caller who waits gives the server to come back

# The options that a fleet honours. Any other option of a verb is refused, until it is listed here.
_OPTIONS = {
    RunPlan.verb: ("plan", "backend", "fresh", "detach", "grace"),
    List.verb: ("all",),
    Wait.verb: ("refs", "any", "timeout"),
    Abort.verb: ("refs",),
    Retry.verb: ("ref", "from_step"),
}


class Subject(NamedTuple):
    """The run, or the job of a run, that a REF names."""

    reading: Reading
    job: str | None = None

    @property
    def has_ended(self) -> bool:
        run = self.reading.run
        state = self.job and run.jobs[self.job].state
        return state in ("done", "parked", "aborted") or run.state() != "running"


class TemporalTransport(Transport):
    def __init__(self, address: str) -> None:
        if not address.strip() or not address.isprintable():
            raise BadInput(f"bad Temporal address {address!r}. Give it as HOST:PORT.")
        self._address = address
        self._server: Server | None = None

    def carry(
        self, request: Request[Result], deadline: Deadline, progress: Progress | None
    ) -> Result:
        _check_spans_fleet(request)

        async def unless_cancelled() -> Any:
            task = asyncio.create_task(self._serve(request, progress or (lambda _: None)))
            while (await asyncio.wait([task], timeout=0.1))[1]:
                if deadline.cancelled:
                    raise TimedOut(
                        "the request was cancelled. The run goes on, and you can wait again."
                    )
            return task.result()

        result: Result = asyncio.run(unless_cancelled())
        return result

    async def _serve(self, request: Request[Any], progress: Progress) -> Any:
        if isinstance(request, RunPlan):
            plan = load_plan(request.plan, portable=True)
            run = submission.new_run(plan, request.backend)  # a bad plan needs no server to say so
            return await (await self._exchange(progress)).run(request, plan, run)
        return await (await self._exchange(progress)).serve(request)

    async def _exchange(self, progress: Progress) -> "Exchange":
        self._server = self._server or await Server.connect(self._address)
        return Exchange(self._server, progress)


class Fleet(Client):
    """A client of a Temporal server's workers, such as `Fleet("temporal.example:7233")`.

    It and its handles can run, get, list, wait, abort and retry. A job's pane and log are on the
    `host` that its status names.
    """

    def __init__(self, address: str) -> None:
        super().__init__()
        self.address, self._transport = address, TemporalTransport(address)


class Exchange:
    """The work on one request."""

    def __init__(self, server: Server, progress: Progress) -> None:
        self._server, self._progress = server, progress

    async def serve(self, request: Request[Any]) -> Any:
        match request:
            case Find():
                reading, job = await self._resolve(request.ref)
                run = reading.run
                if request.narrow_to and not job:
                    job = graph.only_job(run.id, run.jobs.values()).name
                ref = f"{run.id}:{job}" if job else run.id
                return Target("job" if job else "run", ref, run.plan.path)
            case Status():
                return await self._report(request.ref, await self._resolve(request.ref))
            case List():
                return await self._list(request)
            case Wait():
                return await self._wait(request)
            case Abort():
                return await self._abort(request)
            case Retry():
                return await self._retry_all(request)
        raise NotImplementedError(request.verb)

    async def run(self, request: RunPlan, plan: Plan, run: Run) -> RunStatus:
        found = await self._server.read(workflow_id(plan.path))
        if found and request.fresh:
            await self._end(found)
            await self._start(submission.new_run(plan, request.backend, found.run), again=True)
        elif not found:
            await self._start(run, again=False)
        named = await self._resolve(plan.path)
        if named.reading.run.state() in ("running", "parked"):
            submission.check_unchanged(named.reading.run, plan)
        if not (request.detach or named.has_ended):
            self._progress(f"run {named.reading.run.id} is on the fleet, and outlives this command")
            named = await self._await_end(named, self._progress)
        return await self._status(named)

    async def _start(self, run: Run, *, again: bool, retry: RetrySignal | None = None) -> None:
        """Does nothing if another caller has started the plan's workflow meanwhile."""
        policy = WorkflowIDReusePolicy
        with self._server.errors(), contextlib.suppress(WorkflowAlreadyStartedError):
            await self._server.client.start_workflow(
                records.WORKFLOW,
                pack(run),
                id=workflow_id(run.id),
                task_queue=records.WORKFLOW_QUEUE,
                id_reuse_policy=policy.ALLOW_DUPLICATE if again else policy.REJECT_DUPLICATE,
                start_signal="retry" if retry else None,
                start_signal_args=[pack(retry)] if retry else [],
                static_summary=ascii(run.plan.path)[1:-1][-150:],
                rpc_timeout=CALL_TIME,
            )

    async def _end(self, found: Reading) -> None:
        """Make way for a fresh run. A host that is away stops its jobs when it returns."""
        with contextlib.suppress(Unreachable):
            await self._stop(Subject(found))
        await self._server.terminate(found)

    async def _list(self, request: List) -> Index:
        ids = await self._server.workflow_ids(None if request.all else RECENT_RUNS)
        readings = [reading for each in ids if (reading := await self._server.read(each))]
        readings.sort(key=lambda reading: reading.run.created_at)
        return Index((), tuple([await self._status(Subject(reading)) for reading in readings]))

    async def _wait(self, request: Wait) -> tuple[Report, ...]:
        timeout = seconds_or_none(request.timeout, "timeout")
        named = {ref: await self._resolve(ref) for ref in request.refs}
        ended = {ref: each for ref, each in named.items() if each.has_ended}
        left = {} if request.any and ended else {r: n for r, n in named.items() if r not in ended}
        if waits := {asyncio.create_task(self._await_end(n)): ref for ref, n in left.items()}:
            enough = asyncio.FIRST_COMPLETED if request.any else asyncio.FIRST_EXCEPTION
            done, _ = await asyncio.wait(waits, timeout=timeout, return_when=enough)
            ended |= {waits[task]: task.result() for task in done}
        if not ended or not (request.any or len(ended) == len(named)):
            names = ", ".join(ref for ref in named if ref not in ended)
            raise TimedOut(f"gave up waiting for {names}. Nothing was stopped; you can wait again.")
        refs = [next(iter(ended))] if request.any else request.refs
        return tuple([await self._report(ref, ended[ref]) for ref in refs])

    async def _await_end(self, named: Subject, say: Progress | None = None) -> Subject:
        run_id, down_since = named.reading.run.id, None
        while True:
            try:
                async for reading in self._server.follow(workflow_id(run_id)):
                    down_since = None
                    if reading.run.id != run_id:
                        break
                    if say and (job := reading.changed) and job.phase != "waiting":
                        say(f"{job.name}: {job.phase}{f' on {job.host.name}' if job.host else ''}")
                    if (named := Subject(reading, named.job)).has_ended:
                        return named
                raise _replaced(run_id)
            except Unreachable:
                if down_since is None:
                    down_since = time.monotonic()
                    self._progress(
                        f"Temporal at {self._server.address} does not answer; trying again"
                    )
                elif time.monotonic() - down_since > _OUTAGE:
                    raise
                await asyncio.sleep(0.5)

    async def _abort(self, request: Abort) -> tuple[Report, ...]:
        named = [await self._resolve(ref) for ref in request.refs]
        stopped = await asyncio.gather(*map(self._stop, named))
        return tuple([await self._report(*p) for p in zip(request.refs, stopped, strict=True)])

    async def _stop(self, named: Subject) -> Subject:
        run = named.reading.run
        await self._server.signal(signal := AbortSignal(run.id, named.job))
        named = Subject(await self._await_heard(signal), named.job)
        try:
            # The workflow gives up on a silent host after a third of `park_after`. If the run has
            # still not ended by this limit, no worker is running the workflow.
            async with asyncio.timeout(run.park_after / 2 + CALL_TIME.total_seconds()):
                return named if named.has_ended else await self._await_end(named)
        except TimeoutError:
            raise Unreachable(
                f"no worker answers for run {run.id}. The abort is on record and nothing new "
                "starts. Commands in flight are stopped when their workers return."
            ) from None

    async def _retry_all(self, request: Retry) -> tuple[RunStatus, ...]:
        jobs = []
        for ref in request.refs:  # so that a slip in one REF changes nothing
            reading, name = await self._resolve(ref)
            signal = _retry_signal(reading.run, name, request.from_step)
            jobs.append(f"{signal.run}:{signal.job}")
        return tuple([await self._retry(ref, request.from_step) for ref in dict.fromkeys(jobs)])

    async def _retry(self, ref: str, from_step: str | None) -> RunStatus:
        while True:
            reading, name = await self._resolve(ref)
            signal = _retry_signal(reading.run, name, from_step)
            if reading.closed:
                await self._start(reading.run, again=True, retry=signal)
            if reading.closed or await self._server.signal(signal):
                return await self._status(Subject(await self._await_heard(signal), signal.job))

    async def _await_heard(self, signal: records.Signal) -> Reading:
        """A signal stays out of the history for as long as a worker is busy with the workflow."""
        async for reading in self._server.follow(workflow_id(signal.run)):
            if reading.run.id != signal.run:
                break
            if reading.closed or reading.run.has_heard(signal):
                return reading
        raise _replaced(signal.run)

    async def _resolve(self, ref: str) -> Subject:
        """A run's id or its plan's path, perhaps with :JOB."""
        before, _, job = ref.rpartition(":")
        for run_ref, name in ((before, job), (ref, None)):
            is_id = records.RUN_ID.fullmatch(run_ref)
            if not run_ref or "\0" in run_ref:
                continue
            if reading := await self._server.read(
                workflow_id(run_ref if is_id else os.path.realpath(run_ref))
            ):
                run = reading.run
                if is_id and run.id != run_ref:
                    raise _replaced(run_ref)
                if name is not None and name not in run.jobs:
                    raise graph.no_such_job(run.id, name, run.jobs.values())
                return Subject(reading, name)
        raise NotFound(
            f"no run or job on the fleet is called {ref!r}. "
            f"`muxcore status --all --temporal {self._server.address}` lists them."
        )

    async def _status(self, named: Subject) -> RunStatus:
        run = named.reading.run
        heartbeats = await self._server.heartbeats(run) if run.state() == "running" else {}
        return _run_status(named.reading, self._server.address, heartbeats, named.job)

    async def _report(self, ref: str, named: Subject) -> Report:
        return Report("job" if named.job else "run", ref, await self._status(named))


def _check_spans_fleet(request: Request[Any]) -> None:
    verb = request.verb.partition(".")[0]
    if isinstance(request, Find) and request.narrow_to == "launch":
        _refuse("a request for a job's launch")
    if not (request.spans_fleet or isinstance(request, Find | Status)):  # these only resolve a REF
        _refuse(f"`{verb}`")
    for each in declared(request):
        if each.name not in _OPTIONS[request.verb] and getattr(request, each.name) != each.default:
            _refuse(f"`{verb}` with `{each.name}`")


def _refuse(what: str) -> NoReturn:
    raise Unsupported(
        f"{what} cannot span a fleet: it concerns a job's panes, which are on its host. "
        "`muxcore status --temporal ADDRESS RUN` names the host. "
        "Use --host with that name, in place of --temporal."
    )


def _retry_signal(run: Run, name: str | None, from_step: str | None) -> RetrySignal:
    job = run.jobs[name] if name else graph.only_job(run.id, run.jobs.values())
    graph.check_may_retry(run.id, job, "Wait for it, or abort it first.")
    edited = None
    if os.path.isfile(run.plan.path):
        plan = load_plan(run.plan.path, portable=True)
        edited = submission.edited_definition(run, job, plan)
    definition = from_json(JobDefinition, edited or run.definitions[job.name])
    steps = [step.name for step in definition.steps]
    if from_step is not None and from_step not in steps:
        raise BadInput(
            f"job {run.id}:{job.name} has no step {from_step!r}. "
            f"Name one of: {', '.join(steps[:10])}"
        )
    left_out = steps[: steps.index(job.first_step)] if job.first_step in steps else []
    return RetrySignal(run.id, job.name, job.retries, from_step, from_step in left_out, edited)


def _replaced(run_id: str) -> BadInput:
    return NotFound(f"run {run_id} was replaced by a fresh run of its plan. Name the plan instead.")


def _run_status(
    reading: Reading, address: str, heartbeats: Mapping[str, Heartbeat], only_job: str | None = None
) -> RunStatus:
    run, jobs, backends = reading.run, [], set()
    for job in [run.jobs[only_job]] if only_job else run.jobs.values():
        beat = heartbeats.get(job.name, Heartbeat())
        local = from_json(RunStatus, seen) if (seen := beat.seen or job.seen) else None
        backends |= {local.backend} if local else set()
        jobs.append(_job_status(run, job, local.jobs[0] if local else None, beat, address))
    state, spent = run.state(), added_up(Total(job.usage, job.cost_is_estimate) for job in jobs)
    return RunStatus(
        id=run.id,
        plan=run.plan.path,
        state=state,
        backend=", ".join(sorted(backends)) or run.backend or run.plan.backend or "any backend",
        generation=1,
        owner=None,
        created_at=run.created_at,
        ended_at=None if state == "running" else reading.changed_at,
        jobs=tuple(jobs),
        usage=spent.usage,
        cost_is_estimate=spent.is_estimate,
    )


def _job_status(
    run: Run, job: Job, local: JobStatus | None, beat: Heartbeat, address: str
) -> JobStatus:
    steps = from_json(JobDefinition, run.definitions[job.name]).steps
    first = job.first_step or steps[0].name
    shown = local or JobStatus(job.name, "not_started", first, None, None, (), ())
    host = job.host and job.host.name
    temporal, ref = f"--temporal {shlex.quote(address)}", shlex.quote(f"{run.id}:{job.name}")
    retry = f"muxcore retry {ref} {temporal}"
    state, reason, action = job.state, job.reason or shown.reason, None
    if job.phase == "waiting":
        reason, action = _why_waiting(run, job, temporal)
    elif job.phase == "away":
        reason = f"its host {host} has not answered for {spell(run.park_after)}"
        action = f"Start its worker, and it goes on. To start it over on another host: {retry}"
    elif job.phase == "parked":
        look = f"Look at `muxcore --host {shlex.quote(host)} logs {ref}`, fix" if host else "Fix"
        advice = next((step.on_park for step in steps if local and step.name == local.step), None)
        action = advice or f"{look} the cause, then: {retry}"
    elif job.phase == "aborted":
        action = f"To run it again: {retry}"
    elif beat.is_paused:
        state, reason = "interrupted", "its activity is paused in Temporal"
        action = (
            f"To go on: temporal activity unpause --address {shlex.quote(address)} "
            f"--workflow-id {workflow_id(run.id)} --activity-id {drive_id(job.name)}"
        )
    elif not beat.has_worker:
        state, reason = "interrupted", f"the worker on {host} drained or died"
        action = f"Start it again: muxcore worker {temporal} --queue={shlex.quote(job.queue)}"
    elif shown.state != "running":
        reason = None  # the stored reason belongs to an earlier try
    return dataclasses.replace(shown, state=state, reason=reason, action=action, host=host)


def _why_waiting(run: Run, job: Job, temporal: str) -> tuple[str, str]:
    if run.aborted:
        return "the run was aborted", "Run the plan again with --fresh"
    if for_needs := graph.waiting_for_needs(job, run.jobs):
        return for_needs
    if job.host:
        return "waiting for its turn", "None: it goes on when a running job ends"
    return (
        f"waiting for its turn, and for a free worker of the queue {job.queue}",
        f"To add a worker: muxcore worker {temporal} --queue={shlex.quote(job.queue)}",
    )
