"""How the verbs for plans and queues are shown."""

from __future__ import annotations

import shlex
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from muxcore import verbs
from muxcore.cli import output, statuses, tables
from muxcore.cli.invocation import JSON, Invocation, flag, rendering
from muxcore.hints import hint
from muxcore.model.documents import RunStatus

if TYPE_CHECKING:
    from muxcore.verbs.add import Add
    from muxcore.verbs.drain import Drain
    from muxcore.verbs.resume import Resume
    from muxcore.verbs.retry import Retry
    from muxcore.verbs.run import RunPlan
    from muxcore.verbs.schema import PlanSchema
    from muxcore.verbs.up import Up


@rendering(JSON, flag("--wait", "wait for the job, and exit as `wait` does"))
def add(cli: Invocation, request: Add) -> int:
    run = cli.call(request)
    if not cli.args.wait:
        return _name_job(cli, run)
    with output.Progress(f"waiting for {request.name}"):
        [report] = cli.call(verbs.wait.Wait([f"{run.id}:{request.name}"]))
    with output.status_stands():
        cli.show(report.status, tables.reports([report]))
    return statuses.of_report(report, may_go_on=False)


@rendering(JSON)
def up(cli: Invocation, request: Up) -> int:
    run = cli.call(request)
    is_stuck = run.state in ("parked", "aborted")
    with output.status_stands():
        cli.show(run, tables.run_summary(run) if is_stuck else tables.run_line(run))
    if run.state == "aborted" and run.plan.startswith("/"):
        anew = f"muxcore run --fresh --detach {shlex.quote(run.plan)}"
        output.note(f"run {run.id} was aborted, so nothing was started. To start anew: `{anew}`")
    return 0


@rendering(JSON)
def retry(cli: Invocation, request: Retry) -> int:
    return _name_job(cli, cli.call(request))


@rendering(JSON)
def run(cli: Invocation, request: RunPlan) -> int:
    began, request.dedicated = time.time(), True
    ctrl_c = "leaves it running" if cli.args.fleet else "drains"
    with output.Progress(f"driving {request.plan}; Ctrl-C {ctrl_c}", keep_lines=True) as progress:
        status = cli.call(request, progress=progress)
    if (status.ended_at or began) < began:
        output.note(f"run {status.id} had already ended. To run the plan anew, add --fresh.")
    return _conclude(cli, status, [status], request.detach)


@rendering(JSON)
def resume(cli: Invocation, request: Resume) -> int:
    request.dedicated = True
    with output.Progress(
        f"driving {request.ref or 'all'}; Ctrl-C drains", keep_lines=True
    ) as lines:
        runs, error, error_status = cli.call(request, progress=lines)
    if not runs:
        output.note("no run is interrupted, so there is nothing to resume.")
    index = {"launches": [], "runs": runs, **({"error": error} if error else {})}
    code = _conclude(cli, index if request.ref is None else runs[0], runs, request.detach)
    return error_status or code


@rendering(JSON)
def drain(cli: Invocation, request: Drain) -> int:
    asked = cli.call(request)
    run_id = cli.call(verbs.refs.Find(request.ref)).ref.partition(":")[0]
    if asked:
        output.note(f"run {run_id} is draining. {hint('wait', run_id)} returns when it has.")
    else:
        output.note(f"run {run_id} has no driver, so there is nothing to drain.")
    if cli.args.json:
        output.print_json(cli.call(verbs.status.Status(run_id)).status)
    return 0


@rendering()
def schema(cli: Invocation, request: PlanSchema) -> int:
    print(cli.call(request))
    return 0


def _name_job(cli: Invocation, run: RunStatus) -> int:
    with output.status_stands():
        cli.show(run, f"{run.id}:{run.jobs[0].name}")
    return 0


def _conclude(cli: Invocation, document: object, runs: Sequence[RunStatus], detached: bool) -> int:
    lines = [tables.run_line(each) if each.owner else tables.run_summary(each) for each in runs]
    with output.status_stands():
        cli.show(document, "\n".join(lines) or None)
    return max((statuses.of_run(each.state, may_go_on=detached) for each in runs), default=0)
