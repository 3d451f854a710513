import contextlib
import re
from collections.abc import Sequence
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BadInput, NotFound
from muxcore.hints import hint
from muxcore.journal import Journal, runs
from muxcore.model.advice import for_dialog
from muxcore.model.conversations import brief
from muxcore.model.documents import JobStatus, RunStatus
from muxcore.model.options import Option
from muxcore.model.records import JobRecord, LaunchRecord, RunRecord
from muxcore.model.reports import JobReport, ReportedRun, RunReport
from muxcore.model.usage import Total, added_up
from muxcore.runs import results
from muxcore.verbs import refs
from muxcore.verbs.request import Request, StrPath
from muxcore.verbs.status import report_on
from muxcore.worktrees import changes, leavings


class MakeReport(Request[RunReport]):
    """Say what each job did, what needs you, and what it all cost.

    With no RUN, it covers the runs that are unfinished or ended in the last 24 hours, or else the
    newest run. RUN:JOB tells all about one job, with its whole answer.
    """

    verb = "report"
    task = "plans and queues"
    examples = ("", "plan.toml --json", "plan.toml:fix")
    only_reads = True
    tool = """What each job did: its answer, changes, merge and cost, or why it is stuck."""

    run: Annotated[
        StrPath | None, Option("a run's id, a plan, a queue or RUN:JOB", "RUN", positional=True)
    ] = None

    def perform(self, context: Context) -> RunReport:
        shown: list[RunStatus] = []
        jobs: list[JobReport] = []
        for subject in self._subjects(context.journal):
            try:
                run = report_on(context, subject.ref, subject).status
            except NotFound:  # it has been pruned meanwhile
                if self.run is None:
                    continue
                raise
            assert isinstance(run, RunStatus)
            shown.append(run)
            records = {job.name: job for job in runs.jobs(context.journal, run.id)}
            jobs += [_job(context, records[j.name], j) for j in run.jobs if j.name in records]
        spenders = jobs if len(jobs) == 1 else shown  # a run also counts jobs that have left it
        bill = added_up(Total(each.usage, each.cost_is_estimate) for each in spenders)
        return RunReport(
            tuple(jobs), *bill, tuple(ReportedRun(r.id, r.plan, r.state) for r in shown)
        )

    def _subjects(self, journal: Journal) -> Sequence[RunRecord | JobRecord]:
        if self.run is None:
            return _of_last_night(journal)
        found = refs.find_run(journal, ref := str(self.run)) or refs.resolve(journal, ref)
        if isinstance(found, LaunchRecord):
            raise BadInput(f"{ref} is a launch, not a run. See {hint('status', ref)}.")
        return [found]


def _of_last_night(journal: Journal) -> list[RunRecord]:
    newest = [
        run for run in runs.unfinished_and_recent(journal, -1) if runs.is_newest(journal, run)
    ]
    return list(filter(refs.is_current, newest)) or newest[-1:]


def _job(context: Context, record: JobRecord, status: JobStatus) -> JobReport:
    reason, action = status.reason, status.action
    if is_blocked := status.activity == "blocked":
        words = re.sub(r"[\s\u2500-\u259f]+", " ", status.dialog or "")  # without its frame
        reason = f'its agent is at a dialog: "{brief(words, 400)}"'
        action = for_dialog(record.ref, status.dialog_id, status.options)
    worktree, counted = results.worktree_of(context.journal, record), None
    if worktree and status.state != "not_started":
        with contextlib.suppress(BadInput):  # one broken worktree must not cost the whole report
            counted = changes.count(worktree)
            if status.state != "done" and (remark := leavings.remark(worktree)):
                reason = "; ".join(filter(None, (reason, remark)))  # a done job's reason has it
    path = str(worktree.path) if worktree and worktree.exists else None
    return JobReport(
        *(status.name, status.state, reason, action, *results.said_in(context, record)),
        *(status.branch, path, counted, status.merged, status.usage, status.cost_is_estimate),
        run=record.run,
        needs_person=is_blocked or status.state == "parked",
    )
