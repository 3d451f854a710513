"""Whether a service is ready."""

import contextlib
import math

from muxcore.context import Context
from muxcore.errors import BackendError, BadInput
from muxcore.journal import Journal, launches, runs, writer
from muxcore.launches.folder import READY_LIMIT, LaunchFolder
from muxcore.launches.observing import ask_to_stop, settle
from muxcore.model.launches import LaunchRecord
from muxcore.model.plans import Argv, Ready
from muxcore.model.runs import JobRecord, RunRecord
from muxcore.runs import callers
from muxcore.runs.current import Current
from muxcore.runs.lease import Lease
from muxcore.runs.ports import Port
from muxcore.runs.searches import OutputSearch
from muxcore.system import checks
from muxcore.system.processes import LAUNCH_VARIABLE, acting_for, server_environment

LONGEST_CHECK = 30.0  # seconds for one run of a `ready` command


def needs_are_met(journal: Journal, job: JobRecord) -> bool:
    """A service may have ended a moment ago, before its own worker has recorded that."""
    for name in job.needed:
        need = runs.find_job(journal, job.run, name)
        if need is None or not need.meets_needs:
            return False
        attempt = runs.in_flight(journal, need)
        if attempt and not settle(journal, attempt.launch).is_live:
            return False
    return True


class Probe:
    """For one launch of a service. A `ready` command is cut short if the run is drained."""

    def __init__(self, context: Context, ready: Ready) -> None:
        self._ready, self._until = ready, context.deadline
        self._unseen = OutputSearch(context, ready.output) if ready.output else None

    def is_ready(self, context: Context, current: Current, launch: LaunchRecord) -> bool:
        """Whatever stands in its way becomes the job's reason. Once ready, it has no timeout."""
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
        self, context: Context, current: Current, launch: LaunchRecord, argv: Argv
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
            return checks.succeeds(argv, current.cwd, env, limit, is_wanted)
        except OSError as error:
            raise BadInput(f"its `ready` command cannot be run: {error}") from None


def enforce_timeout(context: Context, launch: LaunchRecord) -> None:
    """For a service past its timeout. With no driver to see it, it may have become ready."""
    journal = context.journal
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
    current = Current(run.id, job, definition, launch.cwd, launch.cwd)
    probe, caller = Probe(context, ready), callers.recall(context.journal.root, run.id, job.name)
    with acting_for(caller), contextlib.suppress(BadInput, BackendError):
        while not probe.is_ready(context, current, launch):
            if context.deadline.over or not probe.is_searching(launch):
                return False
        return True
    return False
