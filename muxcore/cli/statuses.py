"""The exit status that stands for a launch, a run or a job."""

from muxcore.errors import NoMatch
from muxcore.model.documents import LaunchStatus, Report

BLOCKED = 5
INTERRUPTED = 75
NO_STATUS = 125


def of_launch(status: LaunchStatus) -> int:
    if status.state == "running":  # it went idle
        return 0
    return NO_STATUS if status.exit_code is None else status.exit_code


def of_report(report: Report, may_go_on: bool) -> int:
    if report.matched:
        return 0
    return _of_ending(report, may_go_on) or (NoMatch.exit_status if report.no_match else 0)


def _of_ending(report: Report, may_go_on: bool) -> int:
    status = report.status
    if isinstance(status, LaunchStatus):
        return of_launch(status)
    job_ended = report.kind == "job" and status.jobs[0].state in ("done", "parked", "aborted")
    return of_run(status.jobs[0].state if job_ended else status.state, may_go_on=may_go_on)


def of_run(state: str, *, may_go_on: bool) -> int:
    """`may_go_on`: the caller did not ask to see it end, so a live driver is a success."""
    if state == "done" or (state == "running" and may_go_on):
        return 0
    return INTERRUPTED if state in ("running", "interrupted") else 1
