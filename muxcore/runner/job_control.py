"""The runner's side of job control. Like the runner, it imports only modules written in C.

A typed command leads its own process group, and programs rely on that: `timeout` would leave any
other group for the background, and `kill 0` would hit the runner. So the command gets a group and
the terminal, and the runner, which is the job that the shell knows, stands in between.
"""

import termios
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    from collections.abc import Callable
    from typing import Any

    from muxcore.runner.log_marks import LogMarks
    from muxcore.system.own_process import terminal_is_closed
else:
    import _signal as signal
    import posix as os

    from own_process import terminal_is_closed

ENDINGS = {signal.SIGHUP, signal.SIGTERM}
RELAYED = ENDINGS | {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGUSR1, signal.SIGUSR2}
AWAITED = RELAYED | {signal.SIGCHLD, signal.SIGALRM}
WANTS_TERMINAL = {signal.SIGTTIN, signal.SIGTTOU}
LOOK_INTERVAL = 0.5  # `fg` on a job that is already running sends no signal


class JobControl:
    def __init__(self, marks: "LogMarks") -> None:
        self.marks = marks
        self.shell_mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED | WANTS_TERMINAL)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # or macOS drops it, although blocked
        self.runner_group = os.getpgrp()
        # A shell without job control makes no group, and would not take the terminal back.
        self.has_own_group = self.runner_group == os.getpid()
        self.shell_group = os.getpgid(os.getppid())
        self.had_terminal = foreground_group() != -1
        self.shell_waits = True
        self.pid = 0
        self.told_to_end = False
        self.modes: list[Any] = []

    def fork(self) -> int:
        self.modes = terminal_modes()
        self.pid = os.fork()
        if self.pid == 0 and self.has_own_group:
            os.setpgid(0, 0)
            self.pass_terminal_to(os.getpid())
        return self.pid

    def restore_signals(self) -> None:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.shell_mask)

    def wait(self, before_suspending: "Callable[[], None]") -> int:
        """The command's exit status, or 128 and its signal."""
        signal.setitimer(signal.ITIMER_REAL, LOOK_INTERVAL, LOOK_INTERVAL)
        while True:
            changed, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
            if not changed:
                self.relay(signal.sigwait(AWAITED))
            elif not os.WIFSTOPPED(status):
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            elif os.WSTOPSIG(status) in WANTS_TERMINAL and self.has_terminal():
                self.relay(signal.SIGCONT)
            else:
                before_suspending()
                self.shell_waits = False
                self.marks.pause()
                os.kill(os.getpid(), signal.SIGSTOP)  # the shell watches the runner
                (self.marks.start if self.has_terminal() else self.marks.gap)()
                while pending := signal.sigpending() & RELAYED:  # `kill %1`, before it stops again
                    self.relay(signal.sigwait(pending))
                self.relay(signal.SIGCONT)

    def relay(self, number: int) -> None:
        """Pass on what the shell has given the runner: the terminal, and a signal."""
        self.told_to_end |= number in ENDINGS
        if not self.has_own_group:
            return
        # ksh gives the terminal straight back to the group that last had it.
        if self.pass_terminal_to(self.pid) or (self.has_terminal() and not self.shell_waits):
            if not self.shell_waits:
                self.marks.start()
            self.shell_waits = True
            if number != signal.SIGCONT:
                signal_group(self.pid, signal.SIGCONT)  # a child may have stopped for want of it
        elif foreground_group() == self.shell_group:
            self.shell_waits = False
        # While the shell waits, SIGTERM means a shutdown, which signals the command too.
        if number == signal.SIGTERM and self.is_in_front():
            return
        if number in RELAYED or number == signal.SIGCONT:
            signal_group(self.pid, number)

    def pass_terminal_to(self, group: int) -> bool:
        if holds_it := foreground_group() == self.runner_group:
            attempt(lambda: os.tcsetpgrp(0, group))
        return holds_it

    def was_cut_off(self, status: int) -> bool:
        """Did a hang-up or a shutdown, not the command's own work, decide its status?"""
        # A shutdown signals one process after another, so the runner's turn may be yet to come.
        deadline = time.monotonic() + (0.25 if status - 128 in ENDINGS else 0)
        while not (self.is_hung_up() or self.told_to_end or signal.sigpending() & ENDINGS):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def is_hung_up(self) -> bool:
        """The terminal was closed; or its shell has gone, and the multiplexer has left it open."""
        return terminal_is_closed() or (self.had_terminal and foreground_group() == -1)

    def has_terminal(self) -> bool:
        return foreground_group() in (self.runner_group, self.pid)

    def is_in_front(self) -> bool:
        """If not, the command was put in the background, and a person may be typing."""
        lent_to_a_child = self.shell_waits and foreground_group() not in (-1, self.shell_group)
        return lent_to_a_child or self.has_terminal()

    def discard_input(self) -> None:
        self.with_terminal(lambda: termios.tcflush(0, termios.TCIFLUSH))

    def restore_terminal(self) -> None:
        """A shell does this for a job that a signal kills, but it sees only the runner exit."""
        if self.modes:
            self.with_terminal(lambda: termios.tcsetattr(0, termios.TCSANOW, self.modes))

    def announce(self, line: str) -> None:
        self.with_terminal(lambda: os.write(2, f"{line}\r\n".encode()))

    def with_terminal(self, action: "Callable[[], object]") -> None:
        if self.is_in_front():
            attempt(action)


def foreground_group() -> int:
    try:
        return os.tcgetpgrp(0)
    except OSError:
        return -1


def signal_group(group: int, number: int) -> None:
    attempt(lambda: os.killpg(group, number))


def terminal_modes() -> "list[Any]":
    try:
        return termios.tcgetattr(0)
    except termios.error:
        return []


def attempt(action: "Callable[[], object]") -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        action()
    except (OSError, termios.error):
        pass
