"""Whether a service is ready, and whether it is the service that answers at its port.

A container runtime publishes a port from outside the service's family. So a listener outside the
family counts too, but only if the port has been free since the service was dispatched.
"""

import contextlib
import ipaddress
import math
import socket
from typing import NamedTuple

from muxcore.context import Context
from muxcore.errors import BackendError, BadInput
from muxcore.journal import Journal, launches, runs, writer
from muxcore.launches.evidence import ask_to_stop, reconcile
from muxcore.launches.family import Family
from muxcore.launches.folder import READY_LIMIT, LaunchFolder
from muxcore.launches.search import OutputSearch
from muxcore.model import graph
from muxcore.model.plans import Argv, Ready
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.runs import edits
from muxcore.runs.lease import Lease
from muxcore.runs.steps import CurrentStep
from muxcore.system import commands
from muxcore.system.paths import storage_errors
from muxcore.system.processes import (
    LAUNCH_VARIABLE,
    acting_for,
    kernel,
    server_environment,
)

_LOOPBACK = ("127.0.0.1", "::1")  # a client of `localhost` may reach either
LONGEST_CHECK = 30.0  # seconds for one run of a `ready` command


class PortState(NamedTuple):
    is_served: bool = False
    obstacle: str | None = None


class Port:
    def __init__(self, folder: LaunchFolder, number: int) -> None:
        self._folder, self._number = folder, number

    def note_before_start(self) -> None:
        with storage_errors():
            (self._folder / f"port-{self._number}").touch()
            if self._answers():
                (self._folder / "port-taken").touch()

    def look(self, launch: LaunchRecord) -> PortState:
        taken = self._folder / "port-taken"
        if not self._answers():
            with storage_errors():
                taken.unlink(missing_ok=True)
            return PortState()
        holders = _listeners(self._number)
        family = Family(self._folder, launch.process)
        family.find()
        others = holders - {member.pid for member in family.members}
        if holders and not others:
            return PortState(is_served=True)
        if others != holders or taken.exists() or any(map(self._is_rival, others)):
            return PortState(obstacle=self._held_by(others))
        # With nobody in sight, either the kernel forwards the port or its holder has just left.
        return PortState(is_served=bool(holders) or self._answers())

    def _answers(self) -> bool:
        for address in _LOOPBACK:
            with contextlib.suppress(OSError), socket.create_connection((address, self._number), 1):
                return True
        return False

    def _is_rival(self, pid: int | None) -> bool:
        """Does it belong to another service that was given the same port?"""
        launch_id = pid and kernel.variable(pid, LAUNCH_VARIABLE)
        if not launch_id or launch_id == self._folder.id:
            return False
        return (LaunchFolder(self._folder.root, launch_id) / f"port-{self._number}").exists()

    def _held_by(self, pids: set[int | None]) -> str:
        found = filter(None, map(kernel.describe, sorted(filter(None, pids))))
        names = "".join(f", {process.pid} ({process.name})" for process in found)
        return f"port {self._number} is held by another process{names}"


def _listeners(port: int) -> set[int | None]:
    """The pids that take this port's connections on loopback. None stands for a hidden pid."""
    import psutil  # slow to import, and needed only for a service with a port

    try:
        sockets = [(each.pid, each.status, each.laddr) for each in psutil.net_connections("tcp")]
    except psutil.AccessDenied:  # macOS lists them only process by process
        sockets = [
            (process.pid, each.status, each.laddr)
            for process in psutil.process_iter(["net_connections"])
            for each in process.info["net_connections"] or ()
        ]
    return {
        pid
        for pid, status, local in sockets
        if status == psutil.CONN_LISTEN and local and local.port == port and _is_local(local.ip)
    }


def _is_local(text: str) -> bool:
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_unspecified or str(address) in _LOOPBACK


def needs_are_met(journal: Journal, job: JobRecord) -> bool:
    """A service may have ended a moment ago, before its own worker has recorded that."""
    for name in job.needed:
        need = runs.find_job(journal, job.run, name)
        if need is None or not need.meets_needs:
            return False
        attempt = runs.in_flight(journal, need)
        if attempt and not reconcile(journal, attempt.launch).is_live:
            return False
    jobs = {each.name: each for each in runs.jobs(journal, job.run)} if job.after else {}
    return all(graph.has_ended(name, jobs) for name in job.awaited)


class ReadinessProbe:
    """Checks one launch of a service. A `ready` command is cut short if the run is drained."""

    def __init__(self, context: Context, ready: Ready) -> None:
        self._ready, self._until = ready, context.deadline
        self._unseen = OutputSearch(context, ready.output) if ready.output else None

    def is_ready(self, context: Context, current: CurrentStep, launch: LaunchRecord) -> bool:
        """An obstacle is saved as the job's reason. A service that is ready loses its timeout."""
        port, _, command = self._ready
        folder = LaunchFolder(context.journal.root, launch.id)
        if self._unseen and self._unseen.finds_it(launch):
            self._unseen = None
        is_served, obstacle = Port(folder, port).look(launch) if port else (True, None)
        reason = obstacle and f"not ready: {obstacle}"
        if reason != current.job.reason:
            writer.replace(context.journal, current.job, current.job._replace(reason=reason))
        if self._unseen or not is_served:
            return False
        if command and not self._succeeds(context, current, launch, command):
            return False
        folder.set_limit(READY_LIMIT, None)
        return True

    def is_searching(self, launch: LaunchRecord) -> bool:
        return bool(self._unseen and self._unseen.is_behind(launch))

    def _succeeds(
        self, context: Context, current: CurrentStep, launch: LaunchRecord, argv: Argv
    ) -> bool:
        def is_wanted() -> bool:
            stored = launches.find(context.journal, launch.id)
            goes_on = stored and stored.is_live and not (stored.stop_reason or folder.has_ending())
            is_draining = self._until.at < math.inf
            return bool(goes_on) and not is_draining

        folder = LaunchFolder(context.journal.root, launch.id)
        # As one of the service's family, whatever it leaves behind ends with the service.
        env = {**server_environment(), **current.env, LAUNCH_VARIABLE: launch.id}
        limit = context.deadline.within(LONGEST_CHECK)
        try:
            return commands.succeeds(argv, current.cwd, env, limit, is_wanted)
        except OSError as error:
            raise BadInput(f"its `ready` command cannot be run: {error}") from None


def enforce_timeout(context: Context, launch_id: str) -> None:
    """Stop a service that is past its timeout and has no driver, unless it is ready by now."""
    journal = context.journal
    if not (launch := reconcile(journal, launch_id, context.deadline.clock)).is_live:
        return
    for run in runs.unfinished_and_recent(journal, 0):
        if not Lease(journal.root, run.plan).is_taken():
            for job in runs.jobs(journal, run.id):
                if (attempt := runs.in_flight(journal, job)) and attempt.launch == launch.id:
                    is_late = not _is_ready_by_now(context.within(None), run, job, launch)
                    if is_late and not context.deadline.over:
                        ask_to_stop(journal, launch.id, "timeout")


def _is_ready_by_now(
    context: Context, run: RunRecord, job: JobRecord, launch: LaunchRecord
) -> bool:
    definition = runs.definition(context.journal, job)
    if not definition or not (ready := definition.steps[-1].ready):
        return True
    current = CurrentStep(run.id, job, definition, launch.cwd, launch.cwd)
    probe, caller = (
        ReadinessProbe(context, ready),
        edits.recall(context.journal.root, run.id, job.name),
    )
    with acting_for(caller), contextlib.suppress(BadInput, BackendError):
        while not probe.is_ready(context, current, launch):
            if context.deadline.over or not probe.is_searching(launch):
                return False
        return True
    return False
