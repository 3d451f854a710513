"""What a fleet asks of one machine. A worker keeps each job as a local run, named RUN:JOB."""

import os

from muxcore.context import Context
from muxcore.journal import runs
from muxcore.model.documents import RunStatus
from muxcore.model.plans import Plan
from muxcore.runs.admission import Options, drive
from muxcore.runs.lease import Control
from muxcore.verbs.request import Request
from muxcore.verbs.status import report_on


class RunManaged(Request[RunStatus]):
    """Drive one job of a fleet's run, in the caller's thread. Its plan's `path` is RUN:JOB."""

    verb = "fleet.drive"

    plan: Plan
    backend: str | None = None
    fresh: bool = False
    retry: tuple[str, ...] = ()
    from_step: str | None = None

    def perform(self, context: Context) -> RunStatus:
        jobs = {
            name: job._replace(cwd=os.path.expanduser(job.cwd))
            for name, job in self.plan.jobs.items()
        }
        options = Options(self.backend, self.fresh, self.retry, from_step=self.from_step)
        return drive(context, self.plan._replace(jobs=jobs), Control(context.deadline), options)


class JobRun(Request[RunStatus | None]):
    """The newest run of exactly that name. Unlike a REF, it never stands for anything else."""

    verb = "fleet.job"
    only_reads = True

    name: str

    def perform(self, context: Context) -> RunStatus | None:
        run = runs.newest_of_plan(context.journal, self.name)
        status = run and report_on(context, self.name, run).status
        return status if isinstance(status, RunStatus) else None
