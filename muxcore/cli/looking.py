"""`status`, `wait`, `capture` and `backends`: the verbs that change nothing."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import muxcore
from muxcore.api import lookup, waiting
from muxcore.api.launching import Launch
from muxcore.cli import output, statuses, tables
from muxcore.errors import BadInput, TimedOut

if TYPE_CHECKING:
    from muxcore import Job, Run, RunStatus


def status(args: argparse.Namespace) -> int:
    found: object
    if args.ref is None:
        found = index = lookup.index(all=args.all)
        text = "" if args.json else tables.index(index)
    elif isinstance(handle := lookup.get(args.ref), Launch):
        found = launch = handle.status()
        text = tables.launch_detail(launch)
    else:
        found = run = _run_status(handle)
        text = tables.run_summary(run, attempts=True)
    if args.json:
        output.print_json(found)
    else:
        print(text)
    return 0


def wait(args: argparse.Namespace) -> int:
    handles = [lookup.get(ref) for ref in args.ref]
    if args.idle is not None:
        handles = [one_target(handle) for handle in handles]
    try:
        with output.Progress(f"waiting for {', '.join(args.ref)}"):
            ended = waiting.wait(handles, any=args.any, idle=args.idle, timeout=args.timeout)
    except TimedOut as error:
        output.note(f"muxcore: {error}")
        report(handles, args.json, error=str(error))
        return error.exit_status
    return next(filter(None, report(ended, args.json, idle=args.idle is not None)), 0)


def capture(args: argparse.Namespace) -> int:
    print(one_target(lookup.get(args.ref)).capture().rstrip())
    return 0


def backends(args: argparse.Namespace) -> int:
    reports = muxcore.backends()
    if args.json:
        output.print_json({"backends": reports})
    else:
        print(tables.backends(reports))
    return 0


def report(
    handles: Sequence[Launch | Run | Job], as_json: bool, *, idle: bool = False, error: str = ""
) -> list[int]:
    """Print where each stands, and return the exit status that each stands for."""
    launches, runs, codes, lines = [], [], [], []
    for handle in handles:
        if isinstance(handle, Launch):
            launches.append(launch := handle.status())
            codes.append(statuses.of_launch(launch))
            lines.append(tables.launch_line(launch))
        else:
            runs.append(run := _run_status(handle))
            job_state = run.jobs[0].state if isinstance(handle, muxcore.Job) else None
            codes.append(statuses.of_run(run.state, job_state, may_go_on=idle))
            lines.append(tables.run_summary(run))
    if as_json:
        output.print_json(
            {"launches": launches, "runs": runs} | ({"error": error} if error else {})
        )
    else:
        print("\n".join(lines))
    return codes


def one_target(handle: Launch | Run | Job) -> Launch | Job:
    """For verbs that need one pane: a run stands for its only job, or its only one under way."""
    return handle if isinstance(handle, Launch | muxcore.Job) else handle.job()


def one_run(ref: str) -> Run:
    handle = lookup.get(ref)
    if isinstance(handle, Launch):
        raise BadInput(f"{ref} is a launch, not a run. Give a run's id, or its plan's path.")
    return handle.run if isinstance(handle, muxcore.Job) else handle


def _run_status(handle: Run | Job) -> RunStatus:
    """A job is shown as its run with that job alone."""
    if isinstance(handle, muxcore.Run):
        return handle.status()
    run = handle.run.status()
    return dataclasses.replace(run, jobs=tuple(job for job in run.jobs if job.name == handle.name))
