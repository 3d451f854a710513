"""`add`, `up`, `retry` and `schema`."""

import argparse
import shlex

from muxcore.cli import output, statuses, tables
from muxcore.cli.launching import LAUNCH_FLAGS, launch_options
from muxcore.cli.looking import show
from muxcore.cli.parser import BACKEND, JSON, Once, argument, flag, verb
from muxcore.client import Client
from muxcore.client.looking import Wait
from muxcore.client.queueing import Add, PlanSchema, Retry, Up
from muxcore.model.documents import RunStatus


@verb(
    JSON,
    argument("run", "RUN", "a plan's path, or a queue's name; a new name makes a queue"),
    argument("--name", "JOB", "the job's name, unique in the run", required=True),
    argument("--needs", "JOB", "a job that must come first", action="append", default=[]),
    argument("--verify", "C", "a shell command that must pass too", action=Once),
    argument("--retries", "N", "further tries after a failure (0)", type=int, default=0),
    argument("--worktree", "BRANCH", "run in a git worktree on this branch"),
    argument("--parallel", "N", "from now on, run this many jobs at once", type=int),
    *LAUNCH_FLAGS,
    flag("--wait", "wait for the job, and exit as `wait` does"),
    argument("command", "-- COMMAND...", "its argv", nargs="*"),
    examples=[
        "night --name tests --parallel 4 -- make test",
        "night --name fix --agent NAME --prompt 'Fix the parser' --verify 'make test'",
        "plan.toml --name deploy --needs build -- ./deploy",
    ],
)
def add(client: Client, args: argparse.Namespace) -> int:
    """add a job to a queue or a plan's run"""
    request = Add(
        args.run,
        args.name,
        tuple(args.command),
        tuple(args.needs),
        args.verify,
        args.parallel,
        args.retries,
        args.worktree,
        **launch_options(args),
    )
    run = client.call(request)
    if not args.wait:
        return _name_job(run, args)
    with output.Progress(f"waiting for {args.name}"):
        [report] = client.call(Wait((f"{run.id}:{args.name}",)))
    with output.status_stands():
        if args.json:
            output.print_json(report.status)
        else:
            show([report], as_json=False)
    return statuses.of_report(report, may_go_on=False)


@verb(
    JSON,
    argument("plan", "PLAN", "a TOML file of jobs and steps; or a run or a queue"),
    BACKEND,
    examples=["plan.toml"],
)
def up(client: Client, args: argparse.Namespace) -> int:
    """make a run match its plan, in the background"""
    run = client.call(Up(args.plan, args.backend))
    with output.status_stands():
        if args.json:
            output.print_json(run)
        else:
            is_stuck = run.state in ("parked", "aborted")
            print(tables.run_summary(run) if is_stuck else tables.run_line(run))
    if run.state == "aborted" and run.plan.startswith("/"):
        anew = f"muxcore run --fresh --detach {shlex.quote(run.plan)}"
        output.note(f"run {run.id} was aborted, so nothing was started. To start anew: `{anew}`")
    return 0


@verb(
    JSON,
    argument("ref", "RUN:JOB", "a parked, aborted or done job"),
    argument("--from", "STEP", "default: where it stopped, or the first step", dest="from_step"),
    examples=["plan.toml:fix", "night:tests --from main"],
)
def retry(client: Client, args: argparse.Namespace) -> int:
    """run a job again"""
    return _name_job(client.call(Retry(args.ref, args.from_step)), args)


@verb(examples=["> plan.schema.json"])
def schema(client: Client, args: argparse.Namespace) -> int:
    """print the JSON Schema of a plan, for an editor"""
    print(client.call(PlanSchema()))
    return 0


def _name_job(run: RunStatus, args: argparse.Namespace) -> int:
    with output.status_stands():
        if args.json:
            output.print_json(run)
        else:
            print(f"{run.id}:{run.jobs[0].name}")
    return 0
