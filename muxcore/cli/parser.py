"""Every verb, flag and line of help."""

import argparse
from typing import NoReturn

from muxcore import __version__
from muxcore.errors import BadInput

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
  75 interrupted with work left   124 timed out   125 the command gave no status
  `wait` and `--wait` give the command's own."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def build_parser() -> Parser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = Parser("muxcore", description=_OVERVIEW, epilog=_STATUSES, formatter_class=raw)
    parser.add_argument("--version", action="version", version=f"muxcore {__version__}")
    verbs = parser.add_subparsers(title="verbs", metavar="VERB", required=True)

    def verb(handler: str, summary: str, *examples: str, json: bool = True) -> Parser:
        name = handler.partition(".")[2]
        epilog = "examples:\n" + "\n".join(f"  muxcore {name} {line}".rstrip() for line in examples)
        sub = verbs.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            formatter_class=raw,
            allow_abbrev=False,
        )
        sub.set_defaults(handler=handler)
        if json:
            _flag(sub, "--json", "print one JSON document, also on failure")
        return sub

    sub = verb(
        "launching.launch",
        "start a command in a new pane",
        "--name server --env PORT=8000 -- ./serve",
        "--wait --close -- sh -c 'make && make test'",
    )
    _backend(sub)
    sub.add_argument("--name", metavar="N", help="a name to use as REF; refused while it is live")
    sub.add_argument("--cwd", metavar="D", help="the command's directory (default: this one)")
    sub.add_argument("--env", metavar="K=V", action="append", default=[], help="add a variable")
    _duration(sub, "--timeout", "give up if it has not started by then (default: 60s)", "60s")
    _duration(sub, "--ready-delay", "wait before typing, with no gate (default: 500ms)")
    _flag(sub, "--no-gate", "type without waiting for an idle shell")
    _flag(sub, "--wait", "wait for the command, and exit with its status")
    _flag(sub, "--close", "close the pane if the command succeeds")
    sub.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="its argv")

    sub = verb(
        "looking.status", "list everything, or show one thing in detail", "", "plan.toml --json"
    )
    _ref(sub, "?")
    _flag(sub, "--all", "list the older launches and runs too")

    sub = verb(
        "looking.wait", "wait for launches, runs or jobs", "build docs --any", "agent --idle 10s"
    )
    _ref(sub, "+")
    _flag(sub, "--any", "return when the first ends, and name it")
    _duration(sub, "--idle", "also return once the screen has been still this long")
    _duration(sub, "--timeout", "give up, stopping nothing (default: never)")

    _ref(verb("looking.capture", "print a pane's screen and scrollback", "tests", json=False))

    sub = verb(
        "acting.send",
        "send a message to a running command or a job",
        "agent --when-ready 'Run the tests first'",
        "plan.toml:fix --follow-up - < review.txt",
        "agent -- --text-that-looks-like-a-flag",
    )
    _ref(sub)
    sub.add_argument("text", metavar="TEXT", help="the message, or - to read standard input")
    _flag(sub, "--when-ready", "first wait for a full-screen program to take the terminal")
    _flag(sub, "--follow-up", "pass it to the step's continue_with after its command succeeds")
    _duration(sub, "--timeout", "how long to wait for it to be read (default: 30s)", "30s")

    _ref(verb("acting.attach", "show a pane on this terminal", "agent", json=False))
    _ref(
        verb("acting.abort", "stop commands and their descendants", "server", "plan.toml:fix"), "+"
    )
    _ref(verb("acting.close", "close panes whose commands have ended", "tests"), "+")

    sub = verb("acting.prune", "forget ended records whose panes are gone", "--older-than 7d")
    _duration(sub, "--older-than", "keep those that ended more recently", "0")

    sub = verb("driving.run", "drive a plan, or resume its unfinished run", "plan.toml --detach")
    sub.add_argument("plan", metavar="PLAN", help="a TOML file of jobs and steps")
    _backend(sub)
    _flag(sub, "--fresh", "abort the plan's earlier run and start anew")
    _driver(sub)

    sub = verb(
        "driving.resume", "resume a run, or every interrupted one", "", "plan.toml --retry fix"
    )
    _ref(sub, "?")
    _flag(sub, "--takeover", "replace a live driver")
    sub.add_argument("--retry", metavar="JOB", action="append", default=[], help="restart its step")
    _driver(sub)

    sub = verb("driving.drain", "ask a driver to finish what is in flight and leave", "plan.toml")
    _ref(sub)
    _duration(sub, "--grace", "how long it may take (default: the driver's own)")

    verb("looking.backends", "list the backends and what each can do", "")

    sub = verb("completion.completion", "print a shell's completion script", "zsh", json=False)
    sub.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    return parser


def _flag(parser: Parser, name: str, help: str) -> None:
    parser.add_argument(name, action="store_true", help=help)


def _duration(parser: Parser, name: str, help: str, default: str | None = None) -> None:
    parser.add_argument(name, metavar="T", default=default, help=help)


def _ref(parser: Parser, count: str | None = None) -> None:
    parser.add_argument("ref", metavar="REF", nargs=count, help="an id, a name, a plan or RUN:JOB")


def _backend(parser: Parser) -> None:
    help = "default: the multiplexer around you, else tmux, else pty"
    parser.add_argument("--backend", metavar="B", help=help)


def _driver(parser: Parser) -> None:
    _flag(parser, "--detach", "drive in the background, and return at once")
    _duration(parser, "--grace", "how long a drain may take (default: 15m)", "15m")
