"""The protocol, on tmux."""

import contextlib
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from muxcore import BackendError, BadInput, CurrentCommand, Pane, PaneGone, SplitRequest
from muxcore.toolkit import ProcessId, Screen, complete_hang_up, inspect_terminal, recorder_command
from muxcore_tmux.calls import Call, directly, through_libtmux
from muxcore_tmux.client import Command, Declined, Replies, literal, only_if, private_file, run
from muxcore_tmux.placement import place

_SCREEN_FACTS = (
    "#{pane_height} #{cursor_y} #{cursor_x} #{keypad_cursor_flag} #{cursor_flag} #{pane_title}"
)


class TmuxBackend:
    types_at_once = True  # see `_type`

    def split(self, request: SplitRequest) -> Pane:
        placed = place(request)
        server, shell = (ProcessId.of(int(pid)) for pid in (placed.server_pid, placed.shell_pid))
        # After 3.6, tmux pastes Ctrl-U as "^U" unless it is given -S, which earlier ones reject.
        verbatim = "-rS" if re.search(r"\[-\w*S", placed.paste_usage) else "-r"
        details = {"socket": placed.socket, "shell": str(shell), "verbatim": verbatim}
        if request.will_record:  # that call to tmux can make the settings too
            details["title"] = request.title
        else:
            with contextlib.suppress(Declined):  # its shell has set a title, or has exited
                run(placed.socket, _keeping(placed.pane), *_naming(placed.pane, request.title))
        return Pane(placed.pane, str(server), details)

    def pane_of(self, pid: int, env: Mapping[str, str]) -> Pane | None:
        with contextlib.suppress(KeyError, ValueError, Declined):
            socket, server_pid, _ = env["TMUX"].rsplit(",", 2)
            run(socket, only_if(env["TMUX_PANE"], "#{pane_pid}", str(pid)))
            details = {"socket": socket, "shell": str(ProcessId.of(pid)), "verbatim": "-r"}
            return Pane(env["TMUX_PANE"], str(ProcessId.of(int(server_pid))), details)
        return None

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        with private_file(text) as path:
            self._type(pane, [(["load-buffer", path], paste)] if text else [])

    def enter_line(self, pane: Pane, line: str) -> None:
        # The line is no secret, so it may stand in tmux's arguments.
        pieces = ((line, True), ("\r", False))
        fills = [(["set-buffer", "--", text], paste) for text, paste in pieces if text]
        self._type(pane, fills)

    def exists(self, pane: Pane) -> bool:
        try:
            self._run(pane)
        except PaneGone:
            return False
        return True

    def close(self, pane: Pane) -> None:
        with contextlib.suppress(PaneGone):
            self._run(pane, ["kill-pane", "-t", pane.id])
            complete_hang_up(_shell(pane))

    def current_command(self, pane: Pane) -> CurrentCommand | None:
        return inspect_terminal(_shell(pane), lambda: self._cursor_line(pane))

    def capture(self, pane: Pane) -> str:
        [lines] = self._run(pane, ["capture-pane", "-p", "-J", "-S", "-", "-t", pane.id])
        return "".join(f"{line.rstrip()}\n" for line in lines).rstrip() + "\n"

    def screen(self, pane: Pane) -> Screen:
        return _screen(*self._run(pane, *_reading(pane), call=directly))

    def screens(self, panes: Sequence[Pane]) -> Mapping[Pane, Screen]:
        panes = [pane for pane in panes if _share_server(pane, panes[0])]
        commands = [command for pane in panes for command in _reading(pane)]
        with contextlib.suppress(Declined, PaneGone):
            if panes:
                replies = self._run(panes[0], *commands, call=directly)
                return dict(zip(panes, map(_screen, replies[::2], replies[1::2]), strict=True))
        return {}

    def record(self, pane: Pane, log: str) -> None:
        command = f"exec {shlex.join(recorder_command(log))}"
        # tmux expands both formats and strftime's sequences in it.
        command = literal(command).replace("%", "%%")
        needed, naming = [["pipe-pane", "-O", "-t", pane.id, command]], []
        if title := pane.details.get("title"):
            needed, naming = [_keeping(pane.id), *needed], _naming(pane.id, title)
        try:
            self._run(pane, *needed, *naming, call=directly)
        except Declined as error:
            if len(error.replies) <= len(needed):  # otherwise its shell has set a title
                raise

    def is_viewed(self, pane: Pane) -> bool:
        viewers = ["display-message", "-p", "-t", pane.id, "#{window_active_clients}"]
        return self._run(pane, viewers)[0][0] != "0"

    def attach(self, pane: Pane) -> None:
        socket = pane.details["socket"]
        inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == socket
        if not inside and not os.isatty(0):
            raise BadInput("attach needs a terminal. Use `capture` to read the pane.")
        self._run(pane, ["select-window", "-t", pane.id], ["select-pane", "-t", pane.id])
        if inside:
            self._run(pane, ["switch-client", "-t", pane.id])
            return
        env = {name: value for name, value in os.environ.items() if name != "TMUX"}
        if subprocess.call(["tmux", "-S", socket, "attach-session", "-t", pane.id], env=env):
            raise BackendError(f"tmux could not attach to pane {pane.id}; its message is above.")

    def own_pane(self) -> Pane | None:
        with contextlib.suppress(KeyError, ValueError):
            socket, server_pid, _ = os.environ["TMUX"].rsplit(",", 2)
            details = {"socket": socket, "shell": str(ProcessId.of(os.getpid()))}
            return Pane(os.environ["TMUX_PANE"], str(ProcessId.of(int(server_pid))), details)
        return None

    def go_to(self, pane: Pane) -> bool:
        self.attach(pane)
        return True

    def _type(self, pane: Pane, pieces: Sequence[tuple[Command, bool]]) -> None:
        """Each piece is a command that fills a buffer, and whether to bracket it.

        Buffers, because send-keys parses its text, is eaten by copy mode, and is copied to other
        panes by synchronize-panes.
        """
        if not _shell(pane).find():
            raise PaneGone("the pane's shell has exited")
        buffer = ["-b", f"muxcore-{os.urandom(8).hex()}"]
        flags = ["-d", pane.details["verbatim"], *buffer, "-t", pane.id]
        commands = []
        for (verb, *arguments), paste in pieces:
            commands.append([verb, *buffer, *arguments])
            # Pasting into a dead pane crashes tmux 3.3a and earlier, with all of its sessions.
            commands.append(only_if(pane.id, "#{pane_dead}", "0"))
            if paste:  # in copy mode, tmux forgets that the program asked for brackets
                commands.append(["copy-mode", "-q", "-t", pane.id])
            commands.append(["paste-buffer", *flags, *(["-p"] if paste else [])])
        commands.append(["set-option", "-p", "-u", "-t", pane.id, "remain-on-exit"])
        # tmux writes to the pane on the next turn of its loop, and might answer first. This timer,
        # which runs nothing, puts the answer off until after that turn.
        commands.append(["run-shell", "-d", "0"])
        try:
            self._run(pane, *commands, call=directly)
        except (Declined, PaneGone):
            with contextlib.suppress(Declined):  # it may hold a message
                run(pane.details["socket"], ["delete-buffer", *buffer])
            if not _shell(pane).find():
                raise PaneGone("the pane's shell has exited") from None
            raise

    def _cursor_line(self, pane: Pane) -> str:
        screen = self.screen(pane)
        return screen.rows[screen.cursor[0]]

    def _run(self, pane: Pane, *commands: Command, call: Call = through_libtmux) -> Replies:
        """Run commands only if the pane is still the one that was opened."""
        server = ProcessId.parse(pane.server)
        # Pane ids restart with the server, and a new one may have taken over the socket.
        same_pane = only_if(pane.id, "#{pid} #{pane_id}", f"{server.pid} {pane.id}")
        if server.find():
            try:
                return run(pane.details["socket"], same_pane, *commands, call=call)[1:]
            except Declined:
                if not os.path.exists(pane.details["socket"]) and _shell(pane).find():
                    raise BackendError(
                        f"tmux is running, but its socket {pane.details['socket']} was removed. "
                        f"`kill -USR1 {server.pid}` makes it again."
                    ) from None
                if commands and self.exists(pane):
                    raise
        raise PaneGone(f"tmux pane {pane.id} is gone")


def _keeping(pane: str) -> list[str]:
    """Until something is typed, keep the last words of a shell that exits."""
    return ["set-option", "-p", "-t", pane, "remain-on-exit", "on"]


def _naming(pane: str, title: str) -> list[list[str]]:
    is_new = only_if(pane, "#{pane_title}", "#{host}")
    return [is_new, ["select-pane", "-t", pane, "-T", literal(title)]]


def _share_server(pane: Pane, other: Pane) -> bool:
    """A server's identity is written differently for each of its panes."""
    server = ProcessId.parse(pane.server)
    return server.pid == ProcessId.parse(other.server).pid and server.find() is not None


def _reading(pane: Pane) -> list[Command]:
    return [
        ["display-message", "-p", "-t", pane.id, _SCREEN_FACTS],
        ["capture-pane", "-p", "-e", "-N", "-t", pane.id],
    ]


def _screen(facts: list[str], rows: list[str]) -> Screen:
    height, row, column, keys, visible, title = facts[0].split(" ", 5)
    styled = re.sub("[\x0e\x0f]", "", "\n".join(rows[: int(height)]))  # line-drawing shifts
    return Screen(styled, (int(row), int(column)), title, keys == "1", visible == "1")


def _shell(pane: Pane) -> ProcessId:
    return ProcessId.parse(pane.details["shell"])
