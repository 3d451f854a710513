"""Brings a launch's record up to date with what has really happened. Any process may do this."""

import contextlib
import json
import signal
import time

from muxcore.context import Context
from muxcore.errors import BadInput, Refused, StorageError
from muxcore.journal import Journal, launches, writer
from muxcore.launches import family
from muxcore.launches.folder import SCRIPT, TIME_LIMIT, LaunchFolder
from muxcore.model.documents import LaunchStatus
from muxcore.model.launches import NO_AGENT, Evidence, LaunchRecord, StopReason, judge
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock, is_locked
from muxcore.system.processes import ProcessId, kernel, rebooted_since


def reconcile(journal: Journal, launch_id: str) -> LaunchRecord:
    """The launch's record, once it says what has really happened."""
    while True:
        record = launches.find(journal, launch_id)
        if record is None:
            raise BadInput(f"launch {launch_id} has been pruned. `muxcore status` lists the rest.")
        if not record.is_live:
            return record
        folder = LaunchFolder(journal.root, launch_id)
        settled = as_it_is(folder, record)
        try:
            # If another observer or an abort got in first, the verdict may be stale: look again.
            if settled == record or _save(journal, record, settled):
                if not _is_overdue(folder, settled):
                    return settled
                ask_to_stop(journal, launch_id, "timeout")
        except StorageError:
            if not journal.files.release_reserve():
                return settled  # it is true all the same, and a later look can record it


def ask_to_stop(journal: Journal, launch_id: str, reason: StopReason) -> None:
    """Only the intent is stored. Any later `reconcile` completes it."""
    with journal.transaction(synced=True):
        record = launches.find(journal, launch_id)
        if record and _may_be_stopped(LaunchFolder(journal.root, launch_id), record):
            writer.change(journal, record, stop_reason=reason, stop_asked_at=time.time())


def stop(context: Context, launch_id: str) -> None:
    """Raises `Refused` unless the command and all its descendants have ended."""
    journal, folder = context.journal, LaunchFolder(context.journal.root, launch_id)
    ask_to_stop(journal, launch_id, "abort")
    context.deadline.regardless(15).until(
        lambda: not reconcile(journal, launch_id).is_live or family.survivors(folder), every=0.01
    )
    record = reconcile(journal, launch_id)
    if record.state == "lost" or family.survivors(folder):
        end_survivors(journal, record)
    if (names := family.name_survivors(folder)) or reconcile(journal, launch_id).is_live:
        raise Refused(
            f"launch {launch_id} is aborted, but SIGKILL did not end {names or 'its command'}. "
            "A process may belong to another user, or be stuck in the kernel. End it yourself."
        )


def end_survivors(journal: Journal, record: LaunchRecord) -> None:
    """End what a lost command left running, so that it cannot overlap a second attempt."""
    command = ProcessId.parse(record.process) if record.process else None
    family.end_family(LaunchFolder(journal.root, record.id), command)


def _may_be_stopped(folder: LaunchFolder, record: LaunchRecord) -> bool:
    has_ended = folder.has_ending() or folder.notes(record.boot).ended_at
    return record.is_live and not record.stop_reason and not has_ended


def _is_overdue(folder: LaunchFolder, record: LaunchRecord) -> bool:
    return folder.time_left(TIME_LIMIT, record.process) <= 0 and _may_be_stopped(folder, record)


def _save(journal: Journal, record: LaunchRecord, settled: LaunchRecord) -> bool:
    # One that started and ended unseen should have both in its history.
    unseen = record.state == "pending" and settled.started_at and not settled.is_live
    started = record._replace(state="running") if unseen else record
    with journal.transaction():
        return writer.replace(journal, record, started) and writer.replace(
            journal, started, settled
        )


def as_it_is(folder: LaunchFolder, record: LaunchRecord) -> LaunchRecord:
    """The record that the evidence calls for."""
    if folder.claim() == "open" and _may_revoke(folder, record):
        folder.revoke()
    seen = _gather(folder, record)
    if record.stop_reason and seen.notes.process:
        seen = _complete_stop(folder, record)
    elif seen.runner_lives and seen.notes.process and not seen.command_lives:
        _resume_runner(folder, record)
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
    return settled._replace(ended_at=notes.ended_at or time.time(), activity=None, dialog=None)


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
    if notes.process and claim != "missing":
        claim = "runner"  # whatever has happened to the claim's file since
    command_lives = bool(notes.process and ProcessId.parse(notes.process).find())
    rebooted = rebooted_since(record.boot)
    return Evidence(claim, notes, runner_lives, command_lives, rebooted, record.stop_reason)


def _complete_stop(folder: LaunchFolder, record: LaunchRecord) -> Evidence:
    # One observer at a time: a second SIGTERM would cut a graceful shutdown short.
    turn = file_lock(folder / "stop.lock", Deadline().within(30))
    with turn if folder.path.exists() else contextlib.nullcontext():
        seen = _gather(folder, record)
        if judge(seen).state in ("exited", "failed"):
            return seen  # it ended by itself first
        command = seen.notes.process
        family.end_family(folder, ProcessId.parse(command) if command else None)
        _resume_runner(folder, record)
        seen = _gather(folder, record)
        return seen._replace(runner_lives=seen.runner_lives and seen.command_lives)


def _resume_runner(folder: LaunchFolder, record: LaunchRecord) -> None:
    """A runner that was suspended with its command cannot note the command's end."""
    if runner := folder.runner(record.boot):
        runner.signal(signal.SIGCONT)


def status_of(journal: Journal, record: LaunchRecord) -> LaunchStatus:
    fields = record._asdict()
    fields["pane"] = record.pane and json.loads(record.pane)["id"]
    fields["pid"] = ProcessId.parse(record.process).pid if record.process else None
    fields["script"] = f"{journal.root}/launches/{record.id}/{SCRIPT}"
    fields["agent"], fields["host"] = None if record.agent == NO_AGENT else record.agent, None
    return LaunchStatus(**{name: fields[name] for name in LaunchStatus.__annotations__})
