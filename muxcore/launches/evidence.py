"""Tells what has become of a launch, from the evidence in its directory and in the kernel.

`inspect` only reads. `reconcile` also does what is due, and saves the result. There is no daemon,
so any process may call either.
"""

import contextlib
import json
import signal
import time

from muxcore.errors import NotFound, StorageError
from muxcore.hints import hint
from muxcore.journal import Journal, launches, writer
from muxcore.launches import family, recipes
from muxcore.launches.folder import SCRIPT, SEEN, TIME_LIMIT, LaunchFolder
from muxcore.model.attention import is_unseen
from muxcore.model.documents import LaunchStatus
from muxcore.model.launches import Evidence, judge
from muxcore.model.menus import options_of
from muxcore.model.records import NO_AGENT, LaunchRecord, StopReason
from muxcore.model.usage import total_of
from muxcore.plugins import Plugins
from muxcore.system.deadline import Clock, Deadline
from muxcore.system.locks import file_lock, is_locked
from muxcore.system.processes import ProcessId, kernel, rebooted_since

_STOP_LOCK_WAIT = 30.0


def inspect(folder: LaunchFolder, record: LaunchRecord) -> LaunchRecord:
    """The record that the evidence calls for. Nothing is written, revoked or signalled."""
    return _judged(record, _gather(folder, record))


def reconcile(journal: Journal, launch_id: str, clock: Clock | None = None) -> LaunchRecord:
    """Do what is due for the launch, and return its record, saved and up to date.

    It revokes a launch that its launcher has abandoned, and ends a command that was asked to stop
    or has passed its time limit. `clock` times that command's grace period.
    """
    while True:
        record = launches.find(journal, launch_id)
        if record is None:
            raise NotFound(f"launch {launch_id} has been pruned. {hint('status')} lists the rest.")
        if not record.is_live:
            return record
        folder = LaunchFolder(journal.root, launch_id)
        settled = _judged(record, _act(folder, record, clock or Clock()))
        try:
            # If another observer or an abort got in first, the verdict may be stale: look again.
            if settled == record or _save(journal, record, settled):
                if not settled.is_live:
                    recipes.drop_if_useless(folder, settled)
                if not _is_overdue(folder, settled):
                    return settled
                ask_to_stop(journal, launch_id, "timeout")
        except StorageError:
            if not journal.files.release_reserve():
                return settled  # the record is still true, and a later call can save it


def current(journal: Journal, launch: LaunchRecord) -> LaunchRecord:
    """The launch that now stands for this one's agent, reconciled."""
    found = reconcile(journal, launches.current(journal, launch).id)
    return launches.current(journal, launch) if found.resumes and not found.is_live else found


def ask_to_stop(journal: Journal, launch_id: str, reason: StopReason) -> None:
    """Store the request to stop. The next `reconcile`, in any process, ends the command."""
    with journal.transaction(synced=True):
        record = launches.find(journal, launch_id)
        if record and _may_be_stopped(LaunchFolder(journal.root, launch_id), record):
            writer.change(journal, record, stop_reason=reason)


def status_of(journal: Journal, record: LaunchRecord) -> LaunchStatus:
    fields = record._asdict()
    fields["pane"] = record.pane and json.loads(record.pane)["id"]
    fields["pid"] = ProcessId.parse(record.process).pid if record.process else None
    fields["script"] = f"{journal.root}/launches/{record.id}/{SCRIPT}"
    fields["agent"], fields["host"] = None if record.agent == NO_AGENT else record.agent, None
    fields["usage"], fields["cost_is_estimate"] = total_of(_usages(record))
    fields["action"] = recipes.advice(journal.root, record)
    fields["options"] = options_of(record)
    waits = record.activity in ("idle", "blocked") or record.state == "asleep"
    since = fields["waiting_since"] = record.waiting_since if waits else None
    seen_at = LaunchFolder(journal.root, record.id).changed_at(SEEN) if since else 0
    fields["unseen"] = is_unseen(record.state, record.activity, since, seen_at)
    return LaunchStatus(**{name: fields[name] for name in LaunchStatus.__annotations__})


def _usages(record: LaunchRecord) -> list[str | None]:
    """What a line has spent is shown once, by its newest launch."""
    if record.restored_as:
        return []
    return [record.usage] if record.resumes else [record.earlier_usage, record.usage]


def note_seen(journal: Journal, launch: LaunchRecord) -> None:
    """Someone has looked at its work, so the turn that it has finished is no longer marked."""
    LaunchFolder(journal.root, launch.id).stamp(SEEN)


def _may_be_stopped(folder: LaunchFolder, record: LaunchRecord) -> bool:
    has_ended = folder.has_ending() or folder.notes(record.boot).ended_at
    return record.is_live and not record.stop_reason and not has_ended


def _is_overdue(folder: LaunchFolder, record: LaunchRecord) -> bool:
    """An agent may be waiting for a usage limit, so its timeout is left to `observe`."""
    is_plain = record.agent in (None, NO_AGENT)
    is_due = is_plain and folder.time_left(TIME_LIMIT, record.process) <= 0
    return is_due and _may_be_stopped(folder, record)


def _save(journal: Journal, record: LaunchRecord, settled: LaunchRecord) -> bool:
    # A launch that started and ended with nobody looking still gets an event for each.
    unseen = record.state == "pending" and settled.started_at and not settled.is_live
    started = record._replace(state="running") if unseen else record
    with journal.transaction():
        return writer.replace(journal, record, started) and writer.replace(
            journal, started, settled
        )


def _act(folder: LaunchFolder, record: LaunchRecord, clock: Clock) -> Evidence:
    """Revoke, stop or resume whatever is due. Returns the evidence from afterwards."""
    if folder.claim() == "open" and _may_revoke(folder, record):
        folder.revoke()
    seen = _gather(folder, record)
    if record.stop_reason and seen.notes.process:
        return _complete_stop(folder, record, clock)
    if seen.runner_lives and seen.notes.process and not seen.command_lives:
        _resume_runner(folder, record)
    return seen


def _judged(record: LaunchRecord, seen: Evidence) -> LaunchRecord:
    state, error = judge(seen)
    notes = seen.notes
    ran = state not in ("pending", "failed") and (notes.process is not None or state == "exited")
    settled = record._replace(
        state=state,
        error=error,
        process=notes.process if ran else None,
        started_at=(notes.started_at or record.started_at or time.time()) if ran else None,
        exit_code=notes.exit_code if state == "exited" else None,
    )
    if settled.is_live:
        return settled
    return settled.without_activity()._replace(ended_at=notes.ended_at or time.time())


def _may_revoke(folder: LaunchFolder, record: LaunchRecord) -> bool:
    overdue = kernel.now() > record.deadline
    return bool(record.stop_reason) or overdue or not is_locked(folder / "launcher.lock")


def _gather(folder: LaunchFolder, record: LaunchRecord) -> Evidence:
    # In this order, a runner that is found dead has already written all that it ever will.
    claim = folder.claim()
    runner = folder.runner(record.boot)
    runner_lives = folder.runner_lives() or bool(runner and runner.find())
    notes = folder.notes(record.boot)
    if notes.process is None and record.process:
        notes = notes._replace(process=record.process)
    notes = notes._replace(started_at=notes.started_at or record.started_at)
    if notes.hung_up and recipes.is_kept(folder.root, record):
        notes = notes._replace(cut_off=True)
    if notes.process and claim != "missing":
        claim = "runner"  # whatever has happened to the claim's file since
    command_lives = bool(notes.process and ProcessId.parse(notes.process).find())
    rebooted = rebooted_since(record.boot)
    return Evidence(claim, notes, runner_lives, command_lives, rebooted, record.stop_reason)


def _complete_stop(folder: LaunchFolder, record: LaunchRecord, clock: Clock) -> Evidence:
    # One observer at a time: a second SIGTERM would cut a graceful shutdown short.
    turn = file_lock(folder / "stop.lock", Deadline(clock=clock).within(_STOP_LOCK_WAIT))
    with turn if folder.path.exists() else contextlib.nullcontext():
        seen = _gather(folder, record)
        if judge(seen).state in ("exited", "failed"):
            return seen  # it ended by itself first
        if record.has_agent and seen.command_lives:
            from muxcore.launches.interruptions import interrupt  # slow to import

            interrupt(Plugins(), folder, record)
        family.end_family(folder, seen.notes.process, clock)
        _resume_runner(folder, record)
        seen = _gather(folder, record)
        return seen._replace(runner_lives=seen.runner_lives and seen.command_lives)


def _resume_runner(folder: LaunchFolder, record: LaunchRecord) -> None:
    """A runner that was suspended with its command cannot note the command's end."""
    if runner := folder.runner(record.boot):
        runner.signal(signal.SIGCONT)
