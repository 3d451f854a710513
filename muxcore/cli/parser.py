"""The table of verbs, and the parser. A verb's function declares its own flags and help."""

import argparse
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from muxcore import __version__
from muxcore.client import Client
from muxcore.errors import BadInput

# Each verb, and the module that has its function. They are listed in this order.
VERBS = {
    **dict.fromkeys(["launch"], "launching"),
    **dict.fromkeys(["status", "wait", "capture", "backends", "agents"], "looking"),
    **dict.fromkeys(["send"], "talking"),
    **dict.fromkeys(["attach", "abort", "close", "prune"], "acting"),
    **dict.fromkeys(["run", "resume", "drain"], "driving"),
    **dict.fromkeys(["completion"], "completion"),
}

_OVERVIEW = """\
Start a command in a terminal-multiplexer pane exactly once, or say that it did not start.

REF is an id, else the newest launch of that name, else a plan's path; RUN:JOB names one job.
A duration T is seconds, or like 500ms, 90s, 15m, 2h, 7d."""

_STATUSES = """\
examples:
  muxcore launch --name tests -- pytest -q
  muxcore wait tests && muxcore capture tests
  muxcore run plan.toml --detach

exit status:
  0 done   1 failed, parked or not confirmed   2 bad input   3 refused   4 corrupt or newer state
  5 the agent is blocked   69 a host is down   75 interrupted with work left   124 timed out
  125 the command gave no status. `wait` and `--wait` give the command's own."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


Handler = Callable[[Client, argparse.Namespace], int]
Argument = tuple[str, dict[str, Any]]


class Verb(NamedTuple):
    handler: Handler  # its docstring is the verb's summary
    arguments: Sequence[Argument]
    examples: Sequence[str]


def verb(*arguments: Argument, examples: Sequence[str]) -> Callable[[Handler], Verb]:
    return lambda handler: Verb(handler, arguments, examples)


def argument(name: str, metavar: str, help: str, **options: Any) -> Argument:
    return name, {"metavar": metavar, "help": help, **options}


def flag(name: str, help: str) -> Argument:
    return name, {"action": "store_true", "help": help}


def ref(count: str | None = None) -> Argument:
    return argument("ref", "REF", "an id, a name, a plan or RUN:JOB", nargs=count)


JSON = flag("--json", "print one JSON document, also on failure")
BACKEND = argument("--backend", "B", "default: the multiplexer around you; see `muxcore backends`")
_BEFORE_OR_AFTER_THE_VERB = (
    argument("--state-dir", "D", "where the journal is (default: $MUXCORE_STATE_DIR)"),
    flag("--verbose", "log what muxcore does to standard error; also -v"),
)


def parse(words: Sequence[str]) -> argparse.Namespace:
    # Only the verbs that were mentioned are imported, unless all are to be listed.
    mentioned = [] if words[:1] in (["-h"], ["--help"]) else [w for w in VERBS if w in words]
    parser = build_parser(mentioned or list(VERBS))
    # argparse is not told of -v, or it would take a message such as "-v please" for that flag.
    args, others = parser.parse_known_args(words)
    args.verbose |= "-v" in others
    if unknown := [word for word in others if word != "-v"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def build_parser(names: Sequence[str] = tuple(VERBS)) -> Parser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = Parser("muxcore", description=_OVERVIEW, epilog=_STATUSES, formatter_class=raw)
    parser.add_argument("--version", action="version", version=f"muxcore {__version__}")
    for option, settings in _BEFORE_OR_AFTER_THE_VERB:
        parser.add_argument(option, **settings)
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)
    for name in names:
        found: Verb = getattr(importlib.import_module(f"muxcore.cli.{VERBS[name]}"), name)
        examples = "\n".join(f"  muxcore {name} {line}".rstrip() for line in found.examples)
        sub = verbs.add_parser(
            name,
            help=found.handler.__doc__,
            description=found.handler.__doc__,
            epilog=f"examples:\n{examples}",
            formatter_class=raw,
            allow_abbrev=False,
        )
        sub.set_defaults(handler=found.handler)
        for option, settings in found.arguments:
            sub.add_argument(option, **settings)
        for option, settings in _BEFORE_OR_AFTER_THE_VERB:
            sub.add_argument(option, **settings, default=argparse.SUPPRESS)
    return parser
