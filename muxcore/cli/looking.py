"""`status`, `wait`, `capture`, `backends` and `agents`: the verbs that change nothing."""

import argparse
from collections.abc import Sequence

from muxcore.cli import output, statuses, tables
from muxcore.cli.parser import JSON, Once, argument, clients, flag, ref, verb
from muxcore.client import Client
from muxcore.client.handles import words
from muxcore.client.looking import Capture, Find, List, Report, Status, Wait, no_match_in
from muxcore.errors import BadInput, MuxcoreError, TimedOut
from muxcore.model.documents import Index, LaunchStatus, RunStatus


@verb(
    JSON,
    ref("?"),
    flag("--all", "list the older launches and runs too"),
    examples=["", "plan.toml --json", "--host one --host two"],
    hosts="many",
)
def status(client: Client, args: argparse.Namespace) -> int:
    """list everything, or show one thing in detail"""
    if args.all and args.ref is not None:
        raise BadInput("--all lists everything, and a REF shows one thing. Leave one out.")
    if len(args.hosts) > 1:
        return _status_of_hosts(args)
    report = None if args.ref is None else client.call(Status(args.ref))
    found = report.status if report else client.index(all=args.all)
    if args.json:
        output.print_json(found)
    elif isinstance(found, LaunchStatus):
        print(tables.launch_detail(found))
    elif isinstance(found, RunStatus):
        of_job = report and report.kind == "job"
        print((tables.job_summary if of_job else tables.run_summary)(found, attempts=True))
    else:
        print(tables.index(found))
    return 0


@verb(
    JSON,
    ref("+"),
    flag("--any", "return when the first ends, and name it"),
    argument(
        "--until", "ACTIVITY,...", "return when its agent is, say, idle,blocked", action="append"
    ),
    argument(
        "--output",
        "REGEX",
        "return once it has printed a match; fail if it ends with none",
        action=Once,
    ),
    argument("--idle", "T", "also return once it has been still this long"),
    argument("--timeout", "T", "give up, stopping nothing (default: never)"),
    examples=["build docs --any", "agent --until idle,blocked", "server --output Listening"],
)
def wait(client: Client, args: argparse.Namespace) -> int:
    """wait for launches, runs or jobs"""
    may_go_on = any(each is not None for each in (args.idle, args.until, args.output))
    if not (until := words(",".join(args.until or ()))) and args.until is not None:
        raise BadInput("--until needs an activity, as in --until idle,blocked.")
    refs = tuple(client.call(Find(ref, "job" if may_go_on else None)).ref for ref in args.ref)
    try:
        with output.Progress(f"waiting for {', '.join(args.ref)}"):
            ended = client.call(Wait(refs, args.any, args.idle, args.timeout, until, args.output))
    except TimedOut as error:
        output.note(f"muxcore: {error}")
        show([client.call(Status(ref)) for ref in refs], args.json, error=str(error))
        return error.exit_status
    if missed := no_match_in(ended):
        output.note(f"muxcore: {missed}")
    show(ended, args.json, **({"error": missed} if missed else {}))
    return next(filter(None, (statuses.of_report(each, may_go_on) for each in ended)), 0)


@verb(ref(), examples=["tests"])
def capture(client: Client, args: argparse.Namespace) -> int:
    """print a pane's screen and scrollback"""
    print(client.call(Capture(args.ref)).rstrip())
    return 0


@verb(JSON, examples=[""])
def backends(client: Client, args: argparse.Namespace) -> int:
    """list the backends and what each can do"""
    if args.json:
        output.print_json({"backends": client.backends()})
    else:
        print(tables.backends(client.backends()))
    return 0


@verb(JSON, examples=[""])
def agents(client: Client, args: argparse.Namespace) -> int:
    """list the agents that muxcore understands"""
    if args.json:
        output.print_json({"agents": client.list_agents()})
    else:
        print(tables.agents(client.list_agents()))
    return 0


def _status_of_hosts(args: argparse.Namespace) -> int:
    from muxcore.cli.hosts import ask_each

    if args.ref is not None:
        raise BadInput("a REF is on one host. Name that one alone, or leave the REF out.")
    everything, errors = Index((), ()), []
    for found in ask_each(clients(args), lambda host, stop: host.call(List(args.all), cancel=stop)):
        if isinstance(found, MuxcoreError):
            errors.append(found)
            output.note(f"muxcore: {found}")
        elif args.json:
            launches, runs = everything.launches + found.launches, everything.runs + found.runs
            everything = Index(launches, runs, everything.action or found.action)
        elif found.launches or found.runs:
            print(tables.index(found), end="\n\n", flush=True)
    if args.json:
        output.print_json(everything, **({"error": "\n".join(map(str, errors))} if errors else {}))
    return max((error.exit_status for error in errors), default=0)


def show(reports: Sequence[Report], as_json: bool, **extra: str) -> None:
    found = [report.status for report in reports]
    if as_json:
        launches = [each for each in found if isinstance(each, LaunchStatus)]
        runs = [each for each in found if isinstance(each, RunStatus)]
        output.print_json({"launches": launches, "runs": runs}, **extra)
    for kind, _, each, *_ in () if as_json else reports:
        summary = tables.job_summary if kind == "job" else tables.run_summary
        print(summary(each) if isinstance(each, RunStatus) else tables.launch_line(each))
