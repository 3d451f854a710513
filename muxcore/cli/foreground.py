"""The rendering of `launch`, which stays until the command has started or ended."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys
import threading
from collections.abc import Iterator

from muxcore import verbs
from muxcore.cli import output, pages
from muxcore.cli.invocation import JSON, Invocation, flag, rendering
from muxcore.errors import LaunchFailed, MuxcoreError
from muxcore.model.documents import LaunchStatus


@rendering(JSON, flag("--wait", "wait for the command, and exit with its status"))
def launch(cli: Invocation, request: verbs.launch.StartLaunch) -> int:
    request.is_awaited = cli.args.wait or request.place == "here"
    if request.place == "here":
        return _run_here(cli, request)
    closes = request.close
    request.close = closes and not cli.args.wait  # a waiter reads the pane first
    with (
        output.Progress("waiting for the shell") as progress,
        signals_cancel() as cancel,
    ):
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


def _run_here(cli: Invocation, request: verbs.launch.StartLaunch) -> int:
    """It ends as the command did, and prints nothing of its own unless --json asks."""
    try:
        with signals_cancel() as cancel:
            status = cli.call(request, progress=output.note, cancel=cancel)
    except LaunchFailed as error:
        if not (cause := error.status.error or "").startswith("cannot run "):
            raise
        output.note(f"muxcore: {cause}")
        cli.show(error.status, None)
        return 127 if ": not found" in cause or cause.endswith(": no such file") else 126
    with output.status_stands():
        cli.show(status, None)
    code, number = cli.call(verbs.launch.ReadEnding(status.id))
    if number:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the command has left its own
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return output.NO_STATUS if code is None else code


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
    return output.status_of_launch(status)


@contextlib.contextmanager
def _only_warn(loss: str) -> Iterator[None]:
    """The command's status matters more than anything that goes wrong after it has ended."""
    try:
        yield
    except MuxcoreError as error:
        output.note(f"muxcore: {loss}: {error}")


@contextlib.contextmanager
def signals_cancel() -> Iterator[threading.Event]:
    cancel = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda *_: cancel.set()) for number in heeded}
    try:
        yield cancel
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
