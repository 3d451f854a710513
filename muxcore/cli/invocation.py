"""One run of the command line, and how a verb declares its rendering."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from muxcore.cli import output
from muxcore.transports.local import Transport
from muxcore.verbs.request import Request

Argument = tuple[str, dict[str, Any]]  # as `add_argument` takes them


class Invocation:
    def __init__(self, args: argparse.Namespace, transports: Sequence[Transport]) -> None:
        self.args = args  # of a verb's options, it has only those that were given
        self.transports = transports  # one for each --host, or else one for a fleet or this machine
        self.call = transports[0].call

    def show(self, document: object, text: str | None, **extra: object) -> None:
        """Print a result: the document with --json, and otherwise the text, if there is any."""
        if self.args.json:
            output.print_json(document, **extra)
        elif text is not None:
            print(text)


Handler = Callable[[Invocation, Any], int]  # takes the verb's request, and gives an exit status


class Rendering(NamedTuple):
    handler: Handler
    arguments: Sequence[Argument]  # those that only the command line has


def argument(name: str, metavar: str, help: str, **settings: Any) -> Argument:
    return name, {"metavar": metavar, "help": help, **settings}


def flag(name: str, help: str) -> Argument:
    return name, {"action": "store_true", "help": help}


JSON = flag("--json", "print one JSON document, also on failure")


def rendering(*arguments: Argument) -> Callable[[Handler], Rendering]:
    """For a function that has its verb's name, in `renderings.py`."""
    return lambda handler: Rendering(handler, arguments)


@rendering(JSON)
def plainly(cli: Invocation, request: Request[Any]) -> int:
    """For a verb with no rendering of its own: a text as it is, and any other result as JSON."""
    result = cli.call(request)
    with output.status_stands():
        if isinstance(result, str) and not cli.args.json:
            print(output.safe(result.rstrip()))
        elif result is not None or cli.args.json:
            output.print_json({"result": result})
    return 0


class Once(argparse.Action):
    """For a flag of which a second would silently undo the first."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, option: str | None = None
    ) -> None:
        if getattr(namespace, self.dest, None) is not None:
            parser.error(f"{option} can be given only once")
        setattr(namespace, self.dest, value)
