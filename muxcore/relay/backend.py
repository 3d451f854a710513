"""Everything that a backend does with a pane whose relay is running."""

import contextlib
import os
import re
import select
import signal
import socket
import termios
import time
import tty
from collections.abc import Iterator
from pathlib import Path

from muxcore.errors import BackendError, BadInput, PaneGone
from muxcore.hints import hint
from muxcore.protocol import CurrentCommand, Pane
from muxcore.relay import wire
from muxcore.screen import Screen
from muxcore.system import processes
from muxcore.system.deadline import time_limit
from muxcore.system.processes import ProcessId
from muxcore.system.tty import inspect_terminal
from muxcore.terminal.emulator import RESET

# Ctrl-], also as the two extended keyboard protocols spell it.
_DETACH_KEY = re.compile(rb"\x1d|\x1b\[93;5(?::1)?u|\x1b\[27;5;93~")
_SIZE_POLL = 0.1  # seconds; a library may not install a handler for SIGWINCH


class RelayBackend:
    """Add `split`, and this is a backend with every optional capability."""

    types_at_once = True

    def send_keys(self, pane: Pane, text: str, *, paste: bool = False) -> None:
        _ask(pane, do="send", parts=[(text, paste)])

    def enter_line(self, pane: Pane, line: str) -> None:
        _ask(pane, do="send", parts=[(line, True), ("\r", False)])

    def exists(self, pane: Pane) -> bool:
        return bool(_relay(pane).find() and _shell(pane).find())

    def close(self, pane: Pane) -> None:
        relay = _relay(pane)
        relay.signal(signal.SIGTERM)
        relay.signal(signal.SIGCONT)
        if not processes.ends_within(relay, time_limit()):
            raise BackendError(f"pane {pane.id} did not close. Kill its relay, pid {relay.pid}.")
        Path(pane.details["socket"]).unlink(missing_ok=True)  # a killed relay leaves it behind

    def current_command(self, pane: Pane) -> CurrentCommand | None:
        if not _relay(pane).find():
            raise _gone(pane)
        return inspect_terminal(_shell(pane), lambda: _ask(pane, do="cursor_line")["text"])

    def capture(self, pane: Pane) -> str:
        return str(_ask(pane, do="capture")["text"])

    def screen(self, pane: Pane) -> Screen:
        reply = _ask(pane, do="screen")
        return Screen(cursor=tuple(reply.pop("cursor")), **reply)

    def record(self, pane: Pane, log: str) -> None:
        _ask(pane, do="record", log=wire.to_text(os.fsencode(log)))

    def attach(self, pane: Pane) -> None:
        if not self.exists(pane):
            raise _gone(pane)
        if not (os.isatty(0) and os.isatty(1)):
            raise BadInput(f"attach needs a terminal. Read the pane with {hint('capture', 'REF')}.")
        if _relay(pane).pid in (process.pid for process in processes.ancestors(os.getpid())):
            raise BadInput(f"this is pane {pane.id} already. Attach from another terminal.")
        with _connection(pane) as connection:
            _view(connection)


def _relay(pane: Pane) -> ProcessId:
    return ProcessId.parse(pane.server)


def _shell(pane: Pane) -> ProcessId:
    return ProcessId.parse(pane.details["shell"])


def _gone(pane: Pane) -> PaneGone:
    return PaneGone(f"pane {pane.id} has closed")


def _ask(pane: Pane, **request: object) -> wire.Message:
    deadline = time.monotonic() + time_limit()
    with _connection(pane) as connection:
        connection.sendall(wire.pack(**request))
        reply = wire.receive(connection, deadline)
    if reply.get("gone"):
        raise _gone(pane)
    if "fault" in reply:
        raise BackendError(f"the relay of pane {pane.id} failed at that: {reply['fault']}")
    return reply


@contextlib.contextmanager
def _connection(pane: Pane) -> Iterator[socket.socket]:
    if not _relay(pane).find():
        raise _gone(pane)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(time_limit())
            connection.connect(pane.details["socket"])
            yield connection
    except (TimeoutError, BlockingIOError) as error:
        raise BackendError(
            f"pane {pane.id} did not answer in time. Its program is not reading, "
            f"or its relay (pid {_relay(pane).pid}) is stopped."
        ) from error
    except OSError as error:
        if isinstance(error, ConnectionError) or processes.ends_within(_relay(pane), 1.0):
            raise _gone(pane) from error
        raise BackendError(
            f"cannot reach pane {pane.id} at {pane.details['socket']}: {error.strerror}. "
            f"Its command is unaffected; {hint('abort')} and {hint('close')} still work."
        ) from error


def _view(relay: socket.socket) -> None:
    """Pass keys and output through until the detach key, or until the relay hangs up."""
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        with contextlib.suppress(ConnectionError):
            _pass_through(relay)
    finally:
        with contextlib.suppress(OSError, termios.error):  # the terminal itself may have gone
            _show(RESET + b"\r\n")
            termios.tcsetattr(0, termios.TCSADRAIN, modes)


def _pass_through(relay: socket.socket) -> None:
    size = termios.tcgetwinsize(1)
    relay.sendall(wire.pack(do="attach", size=size))
    while True:
        ready = select.select([0, relay.fileno()], [], [], _SIZE_POLL)[0]
        if size != (size := termios.tcgetwinsize(1)):
            relay.sendall(wire.pack(do="resize", size=size))
        if relay.fileno() in ready:
            if not (output := relay.recv(wire.CHUNK)):
                return
            _show(output)
        if 0 in ready:
            keys, *after_detach = _DETACH_KEY.split(os.read(0, wire.CHUNK))
            relay.sendall(wire.pack(do="keys", text=wire.to_text(keys)))
            if after_detach or not keys:
                return


def _show(output: bytes) -> None:
    while output:
        output = output[os.write(1, output) :]
