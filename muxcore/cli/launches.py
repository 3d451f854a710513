"""How the verbs that start and stop are shown."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from muxcore import verbs
from muxcore.cli import output, pages, statuses, tables
from muxcore.cli.invocation import JSON, Invocation, flag, rendering
from muxcore.errors import MuxcoreError
from muxcore.hints import hint
from muxcore.model.documents import LaunchStatus

if TYPE_CHECKING:
    from muxcore.verbs.abort import Abort
    from muxcore.verbs.close import Close
    from muxcore.verbs.launch import StartLaunch
    from muxcore.verbs.prune import Prune


@rendering(JSON, flag("--wait", "wait for the command, and exit with its status"))
def launch(cli: Invocation, request: StartLaunch) -> int:
    closes = request.close
    request.close = closes and not cli.args.wait  # a waiter reads the pane first
    with output.Progress("waiting for the shell") as progress, _signals_cancel() as cancel:
        status = cli.call(request, progress=progress, cancel=cancel)
    output.note(f"started {status.id} in {status.backend} pane {status.pane}")
    with _only_warn("the agent was not checked"):
        if status.agent and (warning := cli.call(verbs.launch.AgentWarning(status.id))):
            output.note(f"muxcore: warning: {warning}.")
    if cli.args.wait:
        if cancel.is_set():
            raise KeyboardInterrupt  # too late to revoke it, but the caller wants to leave
        return _see_through(cli, status.id, closes)
    with output.status_stands():
        cli.show(status, status.id)
    return 0


@rendering(JSON)
def abort(cli: Invocation, request: Abort) -> int:
    reports = cli.call(request)
    cli.show(tables.index_of(reports), tables.reports(reports))
    return 0


@rendering(JSON)
def close(cli: Invocation, request: Close) -> int:
    cli.show(tables.index_of(cli.call(request)), None)
    return 0


@rendering(JSON)
def prune(cli: Invocation, request: Prune) -> int:
    result = cli.call(request)
    example = {kept.reason: kept.ref for kept in result.kept}
    lines = [f"forgot {len(result.pruned)} record(s)"]
    for reason, count in Counter(kept.reason for kept in result.kept).items():
        lines.append(f"kept {count} {_why_kept(reason, example[reason], request)}")
    cli.show(result, "\n".join(lines))
    return 0


def _why_kept(reason: str, ref: str, request: Prune) -> str:
    age = ["--older-than", str(request.older_than)] if request.older_than else []
    return {
        "pane_open": f"with open panes. To close those too: {hint('prune', '--close', *age)}",
        "pane_in_use": f"whose panes now run something else, such as {ref}. "
        f"To prune that one and leave its pane: {hint('prune', ref)}",
        "backend_failed": f"whose multiplexer does not answer, such as {ref}. "
        f"To prune that one all the same: {hint('prune', ref)}",
        "unfinished": f"with work left, such as {ref}. "
        f"To give that one up: {hint('abort', ref, then=['prune', ref])}",
    }[reason]


def _see_through(cli: Invocation, launch_id: str, closes: bool) -> int:
    with output.Progress("running"):
        [report] = cli.call(verbs.wait.Wait([launch_id]))
    status = report.status
    assert isinstance(status, LaunchStatus)
    printed = False
    with output.status_stands():
        with _only_warn("no output"):
            if not (sys.stdout.isatty() and cli.call(verbs.launch.IsViewed(launch_id))):
                pages.print_output(cli, launch_id, status if cli.args.json else None)
                printed = True
        if not printed:
            cli.show(status, None, output=None)
    if closes and status.exit_code == 0:
        with _only_warn("the pane is still open"):
            cli.call(verbs.close.Close([launch_id]))
    if status.exit_code is None:
        cause = status.error or "on request"
        output.note(f"muxcore: launch {status.id} was {status.state}: {cause}")
    return statuses.of_launch(status)


@contextlib.contextmanager
def _only_warn(loss: str) -> Iterator[None]:
    """The command's status matters more than anything that goes wrong after it has ended."""
    try:
        yield
    except MuxcoreError as error:
        output.note(f"muxcore: {loss}: {error}")


@contextlib.contextmanager
def _signals_cancel() -> Iterator[threading.Event]:
    cancel = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda *_: cancel.set()) for number in heeded}
    try:
        yield cancel
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
