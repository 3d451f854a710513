"""The Python API. Each function has the signature of its verb's request, and calls a transport."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Concatenate, Literal, ParamSpec, TypeVar

from muxcore.errors import Refused
from muxcore.handles import Job, Launch, Run, handle_for
from muxcore.line import StatusLine
from muxcore.model.documents import (
    Changed,
    Index,
    JobStatus,
    LaunchStatus,
    Pruned,
    Report,
    RunStatus,
)
from muxcore.model.events import Event
from muxcore.model.reports import RunReport
from muxcore.model.work import Cleaned
from muxcore.plugins import Plugins
from muxcore.plugins import backends as backend_plugins
from muxcore.plugins.agents import AgentReport
from muxcore.plugins.backends import BackendReport
from muxcore.protocol import Backend
from muxcore.signatures import described_as, method
from muxcore.system import paths
from muxcore.system.deadline import Clock
from muxcore.transports.local import LocalTransport, Transport
from muxcore.transports.ssh import SshTransport
from muxcore.verbs.add import Add
from muxcore.verbs.agents import ListAgents
from muxcore.verbs.attach import FindNext
from muxcore.verbs.backends import ListBackends
from muxcore.verbs.clean import Clean
from muxcore.verbs.events import ReadEvents, read_events
from muxcore.verbs.launch import StartLaunch
from muxcore.verbs.merge import Merge
from muxcore.verbs.prune import Prune
from muxcore.verbs.refs import Find
from muxcore.verbs.report import MakeReport
from muxcore.verbs.request import Progress, Request, Result, StrPath
from muxcore.verbs.restore import Restore
from muxcore.verbs.retry import Retry
from muxcore.verbs.run import RunPlan
from muxcore.verbs.sleep import Sleep
from muxcore.verbs.status import List, ReadLine
from muxcore.verbs.up import Up

P = ParamSpec("P")
R = TypeVar("R")


class Client:
    """Threads may share a client, and clients of different directories may share a process."""

    def __init__(
        self,
        state_dir: StrPath | None = None,
        *,
        host: str | None = None,
        clock: Clock | None = None,
    ) -> None:
        """With `host`, requests go there through ssh, and every path is one of that machine's."""
        self.state_dir: Path = paths.state_dir(state_dir)
        self.host = host
        self._transport: Transport = (
            LocalTransport(state_dir, clock) if host is None else SshTransport(host, state_dir)
        )

    def call(
        self,
        request: Request[Result],
        *,
        progress: Progress | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        return self._transport.call(request, progress=progress, cancel=cancel)

    # What each function makes of its request's result.

    def _launch(self, status: LaunchStatus) -> Launch:
        return Launch(self, status.id)

    def _run(self, status: RunStatus) -> Run:
        return Run(self, status.id, status.plan)

    def _job(self, status: RunStatus) -> Job:
        return Job(self._run(status), status.jobs[0].name)

    def _first_job(self, statuses: tuple[RunStatus, ...]) -> Job:
        return self._job(statuses[0])

    def _job_statuses(self, reports: tuple[Report, ...]) -> list[JobStatus]:
        found = (report.status for report in reports)
        return [job for run in found if isinstance(run, RunStatus) for job in run.jobs]

    def _index(self, found: Index) -> Index:
        return found

    def _line(self, found: StatusLine) -> StatusLine:
        return found

    def _report(self, found: RunReport) -> RunReport:
        return found

    def _ids(self, result: Pruned) -> list[str]:
        return list(result.pruned)

    def _cleaned(self, result: Cleaned) -> Cleaned:
        return result

    def _launches(self, result: Changed) -> list[Launch]:
        if result.error:  # the others have been seen to
            raise Refused(result.error)
        return list(map(self._launch, result.launches))

    def _backends(self, reports: tuple[BackendReport, ...]) -> list[BackendReport]:
        return list(reports)

    def _agents(self, reports: tuple[AgentReport, ...]) -> list[AgentReport]:
        return list(reports)

    launch = method(StartLaunch, _launch)
    restore = method(Restore, _launches)
    sleep = method(Sleep, _launches)
    run = method(RunPlan, _run)
    up = method(Up, _run)
    add = method(Add, _job)
    retry = method(Retry, _first_job)
    merge = method(Merge, _job_statuses)
    report = method(MakeReport, _report)
    index = method(List, _index)
    status_line = method(ReadLine, _line)
    next_waiting = method(FindNext, _launch)
    clean = method(Clean, _cleaned)
    prune = method(Prune, _ids)
    backends = method(ListBackends, _backends)
    list_agents = method(ListAgents, _agents)

    def get(self, ref: StrPath) -> Launch | Run | Job:
        """An id, else the newest launch of that name, else a plan's path. RUN:JOB names one job."""
        return handle_for(self, self.call(Find(os.fspath(ref))))

    def events(
        self,
        ref: StrPath | None = None,
        *,
        after: int | Literal["now"] = 0,
        only: Sequence[str] = (),
        follow: bool = False,
        cancel: threading.Event | None = None,
    ) -> Iterator[Event]:
        """The events after that number, in order. With `follow`, also those still to come."""
        if after == "now":  # at this call, and not at the iterator's first step
            after = self.call(ReadEvents(after="now")).last
        request = ReadEvents(None if ref is None else os.fspath(ref), after=after, only=only)
        return read_events(self, request, follow, cancel)

    def load_backend(self, name: str) -> Backend:
        """The named backend. Raises `BadInput`, saying why, if it cannot be used."""
        return backend_plugins.create(Plugins(), name)


_client_of = functools.lru_cache(maxsize=4)(Client)  # so that many handles share one connection


def _function(name: str, of_client: Callable[Concatenate[Client, P], R]) -> Callable[P, R]:
    """The same, on the state directory of the environment."""

    def function(*args: P.args, **options: P.kwargs) -> R:
        return of_client(_client_of(paths.state_dir()), *args, **options)

    function.__name__ = function.__qualname__ = name
    return described_as(of_client, function, without=("self",))


launch = _function("launch", Client.launch)
restore = _function("restore", Client.restore)
sleep = _function("sleep", Client.sleep)
run = _function("run", Client.run)
up = _function("up", Client.up)
add = _function("add", Client.add)
retry = _function("retry", Client.retry)
report = _function("report", Client.report)
merge = _function("merge", Client.merge)
get = _function("get", Client.get)
events = _function("events", Client.events)
index = _function("index", Client.index)
status_line = _function("status_line", Client.status_line)
next_waiting = _function("next_waiting", Client.next_waiting)
clean = _function("clean", Client.clean)
prune = _function("prune", Client.prune)
backends = _function("backends", Client.backends)
load_backend = _function("load_backend", Client.load_backend)
list_agents = _function("list_agents", Client.list_agents)
