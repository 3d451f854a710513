"""Launches, runs and backends, laid out for people."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from muxcore.cli.output import paint, safe
from muxcore.hints import hint
from muxcore.model.advice import for_dialog
from muxcore.model.documents import (
    AttemptStatus,
    Index,
    JobStatus,
    LaunchStatus,
    Report,
    RunStatus,
    TranscriptEntry,
)
from muxcore.model.events import Event
from muxcore.model.limits import spell_time
from muxcore.model.options import spell
from muxcore.model.transcripts import as_lines
from muxcore.model.usage import spell_cost, spell_usage
from muxcore.screen import Screen
from muxcore.verbs.agents import AgentReport, Explanation
from muxcore.verbs.backends import BackendReport

_OPTIONAL = ("ACTIVITY", "COST", "HOST")  # columns that are left out when they are empty


def index(found: Index) -> str:
    steps = {
        attempt.launch: f"{run.id}:{job.name}:"
        + ("setup" if attempt.kind == "setup" else attempt.step)
        + (":verify" if attempt.kind == "verify" else "")
        for run in found.runs
        for job in run.jobs
        for attempt in job.attempts
    }
    tried = (attempt for run in found.runs for job in run.jobs for attempt in job.attempts)
    succeeded = {attempt.launch for attempt in tried if attempt.state == "succeeded"}
    runs = [
        (r.id, r.state, _tally(r), _cost(r), _ago(r.created_at), r.plan, r.host) for r in found.runs
    ]
    launches = [
        (
            f"{'  ' * (depth - 1)}{'└ ' if depth else ''}{s.id}",
            "succeeded" if s.id in succeeded else _state(s),
            s.activity,
            s.name or steps.get(s.id),
            _cost(s),
            _pane(s),
            _ago(s.created_at),
            _cut(s.command),
            s.host,
        )
        for depth, s in _as_tree(found.launches)
    ]
    header = ("LAUNCH", "STATE", "ACTIVITY", "NAME", "COST", "PANE", "CREATED", "COMMAND", "HOST")
    sections = [
        _table(("RUN", "STATE", "JOBS", "COST", "CREATED", "PLAN", "HOST"), runs),
        _table(header, launches),
        f"To bring lost agents back: {hint('restore')}" * any(s.action for s in found.launches),
        found.action,
    ]
    return "\n\n".join(filter(None, sections)) or "Nothing yet. Try: muxcore launch -- date"


def reports(found: Sequence[Report]) -> str:
    return "\n".join(detail(report, in_full=False) for report in found)


def detail(report: Report, *, in_full: bool = True) -> str:
    if isinstance(report.status, LaunchStatus):
        return (launch_detail if in_full else launch_line)(report.status)
    return (job_summary if report.kind == "job" else run_summary)(report.status, attempts=in_full)


def launch_line(status: LaunchStatus) -> str:
    name = f" ({safe(status.name)})" if status.name else ""
    error = f": {safe(status.error)}" if status.error else ""
    state = paint(_state(status), _mood(_state(status)))
    return f"{status.id}{name} {state}{error}{_activity(status)}"


def launch_detail(status: LaunchStatus) -> str:
    fields = {
        "action": status.action,
        "command": status.command,
        "agent": status.agent,
        "session": status.conversation,
        "usage": _usage(status),
        "running": f"{status.background} in the background" if status.background else None,
        "parent": status.parent,
        "key": status.key,
        "host": status.host,
        "directory": status.cwd,
        "pane": _pane(status),
        "pid": status.pid,
        "sends": status.sends,
        "script": status.script,
        "created": _clock(status.created_at),
        "started": _clock(status.started_at),
        "ended": _clock(status.ended_at),
    }
    lines = [f"  {key:10}{_cell(value)}" for key, value in fields.items() if value is not None]
    return "\n".join([launch_line(status), *lines])


def run_line(run: RunStatus) -> str:
    owner = f", driven by process {run.owner}" if run.owner else ""
    pruned = "; its logs and history have been pruned" if run.pruned else ""
    return f"run {run.id} {paint(run.state, run.state)}: {_tally(run)}{owner}{pruned}"


def run_summary(run: RunStatus, *, attempts: bool = False) -> str:
    lines = [run_line(run), f"plan {safe(run.plan)}, on {run.backend}, generation {run.generation}"]
    lines += [f"usage {_usage(run)}"] if run.usage else []
    width = max((len(job.name) for job in run.jobs), default=0)
    for job in run.jobs:
        lines.append(f"  {job.name:{width}}  {_job_state(job)}{_activity(job)}")
        lines += [f"      {line}" for line in _about_job(job, attempts)]
    return "\n".join(lines)


def event_line(event: Event) -> str:
    code = None if event.exit_code is None else f"status {event.exit_code}"
    notes = filter(
        None, (event.name, code, event.reason, event.dialog_id, event.label or event.dialog)
    )
    kind = paint(f"{event.type:18}", event.type.partition(".")[2])
    return "  ".join(
        [f"{event.seq:5}  {_clock(event.time)}  {kind}", *map(_cell, (event.ref, *notes))]
    )


_MOODS = {"prompt": "running", "answer": "done", "denied": "failed", "error": "failed"}


def transcript_entry(entry: TranscriptEntry) -> str:
    when = time.strftime("%H:%M:%S", time.localtime(entry.time)) if entry.time else " " * 8
    kind = paint(f"{entry.kind:10}", _MOODS.get(entry.kind, ""))
    lines = (safe(line.expandtabs()) for line in as_lines(entry))
    return f"{when} {kind} " + f"\n{' ' * 20}".join(lines)


def job_summary(run: RunStatus, *, attempts: bool = False) -> str:
    """For a run's status that holds one job."""
    [job] = run.jobs
    of_run = f"its run, of {safe(run.plan)}, is {run.state}"
    head = f"job {run.id}:{job.name} {_job_state(job)}"
    return "\n  ".join([head, of_run, *_about_job(job, attempts)])


def merges(found: Sequence[Report]) -> str:
    """Each report is of one job."""
    lines = []
    for run in (report.status for report in found if isinstance(report.status, RunStatus)):
        [job] = run.jobs
        lines.append(f"{safe(job.name)}  {_job_state(job)}")
        lines += [f"  {line}" for line in _about_job(replace(job, usage=None), attempts=False)]
    return "\n".join(lines)


def _job_state(job: JobStatus) -> str:
    at = f" at step {job.step}" if job.state in ("running", "interrupted") else ""
    return paint(job.state.replace("_", " "), job.state) + at


def _about_job(job: JobStatus, attempts: bool) -> list[str]:
    waiting = sum(message.state == "queued" for message in job.messages)
    notes = {
        "host": job.host,
        "merged": job.merged and job.merged[:10],
        "reason": job.reason,
        "action": job.action,
        "usage": _usage(job) if attempts else spell_usage(job.usage, job.cost_is_estimate),
        "queued": waiting and f"{waiting} message(s)",
    }
    lines = [f"{label}: {_cell(text)}" for label, text in notes.items() if text]
    if attempts and job.attempts:
        header = ("STEP", "STATE", "KIND", "LAUNCH", "PANE", "STARTED", "TOOK")
        table = _table(header, [_attempt(attempt) for attempt in job.attempts])
        lines += table.split("\n")
    return lines


def backends(found: Sequence[BackendReport]) -> str:
    rows = [
        (
            report.name,
            "inside" if report.inside else "usable" if report.usable else "unusable",
            report.program,
            report.version,
            report.error or ", ".join(report.capabilities),
        )
        for report in found
    ]
    return _table(("BACKEND", "STATE", "PROGRAM", "VERSION", "CAPABILITIES"), rows)


def agents(found: Sequence[AgentReport]) -> str:
    rows = [
        (
            report.name,
            "found" if report.program else "not on PATH" if report.usable else "unusable",
            f"{report.version} (newer)" if report.is_newer else report.version,
            report.tested_with,
            ", ".join(report.capabilities),
        )
        for report in found
    ]
    table = _table(("AGENT", "STATE", "VERSION", "TESTED WITH", "CAPABILITIES"), rows)
    return "\n\n".join([table, *(safe(report.error) for report in found if report.error)])


def explanation(found: Explanation) -> str:
    rows = "\n".join(Screen("\n".join(found.rows), (0, 0)).rows).rstrip().split("\n")
    statuses = (f"{each.state} {each.id}".strip() for each in found.statuses)
    facts = {
        "agent": found.agent or "none",
        "activity": found.activity or "none",
        "sign": found.sign,
        "box": found.box
        + ", and it takes a message" * (found.takes_prompt and found.box == "empty"),
        "record": found.record or "none",
        "title": found.title,
        "status": ", ".join(statuses),
        "cursor": found.cursor and f"row {found.cursor[0] + 1}, column {found.cursor[1] + 1}",
    }
    lines = [f"{number:3} | {row}".rstrip() for number, row in enumerate(rows, 1)]
    lines += ["", *(f"{name + ':':10}{fact}" for name, fact in facts.items() if fact)]
    return "\n".join(map(safe, lines))


def _as_tree(launches: Sequence[LaunchStatus]) -> Iterator[tuple[int, LaunchStatus]]:
    """Each launch after its parent, with its depth."""
    shown, children = {launch.id for launch in launches}, defaultdict(list)
    for launch in reversed(launches):
        children[launch.parent if launch.parent in shown else None].append(launch)
    stack = [(0, launch) for launch in children[None]]
    while stack:
        depth, launch = stack.pop()
        yield depth, launch
        stack += [(depth + 1, child) for child in children.pop(launch.id, [])]


def _activity(status: LaunchStatus | JobStatus) -> str:
    dialog = "".join(f"\n      | {line}" for line in safe(status.dialog or "").splitlines())
    if dialog and (ref := _launch_of(status)):
        dialog += f"\n      {safe(for_dialog(ref, status.dialog_id, status.options))}."
    until = status.limited_until and f" until {spell_time(status.limited_until, time.time())}"
    shown = status.activity and f", {paint(status.activity, status.activity)}{until or ''}{dialog}"
    return shown or ""


def _launch_of(status: LaunchStatus | JobStatus) -> str | None:
    if isinstance(status, LaunchStatus):
        return status.id
    return status.attempts[-1].launch if status.attempts else None


def _cost(status: LaunchStatus | RunStatus) -> str | None:
    return spell_cost(status.usage, status.cost_is_estimate) or spell_usage(status.usage) or None


def _usage(status: LaunchStatus | JobStatus | RunStatus) -> str | None:
    if (usage := status.usage) is None:
        return None
    counts = {"in": usage.input, "out": usage.output}
    counts |= {"cache read": usage.cache_read, "cache write": usage.cache_write}
    parts = [f"{count:,} {label}" for label, count in counts.items() if count is not None]
    cost = spell_cost(usage) + " (estimated)" * status.cost_is_estimate
    return ", ".join([*parts, cost or "cost unknown"])


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The second column is a state, and takes its colour."""
    shown = [
        column
        for column, title in enumerate(header)
        if title not in _OPTIONAL or any(row[column] for row in rows)
    ]
    cells = [[_cell(row[column]) for column in shown] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        padded[1] = paint(padded[1], _mood(row[1]))
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines) if rows else ""


def _attempt(attempt: AttemptStatus) -> tuple[object, ...]:
    began = attempt.started_at
    took = began and spell(max(0.0, (attempt.ended_at or time.time()) - began))
    what = (attempt.step, _state(attempt), attempt.kind)
    return (*what, attempt.launch, attempt.pane, _clock(began), took)


def _state(status: LaunchStatus | AttemptStatus) -> str:
    return f"exited {status.exit_code}" if status.state == "exited" else status.state or "pruned"


def _mood(state: str) -> str:
    return "done" if state == "exited 0" else "failed" if state.startswith("exited") else state


def _tally(run: RunStatus) -> str:
    counts = Counter(job.state.replace("_", " ") for job in run.jobs)
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def _pane(status: LaunchStatus) -> str:
    return f"{status.backend} {status.pane or ''}".strip()


def _cell(value: object) -> str:
    return "-" if value is None else safe(str(value)).replace("\n", "\\n")


def _cut(text: str) -> str:
    return text if len(text) <= 48 else text[:45] + "..."


def _ago(moment: float) -> str:
    return f"{spell(max(0, round(time.time() - moment)))} ago"


def _clock(moment: float | None) -> str | None:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)) if moment else None


def index_of(reports: Sequence[Report]) -> dict[str, object]:
    found = [report.status for report in reports]
    return {
        "launches": [each for each in found if isinstance(each, LaunchStatus)],
        "runs": [each for each in found if isinstance(each, RunStatus)],
    }
