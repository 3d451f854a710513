"""What a fleet's worker asks. It keeps each job as a local run, named RUN:JOB."""

from typing import ClassVar

from muxcore.client.looking import report_on
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.journal import runs
from muxcore.model.documents import RunStatus
from muxcore.system.code import hold as hold_code

__all__ = ["JobRun", "hold_code"]


class JobRun(Request[RunStatus | None]):
    """The newest run of exactly that name. Unlike a REF, it never stands for anything else."""

    only_reads: ClassVar = True
    name: str

    def perform(self, context: Context) -> RunStatus | None:
        run = runs.newest_of_plan(context.journal, self.name)
        status = run and report_on(context, self.name, run).status
        return status if isinstance(status, RunStatus) else None
