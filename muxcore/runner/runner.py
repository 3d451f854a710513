"""Runs in the pane, at the shell's prompt: claims the launch, starts the command, reports on it.

It starts under `python -SI` on the path from prompt to command, and stays resident. So it imports
only those modules of the standard library that are written in C, and on macOS `libsystem.py`.
`launches/folder.py` describes the files that it reads and writes.
"""

import errno
import fcntl
import marshal
import sys
import termios
import time

IS_LINUX = sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    from collections.abc import Callable
    from typing import Any

    from muxcore.system import libsystem
else:
    import _signal as signal
    import posix as os

    if not IS_LINUX:
        import libsystem

ENDINGS = {signal.SIGHUP, signal.SIGTERM}
RELAYED = ENDINGS | {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGUSR1, signal.SIGUSR2}
AWAITED = RELAYED | {signal.SIGCHLD, signal.SIGALRM}
WANTS_TERMINAL = {signal.SIGTTIN, signal.SIGTTOU}
LOOK_INTERVAL = 0.5  # `fg` on a job that is already running sends no signal
RECORDER_PATIENCE = 2.0  # seconds
FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def main(folder: str, ready_variable: str = "", streams: dict[int, int] | None = None) -> None:
    """With `streams`, it runs for a person's own terminal, and prints nothing. See `leader.py`."""
    if ready_variable and not shell_environment().get(ready_variable.encode()):
        print(f"muxcore: waiting for {ready_variable} to be exported")
        return  # with the launch unclaimed, the line will be typed again
    try:
        runner = Runner(folder, streams)
        claimed = runner.claim()
    except FileNotFoundError:
        claimed = False
    except OSError as error:
        sys.exit(f"muxcore: cannot claim this launch: {error}")
    os._exit(runner.run() if claimed else 0)


class Runner:
    def __init__(self, folder: str, streams: dict[int, int] | None) -> None:
        self.streams = streams or {}  # descriptors that take the place of the command's 0, 1 or 2
        self.marks = LogMarks(folder, is_quiet=streams is not None)
        self.job = JobControl(self.marks, is_here=streams is not None)
        self.folder = folder
        self.id = folder.rpartition("/")[2]
        self.input_lock = self.open("input.lock", os.O_RDWR | os.O_CREAT)
        self.events = self.open("events", os.O_WRONLY | os.O_APPEND)
        with open(f"{folder}/command", "rb") as file:  # removed once the launch is claimed
            self.argv, self.cwd, self.env, self.on_success = marshal.load(file)

    def open(self, name: str, flags: int) -> int:
        return os.open(f"{self.folder}/{name}", flags, 0o600)

    def claim(self) -> bool:
        self.alive = self.open("alive", os.O_RDWR)
        draft = f"claim-{os.getpid()}"
        descriptor = self.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        # Under the lock, each resend has either arrived, and is discarded here, or sees the claim.
        fcntl.flock(self.input_lock, fcntl.LOCK_EX)
        try:
            os.write(descriptor, identity().encode())
            os.link(f"{self.folder}/{draft}", f"{self.folder}/.started")
        except FileExistsError:
            return False
        finally:
            os.close(descriptor)
            remove(f"{self.folder}/{draft}")
        self.job.discard_input()
        fcntl.flock(self.input_lock, fcntl.LOCK_UN)
        return True

    def run(self) -> int:
        # A capture finds the command's output between this line and the last line of `finish`.
        self.job.announce(f"[muxcore {self.id} starting]")
        self.marks.start()
        if not self.start_command():
            self.marks.end()
            return 127
        self.note("started", time.time())
        return self.finish(self.job.wait(before_suspending=self.discard_unread_messages))

    def start_command(self) -> bool:
        """If it cannot be started, the cause is noted."""
        failure_reader, failure_writer = os.pipe()  # a successful exec closes the writer
        try:
            child = self.job.fork()
        except OSError as error:
            remove(f"{self.folder}/command")
            return self.fail(error.strerror)
        if child == 0:
            try:
                self.become_command()
            finally:
                os.write(failure_writer, b"!")
                os._exit(127)
        for descriptor in (failure_writer, *self.streams.values()):
            os.close(descriptor)
        remove(f"{self.folder}/command")  # it holds the --env values
        if os.read(failure_reader, 1):
            os.waitpid(child, 0)
            return False
        if never_ran_exec(child):  # a child that is killed closes the pipe too
            number = os.WTERMSIG(os.waitpid(child, 0)[1])
            return self.fail(f"signal {number} ended it before it could start")
        return True

    def finish(self, status: int) -> int:
        if self.job.fatal_signal:
            self.note("signal", self.job.fatal_signal)
        cut_off = self.job.was_cut_off(status)
        ending = f"{'interrupted' if cut_off and status else 'exited'} {status} {time.time()}"
        if cut_off and not status:  # a command may have finished, but an agent has been lost
            ending = f"hung-up\n{ending}"
        attempt(lambda: self.save_ending(ending))
        self.note(ending)
        self.marks.end()
        os.close(self.alive)
        self.discard_unread_messages()
        if status > 128:
            self.job.restore_terminal()
        self.job.announce(f"\r\n[muxcore {self.id} exited {status}]")
        if status == 0 and self.on_success:
            attempt(lambda: run_detached(self.job, *self.on_success))
        return status

    def save_ending(self, ending: str) -> None:
        """Sync the ending before anyone sees it, so that a power cut cannot undo it."""
        file = self.open("ending", os.O_WRONLY | os.O_CREAT)
        os.write(file, f"{ending}\n".encode())
        os.fsync(file)
        for directory in (".", "..", "../.."):
            os.fsync(self.open(directory, os.O_RDONLY))
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, only this empties the drive's cache
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)

    def become_command(self) -> None:
        # Noted by the child itself, so that no command can run without its pid on disk.
        self.note("session", os.getsid(0))
        if not self.note("process", identity()):
            self.fail("the state directory cannot be written")
            return
        env = shell_environment()
        try:
            os.chdir(self.cwd)
        except OSError as error:
            self.fail(f"cannot enter {text(self.cwd)}: {error.strerror}")
            return
        if not is_this_directory(env.get(b"PWD", b"")):
            env[b"PWD"] = self.cwd
        env.update(self.env)
        for number, source in self.streams.items():
            os.dup2(source, number)
        self.job.restore_signals()
        self.fail(f"cannot run {text(self.argv[0])}: {execute(self.argv, env)}")

    def discard_unread_messages(self) -> None:
        fcntl.flock(self.input_lock, fcntl.LOCK_EX)
        self.job.discard_input()
        fcntl.flock(self.input_lock, fcntl.LOCK_UN)

    def note(self, *words: object) -> bool:
        line = " ".join(map(str, words)).encode() + b"\n"
        try:
            return os.write(self.events, line) == len(line)
        except OSError:
            return False

    def fail(self, cause: object) -> bool:
        self.note("failed", cause)
        if not self.job.is_here:
            print(f"muxcore: {cause}", file=sys.stderr, flush=True)
        return False


def execute(argv: list[bytes], env: dict[bytes, bytes]) -> str:
    """Find and exec the program as a shell does. Returns only to say why it could not."""
    program = argv[0]
    folders = env.get(b"PATH", b"/usr/bin:/bin").split(b":")
    paths = [program] if b"/" in program else [(f or b".") + b"/" + program for f in folders]
    cause = "no such file" if b"/" in program else "not found on the pane's PATH"
    for path in paths:
        if not os.access(path, os.F_OK):
            continue
        if b"_" in env:
            env[b"_"] = path
        try:
            os.execve(path, argv, env)
        except FileNotFoundError:
            cause = "the interpreter that it names does not exist"
        except PermissionError:
            cause = "not executable"
        except OSError as error:
            if error.errno == errno.ENOEXEC and is_text(path):  # a script with no #! line
                return execute([b"/bin/sh", path, *argv[1:]], env)
            cause = str(error.strerror)
    return cause


def run_detached(job: "JobControl", argv: list[bytes], env: dict[bytes, bytes]) -> None:
    # Not posix_spawn, which in some builds of Python cannot start a session.
    if os.fork() == 0:
        try:
            os.setsid()
            for number in range(3):
                os.dup2(os.open("/dev/null", os.O_RDWR), number)
            job.restore_signals()
            os.execve(argv[0], argv, shell_environment() | env)
        finally:
            os._exit(127)


def is_this_directory(path: bytes) -> bool:
    return os.access(path, os.F_OK) and os.stat(path)[1:3] == os.stat(".")[1:3]


def is_text(path: bytes) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.read(128)


def remove(path: str) -> None:
    attempt(lambda: os.unlink(path))


def text(name: bytes) -> str:
    return repr(name.decode(errors="replace"))


class JobControl:
    """Stands between the shell and the command, and passes on signals and the terminal.

    A typed command leads its own process group, and programs rely on that: `timeout` would leave
    any other group for the background, and `kill 0` would hit the runner. So the command gets a
    group and the terminal, while the runner is the job that the shell knows.
    """

    def __init__(self, marks: "LogMarks", *, is_here: bool) -> None:
        self.marks, self.is_here = marks, is_here
        self.shell_mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED | WANTS_TERMINAL)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # or macOS drops it, although blocked
        self.runner_group = os.getpgrp()
        # A shell without job control makes no group, and would not take the terminal back.
        self.has_own_group = self.runner_group == os.getpid()
        self.shell_group = os.getpgid(os.getppid())
        self.had_terminal = foreground_group() != -1
        self.shell_waits = True
        self.pid = self.fatal_signal = 0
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
                self.fatal_signal = max(-code, 0)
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
        if self.is_here and not self.had_terminal:  # its command is not relayed
            return False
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
        if not self.is_here:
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


class LogMarks:
    """Tells the recorder which of a pane's bytes are the command's. See `logs/recorder.py`.

    The marks are escape sequences that terminals skip. A launch with no log prints no marks.
    """

    def __init__(self, folder: str, *, is_quiet: bool) -> None:
        self._log = f"{folder}/log"
        self._id = folder.rpartition("/")[2]
        self._is_recorded = not is_quiet and os.access(self._log, os.F_OK)
        self._has_started = False

    def start(self) -> None:
        """The command's bytes follow: it is about to start, or is back in the foreground."""
        try:
            rows, columns = termios.tcgetwinsize(2)
        except termios.error:
            return
        try:
            terminal = os.ttyname(2)
        except OSError:
            terminal = "/dev/null"  # so no resize will be noticed
        # To play the log back, a reader must know the row on which it begins. So what the shell
        # has printed is scrolled up until the cursor is on the second row.
        scroll = "\n" * (rows - 2) + "\x1b[2H" if rows and not self._has_started else ""
        self._has_started = True
        self._print(f"start {rows} {columns} {terminal}", before=scroll)

    def pause(self) -> None:
        """The command has stopped, and the shell is about to get the terminal."""
        self._print("pause")

    def gap(self) -> None:
        """The command runs in the background, where its bytes mingle with the shell's."""
        self._print("gap")

    def end(self) -> None:
        """Returns once the log is on disk, so that a waiter may then end the multiplexer."""
        self._print("end")
        deadline = time.monotonic() + RECORDER_PATIENCE
        while self._is_recorded and self._recorder_is_busy() and time.monotonic() < deadline:
            time.sleep(0.001)

    def _print(self, word: str, before: str = "") -> None:
        if self._is_recorded and os.isatty(2):
            attempt(lambda: os.write(2, f"{before}\x1b]7717;{self._id};{word}\a".encode()))

    def _recorder_is_busy(self) -> bool:
        try:
            with open(f"{self._log}.notes", "rb") as notes:
                fcntl.flock(notes, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError) and os.isatty(2)
        return False


def identity() -> str:
    """This process as `ProcessId` writes it, without the boot's id."""
    pid = os.getpid()
    if IS_LINUX:
        return f"{pid}/{time.clock_gettime(time.CLOCK_BOOTTIME)!r}"
    own = darwin_record(pid)
    return f"{pid}/{time.clock_gettime(time.CLOCK_MONOTONIC_RAW)!r}@{own.start if own else 0}"


def shell_environment() -> dict[bytes, bytes]:
    """The environment as the shell passed it, before Python added LC_CTYPE to a C locale."""
    if IS_LINUX:
        with open("/proc/self/environ", "rb") as file:
            return as_variables(file.read().split(b"\0"))
    env: dict[bytes, bytes] = dict(os.environ)  # type: ignore[arg-type]  # bytes, in `posix`
    if env.get(b"LC_CTYPE") in (b"UTF-8", b"C.UTF-8"):
        try:
            passed = as_variables(libsystem.arguments_and_environment(os.getpid())[1])
        except OSError:
            return env
        del env[b"LC_CTYPE"]
        env.update((name, passed[name]) for name in passed.keys() & {b"LC_CTYPE"})
    return env


def never_ran_exec(child: int) -> bool:
    """Was the child, whose close-on-exec descriptors have closed, killed before its exec?"""
    if not IS_LINUX:  # macOS closes them before it sets its flag, so only a dead child is judged
        own, other = darwin_record(os.getpid()), darwin_record(child)
        return bool(own and own.ran_exec and other and other.ending and not other.ran_exec)
    try:
        with open(f"/proc/{child}/stat", "rb") as file:
            return bool(int(file.read().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC)
    except OSError:
        return False


def terminal_is_closed() -> bool:
    if not IS_LINUX:  # on macOS it stays a terminal until the shell exits, but writing to it fails
        try:
            os.write(0, b"")
        except OSError as error:
            return error.errno == errno.EIO or not os.isatty(0)
    return not os.isatty(0)


def darwin_record(pid: int) -> "libsystem.Record | None":
    try:
        return libsystem.record(pid)
    except OSError:
        return None


def as_variables(entries: list[bytes]) -> dict[bytes, bytes]:
    parts = [entry.partition(b"=") for entry in entries]
    return {name: value for name, equals, value in parts if name and equals}
