"""`doctor`: a report that can be pasted into a bug report."""

import argparse
from collections.abc import Iterator

from muxcore.cli import advice, output
from muxcore.cli.parser import BACKEND, JSON, argument, verb
from muxcore.client import Client
from muxcore.client.doctor import DEFAULT_TIMEOUT, Diagnose, Diagnosis

_PAINTED_AS = {"ok": "done", "warning": "pending", "problem": "failed"}


@verb(
    JSON,
    BACKEND,
    argument(
        "--timeout",
        "T",
        f"for the trial's shell to get ready (default: {DEFAULT_TIMEOUT}s)",
        default=DEFAULT_TIMEOUT,
    ),
    examples=["", "--backend pty --json"],
)
def doctor(client: Client, args: argparse.Namespace) -> int:
    """check the state, the plugins and a trial launch"""
    with output.Progress("checking"):
        diagnosis = client.call(Diagnose(args.backend, args.timeout))
    if args.json:
        output.print_json(diagnosis)
    else:
        print(*_lines(diagnosis), sep="\n")
    return 0 if diagnosis.ok else 1


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        status = output.paint(f"{check.status:7}", _PAINTED_AS.get(check.status, ""))
        yield f"{status}  " + output.safe(f"{check.name:{width}}  {check.detail}")
        if check.remedy:
            yield " " * (width + 11) + output.safe(advice.addressed(check.remedy))
    if diagnosis.launches:
        yield "\nThe launch directories show these, oldest first:"
    for trace in diagnosis.launches:
        step = trace.run and f"{trace.run}:{trace.job}:{trace.step}"
        facts = (trace.id, step or trace.name, trace.program, trace.outcome)
        yield output.safe("  " + "  ".join(filter(None, facts)))
    yield "\nA launch should work." if diagnosis.ok else "\nA launch would fail."
