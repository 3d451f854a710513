"""Launches, runs and backends, laid out for people."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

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
from muxcore.model.rows import View, arranged, as_line, laid_out, state_of, tally
from muxcore.model.transcripts import as_lines
from muxcore.model.usage import spell_cost, spell_usage
from muxcore.screen import Screen

if TYPE_CHECKING:
    from muxcore.verbs.agents import AgentReport, Explanation
    from muxcore.verbs.backends import BackendReport


def index(found: Index, shows_all: bool) -> str:
    now, view = time.time(), View(shows_all=True, unfolded=None) if shows_all else View()
    listed, hidden = arranged([*found.launches, *found.runs], now, view)
    widths, cells = laid_out(listed, shutil.get_terminal_size().columns, now)
    lines = [as_line({title: title.ljust(width) for title, width in widths.items()})]
    for row, each in zip(listed, cells, strict=True):
        lines.append(as_line(each | {"STATE": paint(each["STATE"], _mood(row.state))}))
    notes = [
        f"{hidden} more, not shown here: {hint('status', '--all')}" * bool(hidden),
        f"To bring lost agents back: {hint('restore')}" * any(s.action for s in found.launches),
        *resumptions(found),
        found.action,
    ]
    sections = ["\n".join(lines) if listed else "", "\n".join(filter(None, notes))]
    return "\n\n".join(filter(None, sections)) or "Nothing yet. Try: muxcore launch -- date"


def resumptions(found: Index) -> list[str]:
    """A line for each run that has work left and no driver."""
    rows = arranged(found.runs, time.time(), View()).rows
    return [
        f"To go on with {safe(row.name)}: {hint('resume', row.ref)}"
        for row in rows
        if row.kind == "run" and row.needs_person
    ]


def reports(found: Sequence[Report]) -> str:
    return "\n".join(detail(report, in_full=False) for report in found)


def detail(report: Report, *, in_full: bool = True) -> str:
    if isinstance(report.status, LaunchStatus):
        return (launch_detail if in_full else launch_line)(report.status)
    return (job_summary if report.kind == "job" else run_summary)(report.status, attempts=in_full)


def launch_line(status: LaunchStatus) -> str:
    name = f" ({safe(status.name)})" if status.name else ""
    error = f": {safe(status.error)}" if status.error else ""
    state = paint(state_of(status), _mood(state_of(status)))
    return f"{status.id}{name} {state}{error}{_activity(status)}"


def launch_detail(status: LaunchStatus) -> str:
    fields = {
        "action": status.action,
        "task": status.task,
        "command": status.command,
        "agent": status.agent,
        "session": status.conversation,
        "usage": _usage(status),
        "running": f"{status.background} in the background" if status.background else None,
        "parent": status.parent,
        "key": status.key,
        "host": status.host,
        "directory": status.cwd,
        "branch": status.branch,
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
    return f"run {run.id} {paint(run.state, run.state)}: {tally(run)}{owner}{pruned}"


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
        "action": job.action and re.sub("^None: ", "nothing to do, as ", job.action),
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
    cells = [list(map(_cell, row)) for row in (header, *rows)]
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
    what = (attempt.step, state_of(attempt), attempt.kind)
    return (*what, attempt.launch, attempt.pane, _clock(began), took)


def _mood(state: str) -> str:
    return "done" if state == "exited 0" else "failed" if state.startswith("exited") else state


def _pane(status: LaunchStatus) -> str:
    return f"{status.backend} {status.pane or ''}".strip()


def _cell(value: object) -> str:
    return "-" if value is None else safe(str(value)).replace("\n", "\\n")


def _clock(moment: float | None) -> str | None:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)) if moment else None


def index_of(reports: Sequence[Report]) -> dict[str, object]:
    found = [report.status for report in reports]
    return {
        "launches": [each for each in found if isinstance(each, LaunchStatus)],
        "runs": [each for each in found if isinstance(each, RunStatus)],
    }
