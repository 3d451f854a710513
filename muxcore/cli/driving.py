"""`run`, `resume` and `drain`."""

import argparse
import sys
from collections.abc import Sequence

from muxcore.api.running import Run
from muxcore.cli import output, statuses, tables
from muxcore.cli.looking import one_run
from muxcore.durations import seconds
from muxcore.errors import BadInput, MuxcoreError
from muxcore.journal import messages, open_journal, runs
from muxcore.runs.control import Control, obey_signals
from muxcore.runs.driving import drive
from muxcore.runs.status import RunStatus


def run(args: argparse.Namespace) -> int:
    control = Control(seconds(args.grace, "grace"))
    obey_signals([control])
    journal = open_journal()
    with output.Progress(f"driving {args.plan}; Ctrl-C drains", keep_lines=True) as progress:
        run_id = drive(
            journal,
            args.plan,
            control,
            backend=args.backend,
            fresh=args.fresh,
            detach=args.detach,
            killable=True,
            progress=progress,
        )
    return _conclude(Run(journal, run_id), args)


def resume(args: argparse.Namespace) -> int:
    if args.ref is None:
        return _resume_all(args)
    handle, control = one_run(args.ref), Control(seconds(args.grace, "grace"))
    obey_signals([control])
    with output.Progress(f"driving {args.ref}; Ctrl-C drains", keep_lines=True) as progress:
        handle._resume(control, args.retry, args.takeover, args.detach, progress, killable=True)
    return _conclude(handle, args)


def drain(args: argparse.Namespace) -> int:
    handle = one_run(args.ref)
    if handle.drain(args.grace):
        output.note(f"run {handle.id} is draining. `muxcore wait {handle.id}` returns when it has.")
    else:
        output.note(f"run {handle.id} has no driver, so there is nothing to drain.")
    if args.json:
        output.print_json(handle.status())
    return 0


def _resume_all(args: argparse.Namespace) -> int:
    """Side by side. An error in one run leaves the others going, and decides the exit status."""
    from concurrent import futures

    grace, chosen = seconds(args.grace, "grace"), _resumable(args)
    controls = {handle: Control(grace) for handle in chosen}
    obey_signals(list(controls.values()))

    def resume_one(handle: Run) -> int:
        def report(text: str) -> None:
            progress(f"{handle.id} {text}")

        control, retry = controls[handle], chosen[handle]
        try:
            handle._resume(control, retry, args.takeover, args.detach, report, killable=True)
        except MuxcoreError as error:
            progress(f"muxcore: {error}")
            return error.exit_status
        return 0

    with (
        output.Progress("driving; Ctrl-C drains", keep_lines=True) as progress,
        futures.ThreadPoolExecutor(len(chosen) or 1) as pool,
    ):
        drivers = [pool.submit(resume_one, handle) for handle in chosen]
        while futures.wait(drivers, timeout=0.25).not_done:
            pass  # a signal that another thread received is handled only when this one wakes
    refusal = max((driver.result() for driver in drivers), default=0)
    found = [handle.status() for handle in chosen]
    _show({"launches": [], "runs": found}, found, args)
    return refusal or max((_exit_status(status, args) for status in found), default=0)


def _resumable(args: argparse.Namespace) -> dict[Run, list[str]]:
    """Every run with work to do and no driver, and which of the jobs to retry are in each."""
    journal = open_journal()
    chosen = {}
    for record in runs.unfinished_and_recent(journal, 0):
        handle = Run(journal, record.id)
        stuck = [
            job.name for job in runs.jobs(journal, record.id) if job.state in ("parked", "aborted")
        ]
        retry = [name for name in args.retry if name in stuck]
        woken = any(messages.jobs_with_mail(journal, record.id).values())
        # Not through `status`, which may write: a driver to be taken over may hold the journal.
        free = args.takeover or not handle._seat.is_taken()
        if retry or (free and (record.state != "parked" or woken)):
            chosen[handle] = retry
    if unknown := set(args.retry).difference(*chosen.values()):
        raise BadInput(
            f"no unfinished run has a parked job {min(unknown)!r}. See `muxcore status`."
        )
    if not chosen:
        output.note("no run is interrupted, so there is nothing to resume.")
    return chosen


def _conclude(handle: Run, args: argparse.Namespace) -> int:
    status = handle.status()
    _show(status, [status], args)
    return _exit_status(status, args)


def _show(document: object, found: Sequence[RunStatus], args: argparse.Namespace) -> None:
    try:
        if args.json:
            output.print_json(document)
        for status in () if args.json else found:
            print(tables.run_line(status) if status.owner else tables.run_summary(status))
        sys.stdout.flush()
    except OSError:  # the terminal was closed; the summary is in the journal
        output.silence(sys.stdout)


def _exit_status(status: RunStatus, args: argparse.Namespace) -> int:
    if status.state == "running" and not args.detach:  # another driver has taken over
        return statuses.INTERRUPTED
    return statuses.of_run(status.state)
