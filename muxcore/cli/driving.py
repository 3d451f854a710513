"""`run`, `resume` and `drain`."""

import argparse
import time
from collections.abc import Sequence

from muxcore.cli import output, statuses, tables
from muxcore.cli.parser import BACKEND, JSON, argument, flag, ref, verb
from muxcore.client import Client
from muxcore.client.driving import Drain, Resume, RunPlan
from muxcore.client.looking import Find, Status
from muxcore.model.documents import RunStatus

_DRIVER = (
    flag("--detach", "drive in the background, and return at once"),
    argument("--grace", "T", "how long a drain may take (15m)", default="15m"),
)


@verb(
    JSON,
    argument("plan", "PLAN", "a TOML file of jobs and steps"),
    BACKEND,
    flag("--fresh", "abort the plan's earlier run and start anew"),
    *_DRIVER,
    examples=["plan.toml --detach"],
)
def run(client: Client, args: argparse.Namespace) -> int:
    """drive a plan, or resume its unfinished run"""
    began = time.time()
    request = RunPlan(args.plan, args.backend, args.fresh, args.detach, args.grace, dedicated=True)
    ctrl_c = "leaves it running" if getattr(args, "fleet", None) else "drains"
    with output.Progress(f"driving {args.plan}; Ctrl-C {ctrl_c}", keep_lines=True) as progress:
        status = client.call(request, progress=progress)
    if (status.ended_at or began) < began:
        output.note(f"run {status.id} had already ended. To run the plan anew, add --fresh.")
    return _conclude(status, [status], args)


@verb(
    JSON,
    ref("?"),
    flag("--takeover", "replace a live driver"),
    argument("--retry", "JOB", "restart its step", action="append", default=[]),
    *_DRIVER,
    examples=["", "plan.toml --retry fix"],
)
def resume(client: Client, args: argparse.Namespace) -> int:
    """resume a run, or every interrupted one"""
    request = Resume(args.ref, tuple(args.retry), args.takeover, args.detach, args.grace, True)
    with output.Progress(f"driving {args.ref or 'all'}; Ctrl-C drains", keep_lines=True) as lines:
        runs, error, error_status = client.call(request, progress=lines)
    if not runs:
        output.note("no run is interrupted, so there is nothing to resume.")
    index = {"launches": [], "runs": runs, **({"error": error} if error else {})}
    code = _conclude(index if args.ref is None else runs[0], runs, args)
    return error_status or code


@verb(
    JSON,
    ref(),
    argument("--grace", "T", "how long it may take (default: the driver's own)"),
    examples=["plan.toml"],
)
def drain(client: Client, args: argparse.Namespace) -> int:
    """ask a driver to finish what is in flight and leave"""
    asked = client.call(Drain(args.ref, args.grace))
    run_id = client.call(Find(args.ref)).ref.partition(":")[0]
    if asked:
        output.note(f"run {run_id} is draining. `muxcore wait {run_id}` returns when it has.")
    else:
        output.note(f"run {run_id} has no driver, so there is nothing to drain.")
    if args.json:
        output.print_json(client.call(Status(run_id)).status)
    return 0


def _conclude(document: object, runs: Sequence[RunStatus], args: argparse.Namespace) -> int:
    with output.status_stands():
        if args.json:
            output.print_json(document)
        for status in () if args.json else runs:
            print(tables.run_line(status) if status.owner else tables.run_summary(status))
    return max((statuses.of_run(each.state, may_go_on=args.detach) for each in runs), default=0)
