"""`run`, `resume` and `drain`."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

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
    status = Run(journal, run_id).status()
    _show(status, [status], args)
    return _exit_status(status, args)


def resume(args: argparse.Namespace) -> int:
    chosen = {one_run(args.ref): args.retry} if args.ref else _resumable(args)
    controls = {handle: Control(seconds(args.grace, "grace")) for handle in chosen}
    obey_signals(list(controls.values()))
    with output.Progress("driving; Ctrl-C drains", keep_lines=True) as progress:

        def drive_one(handle: Run) -> MuxcoreError | None:
            try:
                handle._resume(
                    controls[handle], chosen[handle], args.takeover, args.detach, progress,
                    killable=True,
                )  # fmt: skip
            except MuxcoreError as error:
                if args.ref:
                    raise
                progress(f"muxcore: {error}")  # the other runs go on
                return error
            return None

        with ThreadPoolExecutor(len(chosen) or 1) as pool:
            errors = list(pool.map(drive_one, chosen))
    found = [handle.status() for handle in chosen]
    _show(found[0] if args.ref else {"launches": [], "runs": found}, found, args)
    codes = [
        e.exit_status if e else _exit_status(s, args) for e, s in zip(errors, found, strict=True)
    ]
    return max(codes, default=0)


def drain(args: argparse.Namespace) -> int:
    handle = one_run(args.ref)
    if handle.drain(args.grace):
        output.note(f"run {handle.id} is draining. `muxcore wait {handle.id}` returns when it has.")
    else:
        output.note(f"run {handle.id} has no driver, so there is nothing to drain.")
    if args.json:
        output.print_json(handle.status())
    return 0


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
