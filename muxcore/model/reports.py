"""What `report` tells. Its JSON leaves out the fields that are only there for people."""

from typing import Any, NamedTuple

from muxcore.model import wire
from muxcore.model.transitions import JobState, RunState
from muxcore.model.usage import Usage
from muxcore.model.work import Changes
from muxcore.values import Value

_IN_JSON = (
    "name", "state", "reason", "action", "answer", "denied",
    "branch", "worktree", "changes", "merged", "usage",
)  # fmt: skip


class JobReport(Value):
    name: str
    state: JobState
    reason: str | None
    action: str | None
    answer: str | None  # its agent's last
    denied: tuple[str, ...]  # the tool calls that its agents were refused
    branch: str | None
    worktree: str | None  # its path, while it is there
    changes: Changes | None  # merged or not
    merged: str | None  # a commit
    usage: Usage | None
    cost_is_estimate: bool
    run: str
    needs_person: bool

    @property
    def ref(self) -> str:
        return f"{self.run}:{self.name}"


class ReportedRun(NamedTuple):
    id: str
    plan: str
    state: RunState


class RunReport(Value):
    jobs: tuple[JobReport, ...]
    usage: Usage | None
    cost_is_estimate: bool
    runs: tuple[ReportedRun, ...]

    def as_json(self) -> dict[str, Any]:
        jobs = [{key: job[key] for key in _IN_JSON} for job in wire.to_plain(self.jobs)]
        return {"jobs": jobs, "usage": wire.to_plain(self.usage)}
