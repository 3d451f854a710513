"""The verbs that are no request: each starts a program, or prints a file.

Each imports its program only when it runs, since those are slow to load or need an extra.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import muxcore
from muxcore import verbs
from muxcore.cli import output
from muxcore.cli.invocation import Invocation
from muxcore.errors import BadInput
from muxcore.hints import hint
from muxcore.model.options import Duration, Option, seconds
from muxcore.system import paths
from muxcore.system.installed import install_command
from muxcore.verbs.request import Hosts, Task, Verb


class Program(Verb):
    hosts: ClassVar[Hosts] = "none"
    task: ClassVar[Task] = "for agents and other machines"

    def run(self, cli: Invocation) -> int:
        raise NotImplementedError


class Watch(Program):
    """Show a live dashboard, with whatever needs you on top."""

    verb = "watch"
    task = "look and wait"
    examples = ("", "--host build-1 --host build-2")
    hosts = "many"

    def run(self, cli: Invocation) -> int:
        from muxcore.watch.app import Dashboard

        # Textual draws on standard error.
        if not all(map(os.isatty, (0, 1, 2))) or os.environ.get("TERM") == "dumb":
            raise BadInput(
                f"watch needs a terminal. Use {hint('status')} or {hint('events', '--follow')}."
            )
        dashboard = Dashboard(_clients(cli))
        try:
            dashboard.run()
        finally:
            for line in dashboard.loose_ends():
                output.note(line)
        return dashboard.return_code or 0


class Web(Program):
    """Serve a page that shows what needs you, for a phone or a second screen.

    It prints its address. Whoever has the token in that address can run commands as you.
    """

    verb = "web"
    task = "look and wait"
    examples = ("", "--url https://box.example.ts.net", "--read-only --host build-1 --host build-2")
    hosts = "many"

    port: Annotated[int, Option("the port to listen on (8377), or 0 for any", "N")] = 8377
    listen: Annotated[str, Option("the address to listen on (127.0.0.1)", "ADDRESS")] = "127.0.0.1"
    url: Annotated[str | None, Option("its address behind a tunnel or a proxy", "URL")] = None
    read_only: Annotated[bool, Option("offer no action; such a page has its own token")] = False
    new_token: Annotated[
        bool, Option("replace the token, also in a running server; print the address, and exit")
    ] = False
    tls_cert: Annotated[str | None, Option("serve HTTPS with this certificate", "FILE")] = None
    tls_key: Annotated[str | None, Option("the certificate's private key", "FILE")] = None
    insecure: Annotated[bool, Option("listen beyond loopback with no TLS")] = False

    def run(self, cli: Invocation) -> int:
        with _needing_extra("web"):
            from muxcore.web import server
            from muxcore.web.access import Token

        hosts, state_dir = cli.args.hosts, cli.args.state_dir
        address = server.Address(
            self.listen, self.port, self.url, self.tls_cert, self.tls_key, self.insecure
        )
        # With --host, --state-dir is a path on the other machines.
        token = Token(paths.state_dir(None if hosts else state_dir), read_only=self.read_only)
        if self.new_token:
            origin = address.origin
            token.replace()
            server.announce(origin, token)
        else:
            clients = _clients(cli)
            server.serve(clients, address, token, read_only=self.read_only, note=output.note)
        return 0


class Mcp(Program):
    """Serve muxcore's verbs as MCP tools, on standard input and output."""

    verb = "mcp"
    examples = ("", "--read-only")
    hosts = "many"

    read_only: Annotated[bool, Option("offer only the tools that change nothing")] = False
    call_limit: Annotated[
        Duration, Option("reply by then, with how to go on waiting (45s)", "T")
    ] = 45

    def run(self, cli: Invocation) -> int:
        limit = seconds(self.call_limit, "call limit")
        with _needing_extra("mcp"):
            from muxcore.mcp.server import serve

        serve(cli.transports, read_only=self.read_only, limit=limit)
        return 0


class Skill(Program):
    """Print a SKILL.md that teaches an agent this command line."""

    verb = "skill"
    examples = ("> SKILL.md",)

    def run(self, cli: Invocation) -> int:
        print(Path(__file__).with_name("SKILL.md").read_text(), end="")
        return 0


class Worker(Program):
    """Run a fleet's jobs on this machine."""

    verb = "worker"
    examples = (
        "--temporal temporal.example:7233",
        "--temporal localhost:7233 --queue gpu --slots 1",
    )

    temporal: Annotated[str, Option("the Temporal server, as HOST:PORT", "ADDRESS")]
    queue: Annotated[
        str | None, Option("take the jobs with this `queue` (default: those with none)", "Q")
    ] = None
    slots: Annotated[int, Option("jobs at once (4)", "N")] = 4
    name: Annotated[
        str | None, Option("what `--host` calls this machine (default: its hostname)", "H")
    ] = None
    grace: Annotated[Duration, Option("how long a drain may take (15m)", "T")] = "15m"

    def run(self, cli: Invocation) -> int:
        from muxcore.temporal.records import DEFAULT_QUEUE
        from muxcore.temporal.worker import Settings, serve

        name = os.uname().nodename if self.name is None else self.name
        queue = DEFAULT_QUEUE if self.queue is None else self.queue
        settings = Settings(self.temporal, name, queue, self.slots, seconds(self.grace, "grace"))
        with output.Progress("working; Ctrl-C drains", keep_lines=True) as progress:
            has_drained = serve(muxcore.Client(cli.args.state_dir), settings, progress)
        return 0 if has_drained else output.INTERRUPTED


class Serve(Program):
    """Answer requests from another machine (--host runs this for you)."""

    verb = "serve"

    request: Annotated[
        str | None,
        Option("one request that needs the terminal, encoded", "REQUEST", positional=True),
    ] = None

    def run(self, cli: Invocation) -> int:
        from muxcore.transports import server

        if self.request is None:
            server.Server().serve()
        else:
            server.serve_one(self.request)
        return 0


class Completion(Program):
    """Print a shell's completion script."""

    verb = "completion"
    task = "set up"
    examples = ("zsh",)

    shell: Annotated[
        Literal["bash", "zsh", "fish", "tcsh"],
        Option("bash, zsh, fish or tcsh", "SHELL", positional=True),
    ]

    def run(self, cli: Invocation) -> int:
        from muxcore.cli import completion

        print(completion.script(self.shell))
        return 0


@contextlib.contextmanager
def _needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise BadInput(
            f"`muxcore {name}` needs the {name} extra ({error}). "
            f"Install it with: {install_command(extra=name)}"
        ) from None


def _clients(cli: Invocation) -> "list[muxcore.Client]":
    if not cli.args.hosts:
        cli.call(verbs.events.ReadEvents(after="now"))  # so damaged state gets its usual error
    return [muxcore.Client(cli.args.state_dir, host=host) for host in cli.args.hosts or [None]]


PROGRAMS = {program.verb: program for program in Program.__subclasses__()}
