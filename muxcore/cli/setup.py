"""How the verbs that check the set-up are shown. A diagnosis can be pasted into a bug report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from muxcore.cli import output, tables
from muxcore.cli.invocation import JSON, Invocation, rendering

if TYPE_CHECKING:
    from muxcore.doctor.findings import Diagnosis
    from muxcore.verbs.agents import ListAgents
    from muxcore.verbs.backends import ListBackends
    from muxcore.verbs.doctor import Diagnose


_PAINTED_AS = {"ok": "done", "warning": "pending", "problem": "failed"}


@rendering(JSON)
def doctor(cli: Invocation, request: Diagnose) -> int:
    with output.Progress("checking"):
        diagnosis = cli.call(request)
    cli.show(diagnosis, "\n".join(_lines(diagnosis)))
    return 0 if diagnosis.ok else 1


@rendering(JSON)
def backends(cli: Invocation, request: ListBackends) -> int:
    reports = cli.call(request)
    cli.show({"backends": reports}, tables.backends(reports))
    return 0


@rendering(JSON)
def agents(cli: Invocation, request: ListAgents) -> int:
    reports = cli.call(request)
    cli.show({"agents": reports}, tables.agents(reports))
    return 0


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        status = output.paint(f"{check.status:7}", _PAINTED_AS.get(check.status, ""))
        yield f"{status}  " + output.safe(f"{check.name:{width}}  {check.detail}")
        if check.remedy:
            yield " " * (width + 11) + output.safe(check.remedy)
    if diagnosis.launches:
        yield "\nThe launch directories show these, oldest first:"
    for trace in diagnosis.launches:
        step = trace.run and f"{trace.run}:{trace.job}:{trace.step}"
        facts = (trace.id, step or trace.name, trace.program, trace.outcome)
        yield output.safe("  " + "  ".join(filter(None, facts)))
    yield "\nA launch should work." if diagnosis.ok else "\nA launch would fail."
