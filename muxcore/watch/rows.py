"""What the dashboard lists, and in which order. No I/O."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from muxcore.feed import Snapshot
from muxcore.model.documents import AttemptStatus, JobStatus, LaunchStatus, RunStatus
from muxcore.model.limits import spell_time
from muxcore.model.usage import spell_cost, spell_usage

MOST_ENDED = 500  # rows; those that are live or need a person are always listed


class Row(NamedTuple):
    kind: Literal["host", "run", "job", "launch"]
    host: str | None
    ref: str
    name: str
    state: str
    summary: str  # its command, its step or its jobs
    is_live: bool = False
    needs_person: bool = False
    created_at: float = 0
    notes: tuple[str, ...] = ()
    launch: str | None = None  # the one whose output it shows
    activity: str | None = None
    dialog: str | None = None
    dialog_id: str | None = None
    options: tuple[str, ...] | None = None
    job: str | None = None  # the one that `retry` would act on
    branch: str | None = None
    cost: str = ""
    runs_command: bool = False  # its launch is live, and is no agent

    @property
    def key(self) -> str:
        return f"{self.host} {self.kind} {self.ref}"

    @property
    def may_have_worktree(self) -> bool:
        """A launch's status does not say, so its host is asked."""
        return bool(self.branch) or (self.kind == "launch" and not self.job)

    @property
    def title(self) -> str:
        return self.name.strip() + (f" on {self.host}" if self.host else "")


def arranged(snapshots: Iterable[Snapshot]) -> list[Row]:
    """Whatever needs a person, then what is live, then the rest. Runs first, and newer first."""
    groups = [group for snapshot in snapshots for group in _groups(snapshot)]
    groups.sort(key=lambda group: (group[0].kind == "launch", -group[0].created_at))
    urgent = [row for group in groups for row in group if row.needs_person]
    live: list[Row] = []
    ended: list[Row] = []
    for head, *jobs in groups:
        # A job goes under its run, unless either of them has moved to the top.
        under = [
            job if head.needs_person else job._replace(name=f"  {job.ref.partition(':')[2]}")
            for job in jobs
        ]
        (live if head.is_live else ended).extend(r for r in (head, *under) if not r.needs_person)
    return urgent + live + ended[:MOST_ENDED]


def _groups(snapshot: Snapshot) -> Iterator[list[Row]]:
    """Each launch alone, and each run with its jobs."""
    host, is_down = snapshot.host, snapshot.state == "down"
    if is_down or (host and snapshot.state == "connecting"):
        stale = ["Its other rows show what was last known."] if snapshot.statuses else []
        row = Row("host", host, "", host or "this machine", snapshot.state, snapshot.error)
        yield [row._replace(is_live=True, needs_person=is_down, notes=tuple(stale))]
    runs = [each for each in snapshot.statuses if isinstance(each, RunStatus)]
    newest = {run.plan: run for run in sorted(runs, key=lambda run: run.created_at)}
    steps: dict[str, tuple[str, AttemptStatus]] = {}
    for run in runs:
        group = [_run(run, host), *(_job(run, job, host) for job in run.jobs)]
        is_replaced = newest[run.plan] is not run
        yield [row._replace(needs_person=False) for row in group] if is_replaced else group
        for job in run.jobs:
            for attempt in job.attempts:
                steps[attempt.launch] = f"{run.id}:{job.name}", attempt
    for status in snapshot.statuses:
        if isinstance(status, LaunchStatus):
            row = _launch(status, host)
            if status.id in steps:  # its job speaks for it
                job_ref, attempt = steps[status.id]
                name = f"{job_ref.partition(':')[2]}:{attempt.step}"
                state = "succeeded" if attempt.state == "succeeded" else row.state
                row = row._replace(name=name, state=state, job=job_ref, needs_person=False)
            yield [row]


def _run(run: RunStatus, host: str | None) -> Row:
    counts = Counter(job.state.replace("_", " ") for job in run.jobs)
    notes = [*_spending(run), f"plan: {run.plan}"]
    if is_interrupted := run.state == "interrupted":
        notes.append("It has work left, and no driver. Press r to resume it.")
    return Row(
        *("run", host, run.id, _short(run), run.state),
        summary=", ".join(f"{count} {state}" for state, count in counts.items()),
        is_live=run.state == "running",
        needs_person=is_interrupted,
        created_at=run.created_at,
        notes=tuple(notes),
        cost=spell_cost(run.usage, run.cost_is_estimate),
    )


def _job(run: RunStatus, job: JobStatus, host: str | None) -> Row:
    ref, is_merged = f"{run.id}:{job.name}", job.state == "done" and job.merged
    work = {"branch": job.branch, "merged as": job.merged and job.merged[:10]}
    advice = {"reason": job.reason, "action": job.action}
    is_running = any(attempt.state in ("pending", "running") for attempt in job.attempts[-1:])
    return Row(
        *("job", host, ref, f"{_short(run)}:{job.name}"),
        state=job.activity or ("merged" if is_merged else job.state.replace("_", " ")),
        summary=_limit(job) or (f"step {job.step}" if job.step else ""),
        is_live=job.state in ("not_started", "running", "interrupted"),
        needs_person=job.state == "parked" or job.activity == "blocked",
        created_at=run.created_at,
        notes=(*_labelled(work), *_spending(job), *_labelled(advice)),
        launch=job.attempts[-1].launch if job.attempts and not run.pruned else None,
        activity=job.activity,
        dialog=job.dialog,
        dialog_id=job.dialog_id,
        options=job.options,
        job=ref,
        branch=job.branch,
        cost=spell_cost(job.usage, job.cost_is_estimate),
        runs_command=is_running and not job.activity,
    )


def _launch(status: LaunchStatus, host: str | None) -> Row:
    state = f"exited {status.exit_code}" if status.state == "exited" else status.state
    return Row(
        *("launch", host, status.id, status.name or status.id),
        state=status.activity or state,
        summary=_limit(status) or status.command,
        is_live=status.state in ("pending", "running"),
        needs_person=status.activity == "blocked",
        created_at=status.created_at,
        notes=(*_spending(status), *_labelled({"error": status.error})),
        launch=status.id,
        activity=status.activity,
        dialog=status.dialog,
        dialog_id=status.dialog_id,
        options=status.options,
        cost=spell_cost(status.usage, status.cost_is_estimate),
        runs_command=status.state in ("pending", "running") and not status.activity,
    )


def _limit(status: LaunchStatus | JobStatus) -> str:
    until = status.limited_until
    return f"limited until {spell_time(until, time.time())}" if until else ""


def _spending(status: LaunchStatus | JobStatus | RunStatus) -> list[str]:
    return _labelled({"usage": spell_usage(status.usage, status.cost_is_estimate)})


def _labelled(facts: Mapping[str, str | None]) -> list[str]:
    return [f"{label}: {text}" for label, text in facts.items() if text]


def _short(run: RunStatus) -> str:
    return run.plan.rpartition("/")[2]
