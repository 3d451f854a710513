"""The protocol, on tmux."""

import contextlib
import os
import re
import subprocess
from collections.abc import Sequence

from muxcore import BackendError, BadInput, CurrentCommand, Pane, PaneGone, SplitRequest
from muxcore.toolkit import ProcessId, complete_hang_up, inspect_terminal
from muxcore_tmux.client import Declined, literal, only_if, run
from muxcore_tmux.placement import place


class TmuxBackend:
    def split(self, request: SplitRequest) -> Pane:
        placed = place(request)
        server, shell = (ProcessId.of(int(pid)) for pid in (placed.server_pid, placed.shell_pid))
        usage = []
        with contextlib.suppress(Declined):  # its shell has exited already, as callers will find
            usage = run(
                placed.socket,
                # Until something is typed, keep the last words of a shell that exits.
                ["set-option", "-p", "-t", placed.pane, "remain-on-exit", "on"],
                ["select-pane", "-t", placed.pane, "-T", literal(request.title)],
                ["list-commands", "paste-buffer"],
            )
        # After 3.6, tmux pastes Ctrl-U as "^U" unless it is given -S, which earlier ones reject.
        verbatim = "-rS" if re.search(r"\[-\w*S", "".join(usage)) else "-r"
        details = {"socket": placed.socket, "shell": str(shell), "verbatim": verbatim}
        return Pane(placed.pane, str(server), details)

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        import tempfile

        # Through a file, because arguments are public, limited in size and cannot hold NUL.
        with tempfile.NamedTemporaryFile(prefix="muxcore-") as file:
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            load = ["load-buffer", literal(file.name)]
            self._type(pane, [(load, paste)] if text else [])

    def submit_line(self, pane: Pane, line: str) -> None:
        pieces = (("\x15", False), (line, True), ("\r", False))
        self._type(pane, [(["set-buffer", "--", text], paste) for text, paste in pieces if text])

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

    def current_command(self, pane: Pane) -> CurrentCommand:
        return inspect_terminal(_shell(pane), lambda: self._cursor_line(pane))

    def capture(self, pane: Pane) -> str:
        lines = self._run(pane, ["capture-pane", "-p", "-J", "-S", "-", "-t", pane.id])
        return "".join(f"{line.rstrip()}\n" for line in lines).rstrip() + "\n"

    def is_viewed(self, pane: Pane) -> bool:
        viewers = ["display-message", "-p", "-t", pane.id, "#{window_active_clients}"]
        return self._run(pane, viewers) != ["0"]

    def attach(self, pane: Pane) -> None:
        socket = pane.details["socket"]
        inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == socket
        if not inside and not os.isatty(0):
            raise BadInput("attach needs a terminal. Use `muxcore capture` to read the pane.")
        self._run(pane, ["select-window", "-t", pane.id], ["select-pane", "-t", pane.id])
        if inside:
            self._run(pane, ["switch-client", "-t", pane.id])
            return
        env = {name: value for name, value in os.environ.items() if name != "TMUX"}
        if subprocess.call(["tmux", "-S", socket, "attach-session", "-t", pane.id], env=env):
            raise BackendError(f"tmux could not attach to pane {pane.id}; its message is above.")

    def _type(self, pane: Pane, pieces: Sequence[tuple[list[str], bool]]) -> None:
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
        try:
            self._run(pane, *commands, ["set-option", "-p", "-u", "-t", pane.id, "remain-on-exit"])
        except (Declined, PaneGone):
            with contextlib.suppress(Declined):  # it may hold a message
                run(pane.details["socket"], ["delete-buffer", *buffer])
            if not _shell(pane).find():
                raise PaneGone("the pane's shell has exited") from None
            raise

    def _cursor_line(self, pane: Pane) -> str:
        cursor, *screen = self._run(
            pane,
            ["display-message", "-p", "-t", pane.id, "#{cursor_y}"],
            ["capture-pane", "-p", "-t", pane.id],
        )
        return screen[int(cursor)] if int(cursor) < len(screen) else ""

    def _run(self, pane: Pane, *commands: Sequence[str]) -> list[str]:
        """Run commands only if the pane is still the one that was opened."""
        server = ProcessId.parse(pane.server)
        # Pane ids restart with the server, and a new one may have taken over the socket.
        same_pane = only_if(pane.id, "#{pid} #{pane_id}", f"{server.pid} {pane.id}")
        if server.find():
            try:
                return run(pane.details["socket"], same_pane, *commands)[1:]
            except Declined:
                if not os.path.exists(pane.details["socket"]) and _shell(pane).find():
                    raise BackendError(
                        f"tmux is running, but its socket {pane.details['socket']} was removed. "
                        f"`kill -USR1 {server.pid}` makes it again."
                    ) from None
                if commands and self.exists(pane):
                    raise
        raise PaneGone(f"tmux pane {pane.id} is gone")


def _shell(pane: Pane) -> ProcessId:
    return ProcessId.parse(pane.details["shell"])
