import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import Journal, requests, runs
from muxcore.model.documents import RunStatus
from muxcore.model.keys import RequestKey, key_for
from muxcore.model.options import Option
from muxcore.model.records import JobRecord
from muxcore.runs import admission, edits
from muxcore.runs.status import run_status
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Request, StrPath


class Retry(Request[tuple[RunStatus, ...]]):
    """Run jobs again.

    It returns at once. Given several jobs, Python's form returns the first.
    """

    verb = "retry"
    task = "plans and queues"
    examples = ("plan.toml:fix plan.toml:docs", "night:tests --from main", "plan.toml:fix --check")
    spans_fleet = True
    tool = """Run parked, aborted or done jobs again, and return at once."""

    ref: Annotated[
        Sequence[StrPath] | StrPath,
        Option("a parked, aborted or done job", "RUN:JOB", positional=True),
    ]
    _: KW_ONLY
    from_step: Annotated[
        str | None,
        Option(
            "the step to start from (default: where it stopped, or the first)",
            "STEP",
            flag="--from",
        ),
    ] = None
    check: Annotated[bool, Option("repeat only the step's verify, and go on if that passes")] = (
        False
    )
    key: Key = None

    @property
    def refs(self) -> list[str]:
        given = [self.ref] if isinstance(self.ref, str | os.PathLike) else self.ref
        if not given:
            raise BadInput("no job was named. Name one as RUN:JOB.")
        return [os.fspath(ref) for ref in given]

    def perform(self, context: Context) -> tuple[RunStatus, ...]:
        """The status of each run, with the jobs that were named alone."""
        journal, by_run = context.journal, dict[str, list[JobRecord]]()
        jobs = {job.ref: job for job in (_job(journal, ref) for ref in self.refs)}
        for job in jobs.values():
            by_run.setdefault(job.run, []).append(job)
        key = key_for(
            "retry", self.key, job=" ".join(jobs), step=self.from_step, check=self.check
        )  # fmt: skip
        keys: dict[str, RequestKey | None] = {
            run_id: key and key._replace(scope=run_id if number else "")
            for number, run_id in enumerate(by_run)
        }
        for run_id, of_run in by_run.items():  # so that a slip in one REF changes no run
            admission.check_may_drive(journal, run := runs.stored_run(journal, run_id))
            for job in () if requests.find(journal, keys[run_id]) else of_run:
                edits.check_may_retry(run, job)
        start = edits.Start(self.from_step, self.check)
        return tuple(
            _status(journal, admission.retry(context, of_run, start, keys[run_id]).id, of_run)
            for run_id, of_run in by_run.items()
        )


def _job(journal: Journal, ref: str) -> JobRecord:
    if not isinstance(job := refs.launch_or_job(journal, ref), JobRecord):
        raise BadInput(f"{ref} is a launch. Name a job as RUN:JOB, and a step with --from.")
    return job


def _status(journal: Journal, run_id: str, jobs: list[JobRecord]) -> RunStatus:
    each = [run_status(journal, runs.stored_run(journal, run_id), job.name) for job in jobs]
    return replace(each[-1], jobs=tuple(job for status in each for job in status.jobs))
