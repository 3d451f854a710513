"""Stays with a launch until it has started or ended, and passes its outcome on."""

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
from muxcore.cli.invocation import Invocation
from muxcore.errors import LaunchFailed, MuxcoreError
from muxcore.model.documents import LaunchStatus


def run_here(cli: Invocation, request: verbs.launch.StartLaunch) -> int:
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


def see_through(cli: Invocation, launch_id: str, closes: bool) -> int:
    with output.Progress("running"):
        [report] = cli.call(verbs.wait.Wait([launch_id]))
    status = report.status
    assert isinstance(status, LaunchStatus)
    printed = False
    with output.status_stands():
        with only_warn("no output"):
            if not (sys.stdout.isatty() and cli.call(verbs.launch.IsViewed(launch_id))):
                pages.print_output(cli, launch_id, status if cli.args.json else None)
                printed = True
        if not printed:
            cli.show(status, None, output=None)
    if closes and status.exit_code == 0:
        with only_warn("the pane is still open"):
            cli.call(verbs.close.Close([launch_id]))
    if status.exit_code is None:
        cause = status.error or "on request"
        output.note(f"muxcore: launch {status.id} was {status.state}: {cause}")
    return output.status_of_launch(status)


@contextlib.contextmanager
def only_warn(loss: str) -> Iterator[None]:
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
