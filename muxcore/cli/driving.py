"""`run`, `resume` and `drain`."""

import argparse
import sys
import time
from collections.abc import Sequence

from muxcore.api.running import Run
from muxcore.cli import output, statuses, tables
from muxcore.cli.looking import one_run
from muxcore.errors import BadInput, MuxcoreError
from muxcore.journal import messages, open_journal, runs
from muxcore.model.durations import seconds
from muxcore.runs.control import Control, obey_signals
from muxcore.runs.driving import drive
from muxcore.runs.status import RunStatus


def run(args: argparse.Namespace) -> int:
    control = Control(seconds(args.grace, "grace"))
    obey_signals([control])
    journal, began = open_journal(), time.time()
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
    handle = Run(journal, run_id)
    if (handle._record().ended_at or began) < began:
        output.note(f"run {run_id} had already ended. To run the plan anew, add --fresh.")
    return _conclude(handle, args)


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

    def resume_one(handle: Run) -> MuxcoreError | None:
        def report(text: str) -> None:
            progress(f"{handle.id} {text}")

        control, retry = controls[handle], chosen[handle]
        try:
            handle._resume(control, retry, args.takeover, args.detach, report, killable=True)
        except MuxcoreError as error:
            progress(f"muxcore: {error}")
            return error
        return None

    with (
        output.Progress("driving; Ctrl-C drains", keep_lines=True) as progress,
        futures.ThreadPoolExecutor(len(chosen) or 1) as pool,
    ):
        drivers = [pool.submit(resume_one, handle) for handle in chosen]
        while futures.wait(drivers, timeout=0.25).not_done:
            pass  # a signal that another thread received is handled only when this one wakes
    errors = [error for driver in drivers if (error := driver.result())]
    found = [handle.status() for handle in chosen]
    failure = {"error": "\n".join(map(str, errors))} if errors else {}
    _show({"launches": [], "runs": found, **failure}, found, args)
    codes = [statuses.of_run(status.state, may_go_on=args.detach) for status in found]
    return max([error.exit_status for error in errors] or codes, default=0)


def _resumable(args: argparse.Namespace) -> dict[Run, list[str]]:
    """Every run with work to do and no driver, and which of the jobs to retry are in each."""
    journal = open_journal()
    chosen = {}
    for record in runs.unfinished_and_recent(journal, 0):
        handle = Run(journal, record.id)
        jobs, mail = runs.jobs(journal, record.id), messages.jobs_with_mail(journal, record.id)
        stuck = [job.name for job in jobs if job.state in ("parked", "aborted")]
        retry = [name for name in args.retry if name in stuck]
        woken = any(job.state == "parked" and mail.get(job.name) for job in jobs)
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
    return statuses.of_run(status.state, may_go_on=args.detach)


def _show(document: object, found: Sequence[RunStatus], args: argparse.Namespace) -> None:
    try:
        if args.json:
            output.print_json(document)
        for status in () if args.json else found:
            print(tables.run_line(status) if status.owner else tables.run_summary(status))
        sys.stdout.flush()
    except OSError:  # the terminal was closed; the summary is in the journal
        output.silence(sys.stdout)
