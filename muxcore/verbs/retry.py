import os
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import runs
from muxcore.model.documents import RunStatus
from muxcore.model.keys import key_for
from muxcore.model.options import Option
from muxcore.model.records import JobRecord
from muxcore.runs import admission
from muxcore.runs.status import run_status
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Request, StrPath


class Retry(Request[RunStatus]):
    """Run a job again.

    It returns at once. The result is the run's status, with that job alone.
    """

    verb = "retry"
    task = "plans and queues"
    examples = ("plan.toml:fix", "night:tests --from main")
    spans_fleet = True
    tool = """Run a parked, aborted or done job again, and return at once."""

    ref: Annotated[StrPath, Option("a parked, aborted or done job", "RUN:JOB", positional=True)]
    _: KW_ONLY
    from_step: Annotated[
        str | None,
        Option(
            "the step to start from (default: where it stopped, or the first)",
            "STEP",
            flag="--from",
        ),
    ] = None
    key: Key = None

    def perform(self, context: Context) -> RunStatus:
        journal = context.journal
        if not isinstance(job := refs.launch_or_job(journal, os.fspath(self.ref)), JobRecord):
            raise BadInput(
                f"{self.ref} is a launch. Name a job as RUN:JOB, and a step with --from."
            )
        run = runs.stored_run(journal, job.run)
        admission.check_may_drive(journal, run)
        key = key_for("retry", self.key, job=job.ref, step=self.from_step)
        run = admission.retry(context, run, job, self.from_step, key)
        return run_status(journal, run, job.name)
