"""What `status` and the dashboard list, in which order, and in which columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from muxcore.model.documents import AttemptStatus, JobStatus, LaunchStatus, RunStatus
from muxcore.model.limits import spell_time
from muxcore.model.usage import spell_cost, spell_usage
from muxcore.terminal.widths import width_of

MOST_ENDED, LONG_AGO = 10, 12 * 3600  # other rows that have ended are hidden until asked for
_MOST_QUEUED = 5  # of a run's jobs that have not started
GAP = 2  # between two columns


class Row(NamedTuple):
    kind: Literal["host", "run", "job", "launch"]
    host: str | None
    ref: str
    name: str
    state: str
    summary: str  # its task, else its command or its step; for a run, its jobs
    is_live: bool = False
    needs_person: bool = False
    is_unseen: bool = False  # it has finished a turn, and nobody has looked
    time: float = 0  # when it ended, or else when it was created
    waiting_since: float | None = None
    depth: int = 0  # how far it is indented
    notes: tuple[str, ...] = ()
    launch: str | None = None  # the one whose output it shows
    parent: str | None = None
    agent: str | None = None  # of a launch that belongs to no job
    can_come_back: bool = False  # it is an agent that is asleep or was lost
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
        return bool(self.branch) if self.kind == "job" else self.kind == "launch" and not self.job

    @property
    def title(self) -> str:
        return self.name + (f" on {self.host}" if self.host else "")


class View(NamedTuple):
    words: str = ""  # only rows that have all of them are listed, however old they are
    shows_all: bool = False
    unfolded: Container[str] | None = ()  # the keys of jobs whose launches are listed; None for all


class Listed(NamedTuple):
    rows: list[Row]
    hidden: int


def arranged(statuses: Sequence[LaunchStatus | RunStatus], now: float, view: View) -> Listed:
    """Whatever needs a person, longest waiting first; then what is live; then what has ended."""
    launches = {(each.host, each.id): each for each in statuses if isinstance(each, LaunchStatus)}
    runs = [each for each in statuses if isinstance(each, RunStatus)]
    newest = {(run.host, run.plan): run for run in sorted(runs, key=lambda run: run.created_at)}
    groups: list[list[Row]] = []
    folded: dict[str, list[Row]] = defaultdict(list)
    for run in runs:
        group = [_run(run)]
        for job in run.jobs:
            found = [launches.pop((run.host, each.launch), None) for each in job.attempts]
            group.append(row := _job(run, job, found[-1] if found else None, now))
            if view.unfolded is None or row.key in view.unfolded:
                pairs = zip(job.attempts, found, strict=True)
                folded[row.key] = [_attempt(row, *pair, now) for pair in pairs]
        if newest[run.host, run.plan] is not run:
            group = [row._replace(needs_person=False, is_live=False) for row in group]
        groups.append(group)
    groups += [[_launch(each, now)] for each in launches.values() if not each.restored_as]
    kept, hidden = _chosen(groups, now, view)
    rows = [
        each
        for row in _in_order(kept)
        for each in (row, *(under._replace(depth=row.depth + 1) for under in folded[row.key]))
    ]
    return Listed(rows, hidden)


def _chosen(groups: list[list[Row]], now: float, view: View) -> tuple[list[list[Row]], int]:
    """A run's own row stays as long as one of its jobs does."""
    things = [row for group in groups for row in group[1:] or group]
    if words := view.words.casefold().split():
        heads = [group[0] for group in groups]
        wanted = {row.key for row in (*things, *heads) if _has_all(row, words)}
    elif view.shows_all:
        return groups, 0
    else:
        wanted = {row.key for row in things if row.is_live or row.needs_person or row.can_come_back}
        ended = [row for row in things if row.key not in wanted and now - row.time < LONG_AGO]
        wanted.update(row.key for row in sorted(ended, key=lambda row: -row.time)[:MOST_ENDED])
        for head, *jobs in groups:
            queued = [job.key for job in jobs if job.state == "not started"]
            wanted.difference_update(queued[_MOST_QUEUED:])
            wanted.update([head.key] * (head.is_live or head.needs_person))
    kept = [[head, *(job for job in jobs if job.key in wanted)] for head, *jobs in groups]
    hidden = sum(row.key not in wanted for row in things)
    return [group for group in kept if group[-1].key in wanted], hidden


def _has_all(row: Row, words: Sequence[str]) -> bool:
    facts = (row.ref, row.name, row.state, row.summary, row.branch, row.host, row.agent)
    text = " ".join(filter(None, facts)).casefold()
    return all(word in text for word in words)


def _in_order(groups: list[list[Row]]) -> Iterator[Row]:
    urgent = [row for group in groups for row in group if row.needs_person]
    yield from sorted(urgent, key=lambda row: row.waiting_since or row.time)
    live: list[Row] = []
    ended: list[Row] = []
    for head, *jobs in sorted(groups, key=_rank):
        # A job goes under its run, unless either of them has moved to the top.
        under = [
            job if head.needs_person else job._replace(name=job.ref.partition(":")[2], depth=1)
            for job in sorted(jobs, key=lambda job: not job.is_live)
        ]
        section = live if head.is_live or head.can_come_back else ended
        section += [row for row in (head, *under) if not row.needs_person]
    yield from _as_tree(live)
    yield from _as_tree(ended)


def _rank(group: list[Row]) -> tuple[int, float]:
    """Of what is live, launches come first, as a run may have many jobs. Then newer is first."""
    head = group[0]
    return (0 if head.is_live and head.kind == "launch" else 1 if head.is_live else 2), -head.time


def _as_tree(rows: Sequence[Row]) -> Iterator[Row]:
    """Each launch after the one that it was made from."""
    shown, children = {row.ref for row in rows}, defaultdict(list)
    for row in reversed(rows):
        children[row.parent if row.parent in shown else None].append(row)
    stack = children[None]
    while stack:
        yield (row := stack.pop())
        stack += [child._replace(depth=row.depth + 1) for child in children.pop(row.ref, [])]


def _run(run: RunStatus) -> Row:
    notes = [*_spending(run), f"plan: {run.plan}"]
    if is_interrupted := run.state == "interrupted":
        notes.append("It has work left, and no driver. Press r to resume it.")
    return Row(
        *("run", run.host, run.id, _short(run), run.state, tally(run)),
        is_live=run.state == "running",
        needs_person=is_interrupted,
        time=run.ended_at or run.created_at,
        notes=tuple(notes),
        cost=spell_cost(run.usage, run.cost_is_estimate),
    )


def tally(run: RunStatus) -> str:
    counts = Counter(job.state.replace("_", " ") for job in run.jobs)
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def _job(run: RunStatus, job: JobStatus, newest: LaunchStatus | None, now: float) -> Row:
    ref, is_merged = f"{run.id}:{job.name}", job.state == "done" and job.merged
    last = job.attempts[-1] if job.attempts else None
    step = job.step if job.state != "done" else None
    work = {"step": step, "branch": job.branch, "merged as": job.merged and job.merged[:10]}
    advice = {"reason": job.reason, "action": job.action}
    return Row(
        *("job", run.host, ref, f"{_short(run)}:{job.name}"),
        state=job.activity or ("merged" if is_merged else job.state.replace("_", " ")),
        summary=_limit(job, now) or job.task or (newest.command if newest else ""),
        is_live=job.state in ("not_started", "running", "interrupted"),
        needs_person=job.state == "parked" or job.activity == "blocked",
        time=(last and last.ended_at) or run.ended_at or run.created_at,
        waiting_since=job.waiting_since,
        notes=(*_labelled(work), *_spending(job), *_labelled(advice)),
        launch=last.launch if last and not run.pruned else None,
        activity=job.activity,
        dialog=job.dialog,
        dialog_id=job.dialog_id,
        options=job.options,
        job=ref,
        branch=job.branch,
        cost=spell_cost(job.usage, job.cost_is_estimate),
        runs_command=bool(last and last.state in ("pending", "running")) and not job.activity,
    )


def _attempt(job: Row, attempt: AttemptStatus, status: LaunchStatus | None, now: float) -> Row:
    """Its job speaks for it, so it never needs a person itself."""
    name = f"{job.ref.partition(':')[2]}/{attempt.step}"
    name += f" ({attempt.kind})" if attempt.kind in ("verify", "setup") else ""
    row = Row("launch", job.host, attempt.launch, name, state_of(attempt), "", job=job.ref)
    if status is None:
        return row
    state = row.state if row.state == "succeeded" else status.activity or state_of(status)
    of_step = {"name": name, "state": state, "job": job.ref, "agent": None, "branch": None}
    return _launch(status, now)._replace(**of_step, needs_person=False, waiting_since=None)  # type: ignore[arg-type]


def _launch(status: LaunchStatus, now: float) -> Row:
    is_live = status.state in ("pending", "running")
    state = status.activity or state_of(status)
    facts = {"branch": status.branch, "error": status.error, "action": status.action}
    return Row(
        *("launch", status.host, status.id, status.name or status.id),
        state="finished" if status.unseen and is_live else state,
        summary=_limit(status, now) or status.task or status.command,
        is_live=is_live,
        needs_person=status.activity == "blocked",
        is_unseen=status.unseen,
        time=status.ended_at or status.created_at,
        waiting_since=status.waiting_since,
        notes=(*_spending(status), *_labelled(facts)),
        launch=status.id,
        parent=status.parent,
        agent=status.agent,
        can_come_back=status.state == "asleep" or bool(status.action),
        activity=status.activity,
        dialog=status.dialog,
        dialog_id=status.dialog_id,
        options=status.options,
        branch=status.branch,
        cost=spell_cost(status.usage, status.cost_is_estimate),
        runs_command=is_live and not status.activity,
    )


def state_of(status: LaunchStatus | AttemptStatus) -> str:
    return f"exited {status.exit_code}" if status.state == "exited" else status.state or "pruned"


def _limit(status: LaunchStatus | JobStatus, now: float) -> str:
    until = status.limited_until
    return f"limited until {spell_time(until, now)}" if until else ""


def _spending(status: LaunchStatus | JobStatus | RunStatus) -> list[str]:
    return _labelled({"usage": spell_usage(status.usage, status.cost_is_estimate)})


def _labelled(facts: Mapping[str, str | None]) -> list[str]:
    return [f"{label}: {text}" for label, text in facts.items() if text]


def _short(run: RunStatus) -> str:
    return run.plan.rpartition("/")[2]


# Columns

MARK = ""  # the title of the first column
_WIDEST = {"NAME": 28, "HOST": 16, "BRANCH": 28}
_NAME_WITH_RUN = 16  # a job that stands apart from its run names the run, if that is short
# What gives way, in this order, until the task has that much room.
_SACRIFICES = (
    ("ID", 0, 32), ("BRANCH", 16, 40), ("NAME", 20, 32), ("NAME", 16, 20), ("BRANCH", 13, 20),
    ("HOST", 8, 20), ("BRANCH", 0, 10), ("COST", 0, 10), ("NAME", 10, 10), ("WAITED", 0, 4),
)  # fmt: skip


def laid_out(
    rows: Sequence[Row], width: int, now: float, *, without: Container[str] = ()
) -> tuple[dict[str, int], list[dict[str, str]]]:
    """The width of each column that has room and something to show, and each row's cells."""
    cells = [_cells(row, now) for row in rows]
    widths = {}
    for title in cells[0] if cells else ():
        if title not in without and (longest := max(width_of(each[title]) for each in cells)):
            widths[title] = min(max(longest, len(title)), _WIDEST.get(title, longest + len(title)))
    wanted = widths.get("TASK", 0)

    def room() -> int:
        return width - sum(size + GAP for title, size in widths.items() if title != "TASK")

    for title, size, needed in _SACRIFICES:
        if room() < min(needed, wanted) and widths.get(title, 0) > size:
            widths = {k: size if k == title else v for k, v in widths.items() if k != title or size}
    if wanted:
        widths["TASK"] = max(min(wanted, room()), 1)
    return widths, [
        {title: _fitted(each[title], size, title) for title, size in widths.items()}
        for each in cells
    ]


def as_line(cells: Mapping[str, str]) -> str:
    return (" " * GAP).join(cells.values()).rstrip()


def _cells(row: Row, now: float) -> dict[str, str]:
    is_long_job = row.kind == "job" and len(row.name) > _NAME_WITH_RUN
    cells = {
        MARK: "!" if row.needs_person else "*" if row.is_unseen else "",
        "NAME": "  " * row.depth + (row.ref.partition(":")[2] if is_long_job else row.name),
        "STATE": row.state,
        "HOST": row.host or "",
        "WAITED": _waited(now - row.waiting_since) if row.waiting_since else "",
        "COST": row.cost,
        "BRANCH": row.branch or "",
        "ID": row.ref if row.kind != "job" and row.ref != row.name else "",
        "TASK": row.summary[:400].replace("\n", " ").replace("\t", " "),
    }
    return {title: _UNSAFE.sub(lambda c: ascii(c[0])[1:-1], text) for title, text in cells.items()}


_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _waited(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds // 60:.0f}m" if seconds >= 60 else "<1m"


def _fitted(text: str, width: int, title: str) -> str:
    """Names and branches often differ only at their ends, so they keep those."""
    if width_of(text) > width:
        cut = max(width - 1, 0)
        at_end = {"NAME": cut // 2, "BRANCH": cut}.get(title, 0)
        head, tail = text[: cut - at_end], text[-at_end:] if at_end else ""
        while width_of(head + tail) > cut:
            head, tail = (head[:-1], tail) if len(head) > len(tail) else (head, tail[1:])
        text = f"{head}…{tail}"
    return text + " " * (width - width_of(text))
