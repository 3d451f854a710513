"""The exit status that stands for a launch, a run or a job."""

from muxcore.launches.status import LaunchStatus

INTERRUPTED = 75
NO_STATUS = 125


def of_launch(status: LaunchStatus) -> int:
    if status.state == "running":  # it went idle
        return 0
    return NO_STATUS if status.exit_code is None else status.exit_code


def of_run(state: str, job_state: str | None = None, *, may_go_on: bool) -> int:
    """`may_go_on`: the caller did not ask to see it end, so a live driver is a success."""
    if job_state in ("done", "parked", "aborted"):
        state = job_state
    if state == "done" or (state == "running" and may_go_on):
        return 0
    return INTERRUPTED if state in ("running", "interrupted") else 1
