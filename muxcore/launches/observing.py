"""Brings a launch's record up to date with what has really happened. Any process may do this."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Sequence

from muxcore.errors import BadInput, Refused
from muxcore.journal import Journal, launches
from muxcore.journal.launches import LaunchRecord, StopReason
from muxcore.launches import stopping
from muxcore.launches.folder import LaunchFolder
from muxcore.launches.states import Evidence, judge
from muxcore.system.locks import file_lock, is_locked
from muxcore.system.processes import ProcessId, kernel


def settle(journal: Journal, launch_id: str) -> LaunchRecord:
    while True:
        record = launches.find(journal, launch_id)
        if record is None:
            raise BadInput(f"launch {launch_id} has been pruned. `muxcore status` lists the rest.")
        if not record.is_live:
            return record
        settled = _observe(LaunchFolder(journal.root, launch_id), record)
        changes = {k: v for k, v in settled._asdict().items() if v != getattr(record, k)}
        # If another observer or an abort got in first, the verdict may be stale: look again.
        unchanged = {"id": launch_id, "state": record.state, "stop_reason": record.stop_reason}
        if not changes or journal.update("launches", changes, **unchanged):
            return settled


def stop(journal: Journal, launch_id: str, reason: StopReason = "abort") -> LaunchRecord:
    """The intent is stored first, so that any later `settle` completes it."""
    with journal.transaction(synced=True):
        launches.ask_to_stop(journal, launch_id, reason, time.time())
    deadline = time.monotonic() + 15
    while (record := settle(journal, launch_id)).is_live:
        if time.monotonic() > deadline:
            raise Refused(
                f"launch {launch_id} did not end on SIGKILL; it may belong to another user. "
                "The abort is recorded: end its process, then run `muxcore status`."
            )
        time.sleep(0.01)
    return record


def end_survivors(record: LaunchRecord) -> None:
    """End what a lost command left running, so that it cannot overlap a second attempt."""
    stopping.end_family(record.id, None)


def pause_until_change(
    journal: Journal, records: Sequence[LaunchRecord], longest: float, wake: int | None = None
) -> None:
    """Sleep until one of the launches may have changed, or `wake` turns readable."""
    poller = select.poll()
    longest = min(longest, 5.0)
    with contextlib.ExitStack() as descriptors:
        for record in records:
            folder = LaunchFolder(journal.root, record.id)
            if record.state == "pending":
                longest = min(longest, 0.02)
            elif (descriptor := folder.watch_runner()) is not None:
                descriptors.callback(os.close, descriptor)
                poller.register(descriptor, select.POLLIN)
            else:  # it has just ended, or the command has outlived its runner
                longest = min(longest, 0 if folder.events(record.boot).ended_at else 0.2)
        if wake is not None:
            poller.register(wake, select.POLLIN)
        poller.poll(max(0.0, longest) * 1000)


def _observe(folder: LaunchFolder, record: LaunchRecord) -> LaunchRecord:
    if folder.claim() == "open" and _may_revoke(folder, record):
        folder.revoke()
    seen = _gather(folder, record)
    if record.stop_reason and seen.events.process:
        seen = _complete_stop(folder, record)
    elif seen.runner_lives and seen.events.process and not seen.command_lives:
        _resume_runner(folder, record)
    state, error = judge(seen)
    events = seen.events
    ran = state not in ("pending", "failed") and events.process is not None
    settled = record._replace(
        state=state,
        error=error,
        process=str(events.process) if ran else None,
        started_at=(events.started_at or record.started_at or time.time()) if ran else None,
        exit_code=events.exit_code if state == "exited" else None,
    )
    return settled if settled.is_live else settled._replace(ended_at=events.ended_at or time.time())


def _may_revoke(folder: LaunchFolder, record: LaunchRecord) -> bool:
    overdue = time.time() > record.deadline
    return bool(record.stop_reason) or overdue or not is_locked(folder / "launcher.lock")


def _gather(folder: LaunchFolder, record: LaunchRecord) -> Evidence:
    # In this order, a runner that is found dead has already written all that it ever will.
    claim = folder.claim()
    runner_lives = folder.runner_lives()
    events = folder.events(record.boot)
    if events.process is None and record.process:
        events = events._replace(process=ProcessId.parse(record.process))
    command_lives = bool(events.process and events.process.find())
    rebooted = record.boot != kernel.boot_id()
    stop_request = (record.stop_reason, record.stop_asked_at)
    return Evidence(claim, events, runner_lives, command_lives, rebooted, *stop_request)


def _complete_stop(folder: LaunchFolder, record: LaunchRecord) -> Evidence:
    # One observer at a time: a second SIGTERM would cut a graceful shutdown short.
    turn = file_lock(folder / "stop.lock", time.monotonic() + 30)
    with turn if folder.path.exists() else contextlib.nullcontext():
        seen = _gather(folder, record)
        if judge(seen).state in ("exited", "failed"):
            return seen  # it ended by itself first
        stopping.end_family(record.id, seen.events.process)
        _resume_runner(folder, record)
        seen = _gather(folder, record)
        return seen._replace(runner_lives=seen.runner_lives and seen.command_lives)


def _resume_runner(folder: LaunchFolder, record: LaunchRecord) -> None:
    """A runner that was suspended with its command cannot note the command's end."""
    if runner := folder.runner(record.boot):
        runner.signal(signal.SIGCONT)
