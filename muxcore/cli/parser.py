"""The parser. Each verb's flags are made from the options of its request."""

import argparse
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from muxcore import __version__, verbs
from muxcore.cli import foreground
from muxcore.cli.invocation import Argument, Once, Rendering, argument, flag, plainly
from muxcore.cli.programs import PROGRAMS, Program
from muxcore.errors import BadInput
from muxcore.model.options import Declared, declared
from muxcore.verbs.request import Task, Verb

VERBS = (*verbs.names(), *PROGRAMS)

_OVERVIEW = """\
Run coding agents unattended in terminal panes, and get back tested, merged work.
Any command starts exactly once, or muxcore says that it did not start.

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


_HOST = argument("--host", "H", "do it on that machine, through ssh", action="append", default=[])
_TEMPORAL = argument("--temporal", "ADDRESS", "do it on that Temporal server's fleet", dest="fleet")
_PLAIN_FLAGS = ("-h", "--help", "-v", "--version")
_BEFORE_OR_AFTER_THE_VERB = (
    argument("--state-dir", "D", "where the journal is (default: $MUXCORE_STATE_DIR)"),
    flag("--verbose", "log what muxcore does to standard error; also -v"),
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def parse(words: Sequence[str]) -> argparse.Namespace:
    try:
        return _parse(words)
    except BadInput as error:
        raise _slip_in(words) or error from None


def as_verb(args: argparse.Namespace) -> Verb:
    """The request, or the program, that the parsed words stand for."""
    given = {
        each.name: getattr(args, each.name) for each in declared(args.verb) if each.name in args
    }
    if "env" in given:
        given["env"] = _variables(given["env"])
    verb: Verb = args.verb(**given)
    return verb


def load(name: str) -> type[Verb]:
    return PROGRAMS.get(name) or verbs.load(name)


def rendering_of(verb: type[Verb]) -> Rendering:
    if issubclass(verb, Program):
        return Rendering(lambda cli, program: int(program.run(cli)), ())
    found = foreground.launch if verb.verb == "launch" else _renderings().get(verb.verb)
    return found if isinstance(found, Rendering) else plainly


def _renderings() -> Mapping[str, object]:
    from muxcore.cli import renderings  # late, so that no launch waits for all the others

    return vars(renderings)


def arguments_of(verb: type[Verb]) -> list[Argument]:
    options = sorted(declared(verb), key=lambda each: each.name == "argv")  # which takes the rest
    takes_rest = sum(each.option.positional for each in options) == 1
    own = [_argument(each, takes_rest) for each in options]
    return [*rendering_of(verb).arguments, *own, *([_TEMPORAL] if verb.spans_fleet else [])]


def build_parser(names: Sequence[str] = VERBS) -> Parser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = Parser("muxcore", description=_OVERVIEW, epilog=_STATUSES, formatter_class=raw)
    parser.add_argument("--version", action="version", version=f"muxcore {__version__}")
    for option, settings in _BEFORE_OR_AFTER_THE_VERB:
        parser.add_argument(option, **settings)
    parser.add_argument(_HOST[0], **_HOST[1], dest="hosts")
    known = list(map(load, names))
    subparsers = parser.add_subparsers(
        title="verbs",
        description="\n".join(_by_task(known)),
        metavar="VERB",
        help="one of those; `muxcore VERB --help` has its flags and examples",
        required=True,
    )
    for verb in known:
        examples = "\n".join(f"  muxcore {verb.verb} {line}".rstrip() for line in verb.examples)
        sub = subparsers.add_parser(
            verb.verb,
            description=_summary(verb),
            epilog=f"examples:\n{examples}",
            formatter_class=raw,
            allow_abbrev=False,
        )
        sub.set_defaults(verb=verb, fleet=None, json=False)
        for option, settings in arguments_of(verb):
            sub.add_argument(option, **settings)
        for option, settings in _BEFORE_OR_AFTER_THE_VERB:
            sub.add_argument(option, **settings, default=argparse.SUPPRESS)
        sub.add_argument(_HOST[0], **_HOST[1], dest="more_hosts")
    return parser


def _argument(field: Declared, takes_rest: bool) -> Argument:
    """An option that is not given is left out, so that the request's own default holds."""
    option, origins = field.option, [get_origin(kind) or kind for kind in field.kinds]
    name = option.flag or f"--{field.name.replace('_', '-')}"
    settings: dict[str, Any] = {"default": argparse.SUPPRESS, "help": option.help}
    if origins == [bool]:
        if field.default:
            name, settings["help"] = f"--no-{name[2:]}", f"do not {option.help}"
        return name, settings | {
            "action": "store_false" if field.default else "store_true",
            "dest": field.name,
        }
    settings["metavar"] = option.metavar
    is_list = origins[0] in (Sequence, Mapping)
    if int in origins:
        settings["type"] = int if len(origins) == 1 else number
    if not option.positional:
        action = Once if option.once else "append" if is_list else "store"
        return name, settings | {
            "action": action,
            "dest": field.name,
            "required": field.is_required,
        }
    if origins == [Literal]:
        settings["choices"] = get_args(field.kinds[0])
    if field.name == "argv" and takes_rest:
        return field.name, settings | {"nargs": argparse.REMAINDER, "default": []}
    count = ("+" if is_list else None) if field.is_required else ("*" if is_list else "?")
    return field.name, settings | {"nargs": count}


def number(text: str) -> int | Literal["now"]:
    """argparse uses this function's name in its complaint."""
    return "now" if text == "now" else int(text)


def _variables(pairs: list[str]) -> dict[str, str]:
    if any("=" not in pair and pair not in os.environ for pair in pairs):
        # Which one is not said, as it may be a secret that was meant to follow an equals sign.
        raise BadInput("--env needs NAME=VALUE, or the name of a variable that is set.")
    parts = (pair.partition("=") for pair in pairs)
    return {name: value if equals else os.environ[name] for name, equals, value in parts}


def _slip_in(words: Sequence[str]) -> BadInput | None:
    """A misspelt verb or flag, of which argparse would report only the consequences."""

    def guess(wrong: str, known: Iterable[str]) -> str:
        import difflib  # only a mistake needs it

        close = difflib.get_close_matches(wrong[:100], known, 1, 0.7)
        return f" Did you mean {close[0]}?" if close else ""

    flags = dict([*_BEFORE_OR_AFTER_THE_VERB, _HOST, *(flag(name, "") for name in _PLAIN_FLAGS)])
    name, rest = "", itertools.takewhile("--".__ne__, words)
    for word in rest:
        option = word.partition("=")[0]
        if option in flags:
            if option == word and flags[option].get("action") != "store_true":
                next(rest, None)
        elif name and option == _TEMPORAL[0]:
            return BadInput(
                f"{name} cannot span a fleet, so it takes no --temporal. To act on one of the "
                "fleet's machines, give --host."
            )
        elif word.startswith("-"):
            if " " not in option and (advice := guess(option, flags)):
                return BadInput(f"{name or 'muxcore'} has no flag {option}.{advice}")
            if not name:
                return BadInput(
                    f"muxcore itself has no flag {option[:100]}. Put a verb's flags after the verb."
                )
        elif name == "launch":  # the rest is its command
            break
        elif not name and word not in VERBS:
            advice = guess(word, VERBS)
            return BadInput(f"there is no verb {word[:100]!r}.{advice} See `muxcore --help`.")
        elif not name:
            name = word
            flags.update(each for each in arguments_of(load(name)) if each[0].startswith("-"))
    return None


def _parse(words: Sequence[str]) -> argparse.Namespace:
    # Only the verbs that were mentioned are imported, unless all are to be listed.
    before_command = list(itertools.takewhile("--".__ne__, words))
    is_help = words[:1] in (["-h"], ["--help"])
    mentioned = [] if is_help else [name for name in VERBS if name in before_command]
    parser = build_parser(mentioned or VERBS)
    # argparse is not told of -v, or it would take a message such as "-v please" for that flag.
    words, command = _without_command_of_add(words)
    args, others = parser.parse_known_args(words)
    if command:
        args.argv = command
    elif getattr(args, "argv", [])[:1] == ["--"]:
        del args.argv[0]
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


def _summary(verb: type[Verb]) -> str:
    first = (verb.__doc__ or "").partition("\n")[0].rstrip(".")
    return first[:1].lower() + first[1:]


def _by_task(known: Sequence[type[Verb]]) -> Iterator[str]:
    if len(known) > 1:
        order = ["launch", *_renderings(), *VERBS]
        known = sorted(known, key=lambda verb: order.index(verb.verb))
    for task in get_args(Task):
        yield task
        yield from (f"  {verb.verb:12}{_summary(verb)}" for verb in known if verb.task == task)
