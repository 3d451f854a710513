"""Runs in the pane, at the shell's prompt: claims the launch, starts the command, reports on it.

It starts under `python -SI` on the path from prompt to command, and stays resident. So it imports
a few files of muxcore and, of the standard library, only modules written in C (on macOS, ctypes
too). `launches/folder.py` describes the files that it reads and writes.
"""

import fcntl
import marshal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os

    from muxcore.runner.job_control import JobControl, attempt
    from muxcore.runner.log_marks import LogMarks
    from muxcore.system.own_process import identity, never_ran_exec, shell_environment
else:
    import posix as os

    from job_control import JobControl, attempt
    from log_marks import LogMarks
    from own_process import identity, never_ran_exec, shell_environment


def main(folder: str, ready_variable: str = "") -> None:
    if ready_variable and not shell_environment().get(ready_variable.encode()):
        print(f"muxcore: waiting for {ready_variable} to be exported")
        return  # with the launch unclaimed, the line will be typed again
    try:
        runner = Runner(folder)
        claimed = runner.claim()
    except FileNotFoundError:
        claimed = False
    except OSError as error:
        sys.exit(f"muxcore: cannot claim this launch: {error}")
    os._exit(runner.run() if claimed else 0)


class Runner:
    def __init__(self, folder: str) -> None:
        self.marks = LogMarks(folder)
        self.job = JobControl(self.marks)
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
        # `panes` takes the command's output from between this line and the one in `finish`.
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
        os.close(failure_writer)
        remove(f"{self.folder}/command")  # it holds the --env values
        if os.read(failure_reader, 1):
            os.waitpid(child, 0)
            return False
        if never_ran_exec(child):  # a child that is killed closes the pipe too
            number = os.WTERMSIG(os.waitpid(child, 0)[1])
            return self.fail(f"signal {number} ended it before it could start")
        return True

    def finish(self, status: int) -> int:
        cut_off = status and self.job.was_cut_off(status)
        ending = f"{'interrupted' if cut_off else 'exited'} {status} {time.time()}"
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
        """Before anyone is told, so that no power cut can undo what they have acted on."""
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
            if error.errno == 8 and is_text(path):  # ENOEXEC: a script with no #! line
                return execute([b"/bin/sh", path, *argv[1:]], env)
            cause = str(error.strerror)
    return cause


def run_detached(job: JobControl, argv: list[bytes], env: dict[bytes, bytes]) -> None:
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
