"""Runs a launch in the caller's own terminal, as if its command had been typed there.

The caller itself is the relay, and so the job that the person's shell knows. The command gets a
terminal of its own, on which `runner/leader.py` stands in for a shell. That inner terminal ends
with the command, so no message can reach the person's shell.

A command whose input or output is redirected shares the terminal with the rest of its pipeline.
It is not relayed: it stays in the caller's job, and has no pane.
"""

import contextlib
import os
import select
import signal
import socket
import stat
import subprocess
import termios
import tty
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from muxcore.errors import BackendError, PaneGone
from muxcore.logs.recorder import Recorder
from muxcore.protocol import Pane, SplitRequest
from muxcore.relay.backend import RelayBackend
from muxcore.relay.host import Server
from muxcore.relay.wire import CHUNK, HEADLESS_SIZE, Channel
from muxcore.screen import Screen
from muxcore.system import code
from muxcore.system.paths import runtime_dir
from muxcore.system.processes import ProcessId
from muxcore.terminal.emulator import RESET

_FG, _BG = signal.SIGUSR1, signal.SIGUSR2  # as the leader has them
_OF_KEYS = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = _OF_KEYS | {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_LOOK_INTERVAL = 0.1  # `fg` on a job that is already running sends no signal
_LARGEST_BUFFER = 1 << 20  # more than a pipe or a terminal holds
_LEAVING = 3.0  # seconds for the leader to end


class HereBackend(RelayBackend):
    """For other processes. The pane is a person's own, so it is never opened or closed."""

    def split(self, request: SplitRequest) -> Pane:
        raise BackendError("no pane can be opened in a person's own terminal.")

    def close(self, pane: Pane) -> None:
        pass

    def capture(self, pane: Pane) -> str:
        if not self.exists(pane) or _is_suspended(pane):
            raise PaneGone(f"pane {pane.id} no longer shows the launch")
        return super().capture(pane)

    def screen(self, pane: Pane) -> Screen:
        self._check(pane)
        return super().screen(pane)

    def attach(self, pane: Pane) -> None:
        self._check(pane)
        super().attach(pane)

    def _check(self, pane: Pane) -> None:
        """A relay that is suspended would keep its caller waiting."""
        if not self.exists(pane):
            raise PaneGone(f"pane {pane.id} no longer shows the launch")
        if _is_suspended(pane):
            raise BackendError(f"the launch is suspended. Type `fg` in pane {pane.id}.")


def _is_suspended(pane: Pane) -> bool:
    relay = ProcessId.parse(pane.server).find()
    return bool(relay and relay.state == "T")


class OwnTerminal(contextlib.ExitStack):
    """In its `with` block, call `start`, and `serve` once the command runs.

    It handles signals, so it needs the main thread. Leaving the block undoes everything.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__()
        self._env = env
        self.leader: subprocess.Popen[bytes] | None = None
        self.recorder: Recorder | None = None
        self._relay: _Relay | None = None
        self._copies: dict[int, int] = {}  # for each pipe of ours, the stream that it stands for
        self._signals: list[int] = []
        self._pid = 0

    def record(self, log: str) -> None:
        self.recorder = Recorder(log)
        self.callback(self.recorder.close)

    def start(self, folder: Path) -> Pane | None:
        """Start the runner of the launch that has this directory."""
        self.callback(self._reap)
        if _is_terminal(0) and _is_terminal(1):
            return self._start_relayed(folder)
        self._start_unrelayed(folder)
        return None

    def has_ended(self) -> bool:
        return self.leader is not None and self.leader.poll() is not None

    def serve(self, pid: int) -> None:
        """Returns when the command, which has that pid, has ended, or the terminal has closed."""
        self._pid = pid
        if self._relay:
            self._relay.serve(pid, self.recorder)
        else:
            self._copy_output()

    def _start_relayed(self, folder: Path) -> Pane:
        try:  # opened anew, as the shell shares the flags of the descriptors that it gave
            outer = os.open(os.ttyname(0), os.O_RDWR | os.O_NOCTTY)
        except OSError:  # it belongs to another user, as after `su`
            outer = os.open("/dev/tty", os.O_RDWR)
        self.callback(os.close, outer)
        rows, columns = termios.tcgetwinsize(outer)
        size, (pty, inner) = (rows or 24, columns or 80), os.openpty()
        path = str(runtime_dir() / f"{folder.name}.pane")
        self._relay = relay = self.enter_context(_Relay(path, pty, size, outer))
        self._catch({*_PASSED_ON, *relay.SIGNALS}, relay.note)
        with open(inner, "rb") as terminal:
            termios.tcsetwinsize(terminal, size)
            if is_in_front := _is_in_front(outer):  # if not, the modes are those of a prompt
                termios.tcsetattr(terminal, termios.TCSANOW, termios.tcgetattr(outer))
            streams = {} if _is_terminal(2) else {2: os.dup(2)}
            place = "foreground" if is_in_front else "background"
            relay.leader = self._spawn(folder, place, os.dup(outer), streams, inner)
            self._mark(*["gap"] * len(streams), f"start {size[0]} {size[1]} {os.ttyname(inner)}")
        details = {"socket": path, "shell": str(ProcessId.of(relay.leader.pid))}
        return Pane(os.ttyname(0).removeprefix("/dev/"), str(ProcessId.of(os.getpid())), details)

    def _start_unrelayed(self, folder: Path) -> None:
        """Only a pipe can be copied to the log without the command's noticing."""
        self._catch({*_PASSED_ON, signal.SIGHUP}, self._pass_on)
        piped = [number for number in (1, 2) if self.recorder and _is_pipe(number)]
        streams = {number: os.dup(number) for number in range(3) if number not in piped}
        for number in piped:
            if number == 2 and 1 in piped and os.path.sameopenfile(1, 2):
                streams[2] = os.dup(streams[1])  # one pipe keeps their order
            else:
                reader, streams[number] = os.pipe()
                self._copies[reader] = number
        self._ended, held = os.pipe()
        self.callback(self._close_pipes)
        self._spawn(folder, "unrelayed", held, streams, subprocess.DEVNULL)
        self._mark(*["gap"] * (len(piped) < 2), "start {} {} /dev/null".format(*HEADLESS_SIZE))

    def _spawn(
        self, folder: Path, place: str, own: int, streams: Mapping[int, int], terminal: int
    ) -> "subprocess.Popen[bytes]":
        """It takes over the descriptors in `own` and `streams`."""
        package = code.path_of(Path(__file__)).parents[1]
        imported = [str(package / name) for name in ("runner", "system")]
        script = f"import sys; sys.path[:0] = {imported!a}; import leader; leader.main()"
        redirections = [f"{number}={source}" for number, source in streams.items()]
        try:
            self.leader = subprocess.Popen(
                [code.PYTHON, "-SI", "-c", script, folder, place, str(own), *redirections],
                stdin=terminal,
                stdout=terminal,
                stderr=terminal,
                env=self._env,
                pass_fds=[own, *streams.values(), *_inherited()],
                start_new_session=place != "unrelayed",
            )
        finally:
            for descriptor in (own, *streams.values()):
                os.close(descriptor)
        return self.leader

    def _close_pipes(self) -> None:
        for descriptor in (self._ended, *self._copies):
            os.close(descriptor)

    def _reap(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self.leader:
                self.leader.wait(_LEAVING)

    def _catch(self, numbers: Iterable[int], handler: Callable[[int], None]) -> None:
        """What the caller was told to ignore, the command must ignore too."""
        for number in numbers:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGCHLD:
                earlier = signal.signal(number, lambda caught, _: handler(caught))
                self.callback(signal.signal, number, earlier or signal.SIG_DFL)

    def _mark(self, *marks: str) -> None:
        for mark in marks:
            if self.recorder:
                self.recorder.obey(mark)

    def _pass_on(self, number: int) -> None:
        if not self._pid:
            self._signals.append(number)
        elif not (number in _OF_KEYS and _has_keyboard()):  # a key signals the command too
            with contextlib.suppress(OSError):
                os.kill(self._pid, number)

    def _copy_output(self) -> None:
        for number in self._signals:
            with contextlib.suppress(OSError):
                os.kill(self._pid, number)
        while self._ended not in (ready := select.select([self._ended, *self._copies], [], [])[0]):
            for reader in ready:
                self._copy(reader)
        self._pid = 0
        for reader in list(self._copies):
            room = _LARGEST_BUFFER
            while room > 0 and reader in self._copies and select.select([reader], [], [], 0)[0]:
                room -= self._copy(reader)
        self._mark("end")
        for reader, number in self._copies.items():  # the command has left a process behind
            copier = ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"]
            subprocess.call(copier, stdin=reader, stdout=number, stderr=subprocess.DEVNULL)

    def _copy(self, reader: int) -> int:
        rest = data = os.read(reader, CHUNK)
        if self.recorder:
            self.recorder.take(data.replace(b"\n", b"\r\n"))  # as a terminal would have it
        with contextlib.suppress(OSError):
            while rest:
                select.select([], [self._copies[reader]], [])
                with contextlib.suppress(BlockingIOError):
                    rest = rest[os.write(self._copies[reader], rest) :]
        if rest or not data:  # if its reader has gone, the command finds its own pipe broken
            del self._copies[reader]
            os.close(reader)
        return len(data)


class _Relay(Server):
    """A mirrored relay that gives its terminal back whenever the command stops or ends."""

    SIGNALS = (signal.SIGHUP, signal.SIGTSTP, signal.SIGCONT, signal.SIGCHLD, signal.SIGWINCH)
    leader: "subprocess.Popen[bytes]"

    def __init__(self, path: str, pty: int, size: tuple[int, int], outer: int) -> None:
        super().__init__(path, pty, size, outer)
        assert self.mirror
        self._outer = self.mirror
        self._modes: list[Any] | None = None  # the person's, while the terminal is raw
        self._pid = 0
        self._was_continued = self._was_interrupted = self._has_styled = False

    def __enter__(self) -> Self:
        self.signals, self._wake = os.pipe()
        for end in (self.signals, self._wake):
            os.set_blocking(end, False)
        # With it, a signal that another thread receives wakes this one too.
        self._earlier_wake = signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        self.listener = socket.create_server(self.path, family=socket.AF_UNIX)
        self.listener.setblocking(False)
        return self

    def __exit__(self, *_: object) -> None:
        self._give_back()
        Path(self.path).unlink(missing_ok=True)
        self.listener.close()
        signal.set_wakeup_fd(self._earlier_wake)
        callers = (caller.descriptor for caller in self.callers)
        for descriptor in (*callers, self.pty.descriptor, self.signals, self._wake):
            os.close(descriptor)

    def note(self, number: int) -> None:
        self._was_continued |= number == signal.SIGCONT

    def serve(self, pid: int, recorder: Recorder | None) -> None:
        self._pid, self.recorder = pid, recorder
        self.run()
        self._show_the_rest()
        if self.pty.ended and self.recorder:
            self.recorder.obey("end")
        status = self.leader.wait() if self.pty.ended else 128 + signal.SIGHUP
        if self._has_styled and not 0 <= status <= 128:  # it had no time to tidy up
            self._outer.unsent += RESET
            self._flush()
        if self._was_interrupted and status == 128 + signal.SIGINT:
            self._give_back()
            os.killpg(0, signal.SIGINT)  # as the key would have, so that a script ends too

    def _wait(self, longest: float | None = None) -> list[object]:
        self.reads_mirror = self._take_if_in_front()
        return super()._wait(None if self.reads_mirror else _LOOK_INTERVAL)

    def _handle_signals(self, numbers: set[int]) -> None:
        for number in numbers & {*_PASSED_ON, signal.SIGTSTP}:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, number)
        if signal.SIGCONT in numbers:  # the shell has had the terminal meanwhile
            self._give_back()
        if signal.SIGWINCH in numbers:
            self._fit_mirror()
        if signal.SIGHUP in numbers:
            self.ends_at = 0
        elif signal.SIGCHLD in numbers and self._has_leader_stopped():
            self._suspend()
        elif self.leader.returncode is not None:
            self._show_the_rest()
            self._shell_ended()

    def _has_leader_stopped(self) -> bool:
        """If it has ended instead, that is noted in its `returncode`."""
        if self.leader.returncode is not None:
            return False
        changed, status = os.waitpid(self.leader.pid, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            self.leader.returncode = os.waitstatus_to_exitcode(status)
        return bool(changed) and os.WIFSTOPPED(status)

    def _shell_ended(self) -> None:
        self.pty.ended, self.ends_at = True, 0

    def _type(self, data: bytes) -> None:
        with contextlib.suppress(termios.error):
            *_, flags, _, _, keys = termios.tcgetattr(self.pty)
            self._was_interrupted |= bool(flags & termios.ISIG) and keys[termios.VINTR] in data
        super()._type(data)

    def _record(self, data: bytes) -> None:
        self._has_styled |= b"\x1b" in data
        super()._record(data)

    def _suspend(self) -> None:
        self._show_the_rest()
        self._give_back()
        self._was_continued, handler = False, signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)  # the whole job, as the key would have
        signal.signal(signal.SIGTSTP, handler)
        with contextlib.suppress(BlockingIOError):  # `kill %1`, before the command stops again
            self._handle_signals(set(os.read(self.signals, CHUNK)))
        if not self._take_if_in_front():
            self.leader.send_signal(_BG)
            if not self._was_continued:  # no shell looks after this job, so none can bring it back
                self.ends_at = 0
        self.leader.send_signal(signal.SIGCONT)

    def _take_if_in_front(self) -> bool:
        if self._modes is None and _is_in_front(self._outer.descriptor):
            with contextlib.suppress(termios.error):  # reading then finds that it has closed
                self._modes = termios.tcgetattr(self._outer)
                tty.setraw(self._outer.descriptor, termios.TCSANOW)
            self._modes = self._modes or []
            self._fit_mirror()
            self.leader.send_signal(_FG)
        return self._modes is not None

    def _give_back(self) -> None:
        modes, self._modes = self._modes, None
        if modes and _is_in_front(self._outer.descriptor):
            with contextlib.suppress(termios.error):
                termios.tcsetattr(self._outer, termios.TCSANOW, modes)

    def _show_the_rest(self) -> None:
        room = _LARGEST_BUFFER
        while room > 0 and (count := self._read_output()):
            room -= count
        self._flush()

    def _flush(self) -> None:
        for viewer in filter(None, (self._outer, self.attached)):
            _flush(viewer, None if viewer is self._outer else _LOOK_INTERVAL)


def _flush(channel: Channel, patience: float | None) -> None:
    while channel.unsent and not channel.ended and select.select([], [channel], [], patience)[1]:
        channel.flush()


def _is_terminal(stream: int) -> bool:
    """Is the stream the terminal that standard input is?"""
    return os.isatty(stream) and os.fstat(stream).st_rdev == os.fstat(0).st_rdev


def _is_pipe(stream: int) -> bool:
    mode = os.fstat(stream).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _is_in_front(terminal: int) -> bool:
    """True, too, of a terminal that has no job control over this process."""
    try:
        return os.tcgetpgrp(terminal) in (0, os.getpgrp())
    except OSError:
        return True


def _has_keyboard() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return _is_in_front(terminal.fileno())
    return False


def _inherited() -> list[int]:
    """The descriptors that the shell has opened for the command, as for `<(...)`."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # the listing's own
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found
