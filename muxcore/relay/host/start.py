"""A relay's first moments: call the launcher back, take its order and start the shell."""

import contextlib
import os
import select
import signal
import socket
import sys
import termios
import time
import tty

from . import wire

_PATIENCE = 60.0
_IUTF8 = 0x4000  # the same on Linux and macOS; termios lacks the name


def main(place: str, starter: str) -> None:
    mirrored = place == "mirrored"
    if not mirrored and os.fork():
        os._exit(0)  # the launcher reaps this process now, and owes the orphan nothing
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with contextlib.suppress(OSError):  # another relay came first, or the launcher has left
        _run(starter, mirrored)
    os._exit(0)  # pexpect's own clean-up would sleep, then kill the shell


def _run(starter: str, mirrored: bool) -> None:
    if mirrored:
        tty.setraw(0, termios.TCSANOW)
    with socket.socket(socket.AF_UNIX) as launcher:
        launcher.connect(starter)
        while mirrored and not all(termios.tcgetwinsize(0)):
            if select.select([launcher], [], [], 0.005)[0]:
                return  # the pane never got a place, and the launcher has moved on
        launcher.sendall(wire.pack(pid=os.getpid(), env=dict(os.environ) if mirrored else {}))
        order = wire.receive(launcher, time.monotonic() + _PATIENCE)
        sys.path.extend(order["libraries"])

        import pexpect

        size = termios.tcgetwinsize(0) if mirrored else wire.HEADLESS_SIZE
        try:
            shell = pexpect.spawn(
                order["command"],
                cwd=order["cwd"],
                env=order["env"],
                dimensions=size,
                preexec_fn=_prepare_shell,
            )
        except (OSError, pexpect.ExceptionPexpect) as error:
            launcher.sendall(wire.pack(error=str(error)))
            return

        if mirrored:
            os.chdir(order["cwd"])  # multiplexers open a pane's neighbours in its directory
            termios.tcflush(
                0, termios.TCIFLUSH
            )  # keys meant for the pane that focus was taken from

        from .server import Server

        with Server(order["socket"], shell.child_fd, size, mirrored) as server:
            launcher.sendall(wire.pack(shell=shell.pid))
            launcher.close()
            server.run()
        os._exit(0)


def _prepare_shell() -> None:
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    modes = termios.tcgetattr(0)
    modes[tty.IFLAG] |= _IUTF8
    termios.tcsetattr(0, termios.TCSANOW, modes)
