"""`attach`: the caller's terminal, joined to a relay."""

import contextlib
import os
import re
import select
import socket
import termios
import tty

from muxcore.relay.host import wire
from muxcore.relay.host.terminal import RESET

# Ctrl-], also as the two extended keyboard protocols spell it.
_DETACH_KEY = re.compile(rb"\x1d|\x1b\[93;5(?::1)?u|\x1b\[27;5;93~")
_SIZE_POLL = 0.1  # seconds; a library may not install a handler for SIGWINCH


def view(relay: socket.socket) -> None:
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
