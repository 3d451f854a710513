"""`launch`. What it needs only once the command has started is imported then."""

import argparse
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from muxcore.cli import output
from muxcore.cli.parser import BACKEND, JSON, Once, argument, flag, verb
from muxcore.client import Client
from muxcore.client.launching import StartLaunch
from muxcore.errors import BadInput, MuxcoreError

LAUNCH_FLAGS = (
    BACKEND,
    argument("--cwd", "D", "the command's directory (default: this one)"),
    argument(
        "--env", "K[=V]", "add a variable; with no value, pass yours", action="append", default=[]
    ),
    argument("--timeout", "T", "give up if it has not started by then (60s)", default="60s"),
    argument("--ready-delay", "T", "wait before typing, with no gate (500ms)"),
    argument("--agent", "NAME", "the agent that it is, or none; with no COMMAND, start that agent"),
    argument("--prompt", "TEXT", "the agent's first prompt", action=Once),
    argument("--key", "K", "a repeat with this key gives the same one, and starts nothing"),
    argument("--place", "P", "split, window or background (default: a split, if there is room)"),
    argument("--session", "S", "the multiplexer's session to open the pane in"),
    flag("--no-log", "do not record its output"),
    flag("--no-gate", "type without waiting for an idle shell"),
)


@verb(
    JSON,
    argument("--name", "N", "a name to use as REF; refused while it is live"),
    *LAUNCH_FLAGS,
    flag("--wait", "wait for the command, and exit with its status"),
    flag("--close", "close the pane if the command succeeds"),
    argument("command", "-- COMMAND...", "its argv", nargs=argparse.REMAINDER),
    examples=[
        "--agent NAME --name fix --prompt 'Make the tests pass'",
        "--name server --env PORT=8000 -- ./serve",
        "--wait --close -- sh -c 'make && make test'",
    ],
)
def launch(client: Client, args: argparse.Namespace) -> int:
    """start a command in a new pane"""
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    close = args.close and not args.wait
    request = StartLaunch(tuple(command), name=args.name, close=close, **launch_options(args))
    with output.Progress("waiting for the shell") as progress, _signals_cancel() as cancel:
        status = client.call(request, progress=progress, cancel=cancel)
    output.note(f"started {status.id} in {status.backend} pane {status.pane}")
    if status.agent:
        _warn_of_agent(client, status.id)
    if args.wait:
        if cancel.is_set():
            raise KeyboardInterrupt  # too late to revoke it, but the caller wants to leave
        return _see_through(client, status.id, args)
    with output.status_stands():
        if args.json:
            output.print_json(status)
        else:
            print(status.id)
    return 0


def launch_options(args: argparse.Namespace) -> dict[str, Any]:
    """`LAUNCH_FLAGS`, as the fields of a request."""
    return {
        "backend": args.backend,
        "cwd": args.cwd,
        "env": _variables(args.env),
        "timeout": args.timeout,
        "ready_delay": args.ready_delay,
        "gate": not args.no_gate,
        "agent": args.agent,
        "prompt": args.prompt,
        "key": args.key,
        "place": args.place,
        "session": args.session,
        "log": not args.no_log,
    }


def _variables(pairs: list[str]) -> dict[str, str]:
    if any("=" not in pair and pair not in os.environ for pair in pairs):
        # Which one is not said, as it may be a secret that was meant to follow an equals sign.
        raise BadInput("--env needs NAME=VALUE, or the name of a variable that is set.")
    parts = (pair.partition("=") for pair in pairs)
    return {name: value if equals else os.environ[name] for name, equals, value in parts}


def _warn_of_agent(client: Client, launch_id: str) -> None:
    from muxcore.client.talking import AgentWarning

    with _only_warn("the agent was not checked"):
        if warning := client.call(AgentWarning(launch_id)):
            output.note(f"muxcore: warning: {warning}.")


def _see_through(client: Client, launch_id: str, args: argparse.Namespace) -> int:
    from muxcore.cli.statuses import of_launch
    from muxcore.client.handles import Launch
    from muxcore.client.looking import IsViewed

    handle = Launch(client, launch_id)
    with output.Progress("running"):
        status = handle.wait()
    printed = False
    with output.status_stands():
        with _only_warn("no output"):
            if not (sys.stdout.isatty() and client.call(IsViewed(launch_id))):
                from muxcore.cli.logs import print_output

                print_output(handle, status if args.json else None)
                printed = True
        if args.json and not printed:
            output.print_json(status, output=None)
    if args.close and status.exit_code == 0:
        with _only_warn("the pane is still open"):
            handle.close()
    if status.exit_code is None:
        output.note(
            f"muxcore: launch {status.id} was {status.state}: {status.error or 'on request'}"
        )
    return of_launch(status)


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
