"""`launch`."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

from muxcore.api import launching
from muxcore.cli import output
from muxcore.cli.statuses import of_launch
from muxcore.errors import BadInput, MuxcoreError
from muxcore.launches import panes


def launch(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if any("=" not in pair for pair in args.env):
        raise BadInput("--env needs a name, an equals sign and a value, as in --env PORT=8000.")
    with output.Progress("waiting for the shell") as progress, _signals_cancel() as cancel:
        handle = launching.launch(
            command,
            backend=args.backend,
            name=args.name,
            cwd=args.cwd,
            env=dict(pair.split("=", 1) for pair in args.env),
            timeout=args.timeout,
            ready_delay=args.ready_delay,
            gate=not args.no_gate,
            close=args.close and not args.wait,
            progress=progress,
            cancel=cancel,
        )
    status = handle.status()
    output.note(f"started {status.id} in {status.backend} pane {status.pane}")
    if args.wait:
        if cancel.is_set():
            raise KeyboardInterrupt  # too late to revoke it, but the caller wants to leave
        return _see_through(handle, args)
    with _status_stands():
        if args.json:
            output.print_json(status)
        else:
            print(status.id)
    return 0


def _see_through(handle: launching.Launch, args: argparse.Namespace) -> int:
    with output.Progress("running"):
        status = handle.wait()
    text = None
    with _only_warn("no output"):
        text = _unseen_output(handle)
    if args.close and status.exit_code == 0:
        with _only_warn("the pane is still open"):
            handle.close()
    with _status_stands():
        if args.json:
            output.print_json(status, output=text)
        elif text:
            print(text)
    if status.exit_code is None:
        output.note(
            f"muxcore: launch {status.id} was {status.state}: {status.error or 'on request'}"
        )
    return of_launch(status)


def _unseen_output(handle: launching.Launch) -> str | None:
    if panes.is_viewed(handle._record()):
        return None
    text, has_start, has_end = panes.command_output(handle._journal, handle._record())
    if not has_start:
        output.note("muxcore: the pane no longer holds the start of the output")
    if not has_end:
        output.note("muxcore: the end of the output is not marked, so it may include the shell's")
    return text


@contextlib.contextmanager
def _only_warn(loss: str) -> Iterator[None]:
    """The command's status matters more than anything that goes wrong after it has ended."""
    try:
        yield
    except MuxcoreError as error:
        output.note(f"muxcore: {loss}: {error}")


@contextlib.contextmanager
def _status_stands() -> Iterator[None]:
    """Output that cannot be written is no failed launch: its caller would launch again."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        output.silence(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            output.note(f"muxcore: the command started, but this output was lost: {error}")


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
