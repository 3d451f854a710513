"""Opens a pane with the right environment, and first its session or its server if need be.

tmux builds a pane's environment from the server's, then the session's, then the `-e` flags. So a
pane has its caller's alone if the flags give all of that, and the session hides the rest.
"""

import contextlib
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from muxcore import BackendError, SplitRequest
from muxcore.toolkit import outside_environment
from muxcore_tmux.client import Command, Declined, literal, run, run_privately

BACKGROUND = "muxcore"
IS_OURS = "#{||:#{@muxcore},#{==:#{session_name}," + BACKGROUND + "}}"  # a session that we made
_SIZE = ["-x", "200", "-y", "50"]  # of a session that we make
_REPLY = "#{pane_id} #{pane_pid} #{pid} #{socket_path}"
# A server hands its environment to every later session, so it gets only what describes the user
# and the machine. The test kit finds its processes by the last of these.
_FOR_A_SERVER = re.compile(
    r"HOME|USER|LOGNAME|SHELL|PATH|TERM|TERMINFO(_DIRS)?|TZ|LANG|LANGUAGE|LC_[A-Z]+|LOCALE_ARCHIVE"
    r"|(TMUX_)?TMPDIR|XDG_[A-Z]+_(HOME|DIRS?)|MUXCORE_TEST_\w+"
)


class BadWindowName(BackendError):
    """This version of tmux does not allow the window's name."""


class Placed(NamedTuple):
    paste_usage: str  # the flags that this server's paste-buffer takes
    pane: str
    shell_pid: str
    server_pid: str
    socket: str


class Opener:
    """In a list of commands, the last is the one that opens the pane."""

    def __init__(self, socket: str | None, request: SplitRequest, window_name: str) -> None:
        self.socket, self.request = socket, request
        self._naming = ["-n", literal(window_name)]

    def new_window(self, session: str) -> Command:
        return ["new-window", "-t", f"{session}:", *self._naming]

    def window_in(self, session: str) -> Placed:
        with contextlib.suppress(Declined):
            return self._join_or_create(session)
        # Another launch made the session first, or the server was exiting with its last pane.
        import tenacity

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Declined),
            wait=tenacity.wait_exponential(multiplier=0.005),
            stop=tenacity.stop_before_delay(min(3, self.request.deadline - time.monotonic())),
            reraise=True,
        )(self._join_or_create, session)

    def with_servers_environment(self, commands: Sequence[Command]) -> Placed:
        return self._open(commands, self.request.env)

    def with_callers_environment(self, session: str, commands: Sequence[Command]) -> Placed:
        return self._hiding(self._inherited(session), session, commands)

    def _join_or_create(self, name: str) -> Placed:
        session = f"={name}"
        create = ["new-session", "-E", "-s", literal(name), *_SIZE]
        settings = [
            ["set-option", "-t", f"{session}:", "destroy-unattached", "off"],
            ["set-option", "-t", f"{session}:", "@muxcore", "1"],
        ]
        try:
            inherited = self._inherited(session)
        except Declined as error:
            if not error.replies:
                return self._start_server(session, [*create, *self._naming], settings)
            # A session's first pane gets all of the server's variables, so it is replaced at once.
            first = [*create, "-d", "-c", literal(self.request.cwd), "sleep", "10"]
            replace = ["new-window", "-k", "-t", f"{session}:^", *self._naming]
            return self._hiding(_names(error.replies[0]), session, [replace], [first, *settings])
        return self._hiding(inherited, session, [self.new_window(session)])

    def _start_server(self, session: str, create: Command, settings: Sequence[Command]) -> Placed:
        env = self._callers_environment()
        after = [
            *_each("-u", session, env),  # here -e has set the session's environment
            *settings,
            # tmux-resurrect would take a server's only pane for a spare one, and replace it.
            ["set-option", "-g", "@resurrect-never-overwrite", "on"],
            # tmux 3.2a ignores the size of a session's first window. A resize would also freeze
            # that size, so the option that it sets is undone.
            ["resize-window", "-t", f"{session}:", *_SIZE],
            ["set-option", "-w", "-u", "-t", f"{session}:", "window-size"],
        ]
        server = {k: v for k, v in outside_environment().items() if _FOR_A_SERVER.fullmatch(k)}
        return self._open([create], env, after, server)

    def _inherited(self, session: str) -> set[str]:
        """The variables to hide. What a person has set for a session of their own stays."""
        of_server, of_session, is_ours = run(
            self.socket,
            ["show-environment", "-g"],
            ["show-environment", "-t", f"{session}:"],
            ["display-message", "-p", "-t", f"{session}:", IS_OURS],
        )
        if is_ours[0] == "1":
            return _names(of_server) | _names(of_session)
        return _names(of_server) - _names(of_session)

    def _hiding(
        self,
        inherited: set[str],
        session: str,
        commands: Sequence[Command],
        before: Sequence[Command] = (),
    ) -> Placed:
        env = self._callers_environment()
        hidden = inherited - env.keys()
        *guards, last = commands
        steps = [*before, *guards, *_each("-r", session, hidden), last]
        try:
            return self._open(steps, env, _each("-u", session, hidden))
        except (Declined, BadWindowName):
            if hidden:
                with contextlib.suppress(Declined):
                    run_privately(self.socket, *_each("-u", session, hidden))
            raise

    def _callers_environment(self) -> dict[str, str]:
        env = outside_environment() | dict(self.request.env) | {"PWD": self.request.cwd}
        del env["TERM"]  # tmux sets its own
        return env

    def _open(
        self,
        commands: Sequence[Command],
        env: Mapping[str, str],
        after: Sequence[Command] = (),
        server: Mapping[str, str] | None = None,
    ) -> Placed:
        *before, last = ["list-commands", "paste-buffer"], *commands
        flags = ["-d", "-P", "-F", _REPLY, "-c", literal(self.request.cwd)]
        flags += [word for name, value in env.items() for word in ("-e", f"{name}={value}")]
        try:
            replies = run_privately(
                self.socket, *before, [*last, *flags], *after, start_with=server
            )
        except Declined as error:
            if "invalid window name" in str(error):
                raise BadWindowName(str(error)) from None
            if len(replies := error.replies) <= len(before):  # else the pane is there
                raise
        return Placed("".join(replies[0]), *replies[len(before)][0].split(" ", 3))


def _each(flag: str, session: str, names: Iterable[str]) -> list[Command]:
    return [["set-environment", flag, "-t", f"{session}:", "--", name] for name in names if name]


def _names(listing: Iterable[str]) -> set[str]:
    """Of the variables that `show-environment` lists, as NAME=VALUE or as -NAME."""
    return {found[1] for line in listing if (found := re.match(r"-?([^=\s]+)", line))}
