"""The process behind a relayed pane. It starts the shell, and then serves it on a socket."""

import contextlib
import importlib
import os
import select
import signal
import socket
import sys
import termios
import time
import tty
from collections import deque
from typing import NamedTuple, Self

from muxcore.logs.recorder import Recorder
from muxcore.relay.wire import CHUNK, HEADLESS_SIZE, Channel, Message, pack, receive, to_bytes
from muxcore.terminal.emulator import PASTE_END, RESET, Terminal

_PATIENCE = 60.0  # seconds to wait for the launcher's order
_IUTF8 = 0x4000  # the same on Linux and macOS; termios lacks the name
LINGER = 5.0  # seconds for which the last screen of a shell that died at start-up can be captured
_SETTLING = 1.0  # seconds after which the launch is over, and a slow import holds nothing up
_MAX_UNSENT = 4 * CHUNK
_HINT = b"\x1b7\x1b[1;999H\x1b[16D\x1b[0;7m Ctrl-] detaches \x1b8"  # in the top right corner
_STOP_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}


def main(place: str, starter: str) -> None:
    mirrored = place == "mirrored"
    if not mirrored and os.fork():
        os._exit(0)  # the launcher reaps this process, and need not wait for its child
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
        launcher.sendall(pack(pid=os.getpid(), env=dict(os.environ) if mirrored else {}))
        order = receive(launcher, time.monotonic() + _PATIENCE)
        sys.path.extend(order["libraries"])

        import pexpect  # only now is it on the path

        size = termios.tcgetwinsize(0) if mirrored else HEADLESS_SIZE
        try:
            shell = pexpect.spawn(
                order["command"],
                cwd=order["cwd"],
                env=order["env"],
                dimensions=size,
                preexec_fn=_prepare_shell,
            )
        except (OSError, pexpect.ExceptionPexpect) as error:
            launcher.sendall(pack(error=str(error)))
            return

        if mirrored:
            os.chdir(order["cwd"])  # multiplexers open a pane's neighbours in its directory
            # Any keys so far were meant for the pane that had the focus before this one.
            termios.tcflush(0, termios.TCIFLUSH)

        with Server(order["socket"], shell.child_fd, size, 0 if mirrored else None) as server:
            launcher.sendall(pack(shell=shell.pid))
            launcher.close()
            server.run()
        os._exit(0)


def _prepare_shell() -> None:
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    modes = termios.tcgetattr(0)
    modes[tty.IFLAG] |= _IUTF8
    termios.tcsetattr(0, termios.TCSANOW, modes)


class Typing(NamedTuple):
    """Input on its way to the shell, with the caller who waits to hear that it got there."""

    rest: bytearray
    sender: Channel | None = None
    whole: bytes = b""


class Server:
    """The relay's loop. It sleeps in one `select` and never blocks anywhere else."""

    def __init__(self, path: str, pty: int, size: tuple[int, int], mirror: int | None) -> None:
        self.path = path
        self.pty = Channel(pty)
        self.terminal = Terminal(*size)
        self.typing: deque[Typing] = deque()
        self.callers: list[Channel] = []
        self.mirror = None if mirror is None else Channel(mirror)
        self.reads_mirror = True
        self.attached: Channel | None = None
        self.recorder: Recorder | None = None
        self.shows_hint = False  # until the first key
        self.was_sent_to = False
        self.ends_at: float | None = None
        self.loads_at: float | None = time.monotonic() + _SETTLING

    @property
    def viewer(self) -> Channel | None:
        """The one terminal that shows the pane. It sets the size and answers the queries."""
        return self.attached or self.mirror

    def __enter__(self) -> Self:
        self.signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (*_STOP_SIGNALS, signal.SIGCHLD, signal.SIGWINCH):
            signal.signal(number, lambda *_: None)
        self.listener = socket.create_server(self.path, family=socket.AF_UNIX)
        self.listener.setblocking(False)
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)
        self._drain_for_good()
        os.close(self.pty.descriptor)  # the kernel hangs up on the shell

    def run(self) -> None:
        self._handle_signals({signal.SIGCHLD, signal.SIGWINCH})  # they may have come already
        while self.ends_at is None or time.monotonic() < self.ends_at:
            ready = self._wait()
            if self.pty in ready:
                self._read_output()
            if self.mirror and self.mirror in ready:
                self._type(self.mirror.read())
            if self.listener in ready:
                with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
                    self.callers.append(Channel(self.listener.accept()[0].detach()))
            for caller in self.callers:
                try:
                    for request in caller.messages():
                        self._serve(caller, request)
                except Exception as error:  # a faulty request must not end the command
                    caller.unsent += pack(fault=repr(error))
            for caller in [caller for caller in self.callers if caller.ended]:
                self._forget(caller)
            if self.signals in ready:
                self._handle_signals(set(os.read(self.signals, CHUNK)))
            self._write_input()
            for channel in self._outlets():
                channel.flush()
            if self.loads_at and time.monotonic() >= self.loads_at:
                self._import_grid()
            if self.pty.ended:
                self._shell_ended()
            if self.mirror and self.mirror.ended:
                return

    def _import_grid(self) -> None:
        """Import it now, since muxcore may be reinstalled or removed before its first use."""
        self.loads_at = None
        with contextlib.suppress(Exception):  # whoever asks for the screen is told
            importlib.import_module("muxcore.terminal.grid")

    def _outlets(self) -> list[Channel]:
        return [*self.callers, self.mirror] if self.mirror else self.callers

    def _wait(self, longest: float | None = None) -> list[object]:
        readers: list[Channel | socket.socket | int] = [self.signals, self.listener]
        readers += self._outlets() if self.reads_mirror else self.callers
        writers = [channel for channel in self._outlets() if channel.unsent]
        if not self.pty.ended:
            if not self._mirror_is_behind():
                readers.append(self.pty)
            if self.typing:
                writers.append(self.pty)
        due = self.loads_at if self.ends_at is None else self.ends_at
        timeout = longest if due is None else max(due - time.monotonic(), 0)
        return [*select.select(readers, writers, [], timeout)[0]]

    def _mirror_is_behind(self) -> bool:
        """A multiplexer slows a program that outruns it, as it would with no relay between."""
        return bool(self.mirror and not self.attached and len(self.mirror.unsent) > _MAX_UNSENT)

    def _handle_signals(self, numbers: set[int]) -> None:
        if signal.SIGWINCH in numbers:
            self._fit_mirror()
        if signal.SIGCHLD in numbers and self.ends_at is None and os.waitpid(-1, os.WNOHANG)[0]:
            self._drain_for_good()
            self._shell_ended()
        if numbers & _STOP_SIGNALS:
            self.ends_at = 0

    def _shell_ended(self) -> None:
        self.pty.ended = True
        if self.ends_at is None:
            self.ends_at = time.monotonic() + (0 if self.was_sent_to else LINGER)

    def _serve(self, caller: Channel, request: Message) -> None:
        match request:
            case {"do": "capture"}:
                self._drain_output()
                caller.unsent += pack(text=self.terminal.screen().text())
            case {"do": "cursor_line"}:
                self._drain_output()
                caller.unsent += pack(text=self.terminal.screen().text_before_cursor())
            case _ if self.pty.ended:
                caller.unsent += pack(gone=True)
            case {"do": "screen"}:
                self._drain_output()
                caller.unsent += pack(**self.terminal.picture())
            case {"do": "record", "log": log}:
                self._end_recording()
                self.recorder = Recorder(log)
                caller.unsent += pack()
            case {"do": "send", "parts": parts}:
                self._drain_output()  # it may hold the request for bracketed paste
                data = b"".join(self.terminal.keys(to_bytes(text), paste) for text, paste in parts)
                self.typing.append(Typing(bytearray(data), caller, data))
                self.was_sent_to = True
            case {"do": "attach", "size": size}:
                self._attach(caller, size)
            case {"do": "resize", "size": size} if caller is self.attached:
                self._resize(*size)
            case {"do": "keys", "text": text}:
                self._type(to_bytes(text))
                if self.shows_hint and text and caller is self.attached:
                    self.shows_hint = False
                    self._redraw(caller)
            case {"do": action} if caller is not self.attached:
                caller.unsent += pack(fault=f"it was started by a muxcore that had no {action!r}")

    def _forget(self, caller: Channel) -> None:
        self.callers.remove(caller)
        os.close(caller.descriptor)
        # A sender that gave up was told that it failed, so the rest must never arrive.
        for typing in [typing for typing in self.typing if typing.sender is caller]:
            inside_paste = len(typing.rest) < len(typing.whole) and typing.whole.endswith(PASTE_END)
            if inside_paste:
                del typing.rest[: -len(PASTE_END)]
            else:
                typing.rest.clear()
        if caller is self.attached:
            self.attached = None
            if self.mirror:
                self._fit_mirror()
                self._redraw(self.mirror)

    def _attach(self, caller: Channel, size: list[int]) -> None:
        if self.attached:
            self.attached.ended = True
        elif self.mirror:
            self.mirror.unsent += RESET + b"\r\n[shown by `muxcore attach` elsewhere]"
        self.attached = caller
        self._resize(*size)
        self._redraw(caller, _HINT)
        self.shows_hint = True

    def _fit_mirror(self) -> None:
        if self.mirror and not self.attached:
            with contextlib.suppress(termios.error):  # its terminal is going
                self._resize(*termios.tcgetwinsize(self.mirror))

    def _resize(self, rows: int, columns: int) -> None:
        if rows and columns:
            self.terminal.resize(rows, columns)
            termios.tcsetwinsize(self.pty, (rows, columns))

    def _read_output(self) -> int:
        data = self.pty.read_all()
        self._record(data)
        if self.viewer:
            self.viewer.unsent += data
        with contextlib.suppress(Exception):  # the pane outlives a fault in its screen
            answers = self.terminal.feed(data, answer=self.viewer is None)
            if len(self.typing) < 1000:  # a program may ask for ever and never read
                self._type(answers)
        if self.attached and len(self.attached.unsent) > _MAX_UNSENT:
            self.attached.unsent.clear()  # an onlooker never stalls the command
            self._redraw(self.attached)
        return len(data)

    def _record(self, data: bytes) -> None:
        if self.recorder and data:
            with contextlib.suppress(Exception):  # the pane outlives a fault in its log
                if not self.recorder.runner_was_killed():
                    self.recorder.take(data)
                    if not self.recorder.is_done:
                        return
            self._end_recording()

    def _end_recording(self) -> None:
        recorder, self.recorder = self.recorder, None
        if recorder:
            with contextlib.suppress(OSError):
                recorder.close()

    def _drain_for_good(self) -> None:
        """The shell or the relay is ending, so a slow mirror is no reason to leave bytes unread."""
        for _ in range(2):
            self._read_output()
        self._end_recording()

    def _redraw(self, viewer: Channel, overlay: bytes = b"") -> None:
        with contextlib.suppress(Exception):
            viewer.unsent += self.terminal.redraw(overlay)

    def _drain_output(self) -> None:
        room = 2 * CHUNK  # more than a pty holds, and an end even if the program never pauses
        while room > 0 and not self._mirror_is_behind() and (count := self._read_output()):
            room -= count

    def _type(self, data: bytes) -> None:
        if data:
            self.typing.append(Typing(bytearray(data)))

    def _write_input(self) -> None:
        while self.typing and not self.pty.ended:
            rest, sender, _ = self.typing[0]
            del rest[: self.pty.write(rest)]
            if rest:
                return
            self.typing.popleft()
            if sender:
                sender.unsent += pack()
