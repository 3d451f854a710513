"""The table of verbs, and the parser. A verb's function declares its own flags and help."""

import argparse
import importlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from muxcore import __version__
from muxcore.client import Client
from muxcore.errors import BadInput

if TYPE_CHECKING:
    from muxcore.dialling import Ssh

# The verbs by task, as `--help` lists them, each with the module that has its function.
_TASKS = {
    "start and stop": {
        "launch": "launching", "abort": "acting", "close": "acting", "prune": "acting",
    },
    "talk": {"send": "talking", "ask": "talking", "keys": "talking", "attach": "acting"},
    "look and wait": {
        "status": "looking", "wait": "looking", "logs": "logs", "capture": "looking",
        "events": "events", "watch": "watch",
    },
    "plans and queues": {
        "up": "queueing", "add": "queueing", "retry": "queueing", "run": "driving",
        "resume": "driving", "drain": "driving", "schema": "queueing",
    },
    "for agents and other machines": {
        "mcp": "mcp", "skill": "mcp", "worker": "fleet", "serve": "hosts",
    },
    "set up": {
        "doctor": "doctor", "backends": "looking", "agents": "looking", "completion": "completion",
    },
}  # fmt: skip
VERBS = {name: module for verbs in _TASKS.values() for name, module in verbs.items()}

_OVERVIEW = """\
Start a command in a terminal-multiplexer pane exactly once, or say that it did not start.

REF is an id, else the newest launch of that name, else a plan's path; RUN:JOB names one job.
A duration T is seconds, or like 500ms, 90s, 15m, 2h, 7d."""

_STATUSES = """\
examples:
  muxcore launch --name tests -- pytest -q
  muxcore wait tests; muxcore logs tests
  muxcore up plan.toml && muxcore watch

exit status:
  0 done   1 failed, parked, no match or not confirmed   2 bad input   3 refused
  4 corrupt or newer state   5 the agent is blocked   69 a host is down
  75 interrupted with work left   124 timed out
  125 the command gave no status, or may yet run. `wait` and `--wait` give the command's own."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


class Once(argparse.Action):
    """For a flag of which a second would silently undo the first."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, option: str | None = None
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option} can be given only once")
        setattr(namespace, self.dest, value)


Handler = Callable[[Client, argparse.Namespace], int]
Hosts = Literal["one", "many", "none"]  # how many a verb can take
Argument = tuple[str, dict[str, Any]]


class Verb(NamedTuple):
    handler: Handler  # its docstring is the verb's summary
    arguments: Sequence[Argument]
    examples: Sequence[str]
    hosts: Hosts


def verb(
    *arguments: Argument, examples: Sequence[str], hosts: Hosts = "one"
) -> Callable[[Handler], Verb]:
    return lambda handler: Verb(handler, arguments, examples, hosts)


def argument(name: str, metavar: str, help: str, **options: Any) -> Argument:
    return name, {"metavar": metavar, "help": help, **options}


def flag(name: str, help: str) -> Argument:
    return name, {"action": "store_true", "help": help}


def ref(count: str | None = None) -> Argument:
    return argument("ref", "REF", "an id, a name, a plan or RUN:JOB", nargs=count)


JSON = flag("--json", "print one JSON document, also on failure")
BACKEND = argument("--backend", "B", "default: the multiplexer around you; see `muxcore backends`")
_HOST = argument("--host", "H", "do it on that machine, through ssh", action="append", default=[])
_TEMPORAL = argument("--temporal", "ADDRESS", "do it on that Temporal server's fleet", dest="fleet")
_ON_A_FLEET = ("run", "status", "wait", "abort", "retry")
_PLAIN_FLAGS = ("-h", "--help", "-v", "--version")
_BEFORE_OR_AFTER_THE_VERB = (
    argument("--state-dir", "D", "where the journal is (default: $MUXCORE_STATE_DIR)"),
    flag("--verbose", "log what muxcore does to standard error; also -v"),
)


def parse(words: Sequence[str]) -> argparse.Namespace:
    try:
        return _parse(words)
    except BadInput as error:
        raise _slip_in(words) or error from None


def _slip_in(words: Sequence[str]) -> BadInput | None:
    """A misspelt verb or flag, of which argparse would report only the consequences."""
    import difflib

    def guess(wrong: str, known: Iterable[str]) -> str:
        close = difflib.get_close_matches(wrong[:100], known, 1, 0.7)
        return f" Did you mean {close[0]}?" if close else ""

    flags = dict([*_BEFORE_OR_AFTER_THE_VERB, _HOST, *(flag(name, "") for name in _PLAIN_FLAGS)])
    name, rest = "", itertools.takewhile("--".__ne__, words)
    for word in rest:
        option = word.partition("=")[0]
        if option in flags:
            if option == word and flags[option].get("action") != "store_true":
                next(rest, None)
        elif not name and option == "--json":
            return BadInput("--json is a verb's flag. Put --json after the verb.")
        elif word.startswith("-"):
            if " " not in option and (advice := guess(option, flags)):
                return BadInput(f"{name or 'muxcore'} has no flag {option}.{advice}")
            if not name:  # the next word may be its value, and no verb
                break
        elif name == "launch":  # the rest is its command
            break
        elif not name and word not in VERBS:
            advice = guess(word, VERBS)
            return BadInput(f"there is no verb {word[:100]!r}.{advice} See `muxcore --help`.")
        elif not name:
            name = word
            flags.update(each for each in _load(name).arguments if each[0].startswith("-"))
            flags.update([_TEMPORAL] if name in _ON_A_FLEET else [])
    return None


def _load(name: str) -> Verb:
    found: Verb = getattr(importlib.import_module(f"muxcore.cli.{VERBS[name]}"), name)
    return found


def _parse(words: Sequence[str]) -> argparse.Namespace:
    # Only the verbs that were mentioned are imported, unless all are to be listed.
    mentioned = [] if words[:1] in (["-h"], ["--help"]) else [w for w in VERBS if w in words]
    parser = build_parser(mentioned or list(VERBS))
    # argparse is not told of -v, or it would take a message such as "-v please" for that flag.
    words, command = _without_command_of_add(words)
    args, others = parser.parse_known_args(words)
    if command:
        args.command = command
    args.verbose |= "-v" in others
    if unknown := [word for word in others if word != "-v"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.hosts = list(dict.fromkeys(args.hosts + args.more_hosts))
    if len(args.hosts) > {"none": 0, "one": 1, "many": len(args.hosts)}[args.verb.hosts]:
        parser.error(f"that verb takes {'one' if args.verb.hosts == 'one' else 'no'} --host")
    if args.hosts and args.fleet is not None:
        parser.error("--host and --temporal name different places. Give one of them")
    if args.fleet is not None and args.state_dir is not None:
        parser.error("a fleet's runs are in Temporal, so --state-dir does not apply. Leave it out")
    if args.fleet is not None and "--grace" in (word.partition("=")[0] for word in words):
        parser.error("on a fleet it is workers that drain. Give --grace to `muxcore worker`")
    if not args.hosts and args.verb.hosts != "none" and os.environ.get("MUXCORE_HOST"):
        args.hosts = [os.environ["MUXCORE_HOST"]]
    return args


def _without_command_of_add(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """argparse cannot keep a command whole when flags stand between it and another positional."""
    pairs = zip(["", *words], words, strict=False)
    verbs = (
        word for last, word in pairs if word in VERBS and last not in ("--state-dir", "--host")
    )
    cut = words.index("--") if "--" in words and next(verbs, None) == "add" else len(words)
    return words[:cut], words[cut + 1 :]


def clients(args: argparse.Namespace, ssh: "Ssh | None" = None) -> list[Client]:
    """One for each host that was named, or else one for a fleet or for this machine."""
    if args.fleet is not None:
        from muxcore.temporal import Fleet

        return [Fleet(args.fleet)]
    return [Client(args.state_dir, host=host, _ssh=ssh) for host in args.hosts or [None]]


def build_parser(names: Sequence[str] = tuple(VERBS)) -> Parser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = Parser("muxcore", description=_OVERVIEW, epilog=_STATUSES, formatter_class=raw)
    parser.add_argument("--version", action="version", version=f"muxcore {__version__}")
    for option, settings in _BEFORE_OR_AFTER_THE_VERB:
        parser.add_argument(option, **settings)
    parser.add_argument(_HOST[0], **_HOST[1], dest="hosts")
    known = {name: _load(name) for name in names}
    verbs = parser.add_subparsers(
        title="verbs",
        description="\n".join(_by_task(known)),
        metavar="VERB",
        help="one of those; `muxcore VERB --help` has its flags and examples",
        required=True,
    )
    for name, found in known.items():
        examples = "\n".join(f"  muxcore {name} {line}".rstrip() for line in found.examples)
        sub = verbs.add_parser(
            name,
            description=found.handler.__doc__,
            epilog=f"examples:\n{examples}",
            formatter_class=raw,
            allow_abbrev=False,
        )
        sub.set_defaults(verb=found, fleet=None)
        for option, settings in found.arguments:
            sub.add_argument(option, **settings)
        for option, settings in _BEFORE_OR_AFTER_THE_VERB:
            sub.add_argument(option, **settings, default=argparse.SUPPRESS)
        sub.add_argument(_HOST[0], **_HOST[1], dest="more_hosts")
        if name in _ON_A_FLEET:
            sub.add_argument(_TEMPORAL[0], **_TEMPORAL[1])
    return parser


def _by_task(known: Mapping[str, Verb]) -> Iterator[str]:
    for task, names in _TASKS.items():
        yield task
        yield from (f"  {name:12}{known[name].handler.__doc__}" for name in names if name in known)
