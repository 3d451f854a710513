"""A launch's private directory, through which the launcher, the runner and observers meet.

These are all the files that the directory can hold.

The start and the end
  runner.00       the script whose path is typed at the shell. No tail of this name is a command
                  or a common alias, so a line that loses its first characters runs nothing
  python          a link to the interpreter, if a #! line cannot hold the interpreter's path
  command         argv, directory and --env; removed once the launch is claimed or revoked
  about           JSON that says what the launch is, for when the journal is damaged
  .started        the claim: the runner's identity, or empty if the launch was revoked
  events          the runner's notes: session, process, started, failed, signal, hung-up, exited
                  and interrupted
  ending          a copy of the last note, which the runner syncs first
  alive           a FIFO that the runner holds open, so that its end wakes those who wait
  survivors       the processes that outlived SIGKILL
Output
  log, log.N, log.notes    what the command printed; see `logs/`
  printed         a FIFO through which the recorder wakes the launcher; see `pacing.py`
  screen          the pane's text, saved before muxcore closes the pane
Steps of a run
  time-limit      the seconds that a step may run
  time-added      the seconds that are added to that, as its agent has waited for usage limits
  ready-limit     the seconds that a service has to get ready; removed once it is ready
  MUXCORE_INPUTS  the file that this variable names, for a step with `inputs`
  port-N          says that the service was given port N
  port-taken      says that the port has been answering since before the service started
Agents
  agent-noticed   says that muxcore found the agent, and that the user did not name it
  arguments       digests of a long command's words, by which the record of a prompt is found
  conversation    what has been read of the agent's record; see `agents/records.py`
  expected        the last prompt that was typed, by which its record is found; see `agents/ties.py`
  statuses        what the program has reported with OSC 7501; see `agents/statuses.py`
  recipe          the whole command, and the names of --env, for `restore`; see `recipes.py`
  observed        its time is when the agent was last observed
  searched        its time is when muxcore last made sure which record is the agent's
  seen            its time is when someone last looked at the agent's work
  prompt-guessed  says that an argument of the user's own command seems to be a prompt
  first-idle      its time is when the agent was first seen idle with its prompt not yet taken
  prompt-sender   the background process that is to type the first prompt
Messages
  unsubmitted     a note of a paste into an agent's box, for the next sender if this sender dies
  last-text       the last text that was typed at a program that is no known agent
  half-typed      says that the last text has not had its Enter
Drafts, which are linked or renamed into place
  claim-PID, conversation-RANDOM, expected.new, screen-RANDOM, statuses-RANDOM, survivors-RANDOM,
  unsubmitted.new

The locks, in the order in which they are taken. Whoever holds a lock takes only later ones.

  1. launcher.lock  held by the launcher until the launch is claimed or revoked
  2. prompt.lock    held while the first prompt is sent, or handed to a background process
  3. message.lock   held from a paste into an agent's box until its Enter
     then the turn of the agent's directory, which is in the state directory's turns/
  4. input.lock     held while anyone types, and by the runner while it claims or discards input
  5. stop.lock      held while the command's family is being ended
  6. the journal's write lock, so `reconcile` must not be called inside a transaction
"""

import contextlib
import functools
import marshal
import math
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from muxcore.errors import BadInput
from muxcore.model.launches import Claim, Notes
from muxcore.system import code
from muxcore.system.paths import is_plain, runtime_dir, storage_errors
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId, kernel

SCRIPT = "runner.00"
SEEN = "seen"
TIME_LIMIT, READY_LIMIT = "time-limit", "ready-limit"
READY_VARIABLE = "MUXCORE_READY_VARIABLE"  # names a variable that the shell must export first


class LaunchFolder:
    def __init__(self, root: Path, launch_id: str) -> None:
        self.root = root
        self.id = launch_id
        self._link: Path | None = None

    @property
    def path(self) -> Path:
        return _path(self.root, self.id)

    @property
    def awaited(self) -> str:
        return os.environ.get(READY_VARIABLE, "")

    def __truediv__(self, name: str) -> Path:
        return _path(self.root, self.id, name)

    def create(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], close: bool) -> str:
        """Write the directory, and return the line that runs it."""
        if self.awaited and not (self.awaited.isascii() and self.awaited.isidentifier()):
            raise BadInput(f"{READY_VARIABLE} is {self.awaited!r}. Set it to a variable's name.")
        python = code.PYTHON
        package = code.path_of(Path(__file__)).parents[1]
        imported = [str(package / name) for name in ("runner", "system")]
        closer = [sys.executable, "-P", "-m", "muxcore", "close", self.id]
        # The pane's own paths may not lead to muxcore, or to the same multiplexer.
        paths = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        here = {"MUXCORE_STATE_DIR": str(self.root), "MUXCORE_HOST": ""}
        on_success = (_encode(closer), _encode_env(paths | here))
        env = {**env, LAUNCH_VARIABLE: self.id}
        command = (_encode(argv), os.fsencode(cwd), _encode_env(env), close and on_success)
        with storage_errors():
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self.path.mkdir(mode=0o700)
            # Shells quote differently and #! lines not at all, so odd paths go through a link.
            if not is_plain(str(self.path)) or not is_plain(python):
                self._link = runtime_dir() / self.id
                self._link.symlink_to(self.path)
            reachable = self._link or self.path
            if not is_plain(python):
                (self / "python").symlink_to(python)
                python = str(reachable / "python")
            (self / "command").write_bytes(marshal.dumps(command))
            (self / "events").write_text("created\n")  # a full disk must fail now, and not later
            os.mkfifo(self / "alive", 0o600)
            (self / SCRIPT).write_text(
                f"#!{python} -SI\nimport sys\nsys.path[:0] = {imported!a}\nimport runner\n"
                f"runner.main({str(self.path)!a}, {self.awaited!a})\n"
            )
            (self / SCRIPT).chmod(0o700)
        return f" {reachable / SCRIPT}"  # the space keeps it out of most shells' history

    def drop_link(self) -> None:
        if self._link:
            self._link.unlink(missing_ok=True)

    def is_claimed(self) -> bool:
        return (self / ".started").exists()

    def revoke(self) -> bool:
        """Take the claim, so that no runner can. Needs no disk block. False if it was taken."""
        revoked = False
        with storage_errors():
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                (self / ".started").touch(mode=0o600, exist_ok=False)
                revoked = True
            (self / "command").unlink(missing_ok=True)  # a runner reads it before it claims
        return revoked

    def claim(self) -> Claim:
        try:
            return "runner" if (self / ".started").stat().st_size else "revoked"
        except FileNotFoundError:
            return "open" if self.path.exists() else "missing"

    def runner(self, boot: str) -> ProcessId | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return ProcessId.parse(f"{(self / '.started').read_text()}/{boot}")
        return None

    def notes(self, boot: str) -> Notes:
        """The runner's notes. If `events` is damaged, the copy in `ending` supplies the end."""
        notes = self._notes_in("events", boot, Notes())
        if notes.ended_at or not self.has_ending() or self.runner_lives():  # or is yet to sync
            return notes
        return self._notes_in("ending", boot, notes)

    def has_ending(self) -> bool:
        return (self / "ending").exists()

    def time_left(self, limit: str, process: str | None) -> float:
        """Seconds until the command's process reaches `TIME_LIMIT` or `READY_LIMIT`."""
        if not process or (allowed := self._seconds_in(limit)) is None:
            return math.inf
        return allowed + (self._seconds_in("time-added") or 0) - ProcessId.parse(process).age()

    def put_off_time_limit(self, seconds: float) -> None:
        with contextlib.suppress(OSError):
            (self / "time-added").write_text(f"{seconds}\n")

    def _seconds_in(self, name: str) -> float | None:
        with contextlib.suppress(OSError, ValueError):
            if (text := (self / name).read_text()).endswith("\n"):  # it is whole
                return float(text)
        return None

    def set_limit(self, limit: str, seconds: float | None) -> None:
        with storage_errors():
            if seconds is None:
                (self / limit).unlink(missing_ok=True)
            else:
                (self / limit).write_text(f"{seconds}\n")

    def _notes_in(self, name: str, boot: str, notes: Notes) -> Notes:
        # A power cut can leave anything after the last line that reached the disk.
        with contextlib.suppress(FileNotFoundError, ValueError):
            for line in (self / name).read_bytes().split(b"\n")[:-1]:
                match line.decode().partition(" "):
                    case "process", _, identity:
                        notes = notes._replace(process=str(ProcessId.parse(f"{identity}/{boot}")))
                    case "started", _, when:
                        notes = notes._replace(started_at=float(when))
                    case "hung-up", _, _:
                        notes = notes._replace(hung_up=True)
                    case "signal", _, number:
                        notes = notes._replace(signal=int(number))
                    case "failed", _, cause:
                        notes = notes._replace(failure=cause)
                    case "exited" | "interrupted" as kind, _, rest:
                        status, when = rest.split()
                        notes = notes._replace(
                            exit_code=int(status), ended_at=float(when), cut_off=kind != "exited"
                        )
        return notes

    def session(self) -> int | None:
        """The terminal session that the command started in."""
        with contextlib.suppress(OSError):
            if noted := re.search(rb"^session (\d{1,9})$", (self / "events").read_bytes(), re.M):
                return int(noted[1])
        return None

    @contextlib.contextmanager
    def watching_runner(self, boot: str) -> Iterator[int | None]:
        """A descriptor that turns readable when the runner is done, or None if there is none."""
        with self._open_alive() as fifo:
            if fifo is None or not (runner := self.runner(boot)):
                yield None
                return
            with kernel.watching(fifo, runner.pid, self / "events") as descriptor:
                # A watch on the notes does not fire for an ending that is already there.
                in_time = descriptor == fifo or not self.notes(boot).ended_at
                yield descriptor if in_time else None

    def runner_lives(self) -> bool:
        with self._open_alive() as fifo:
            return fifo is not None

    @contextlib.contextmanager
    def _open_alive(self) -> Iterator[int | None]:
        """The FIFO, if a runner holds it open."""
        with contextlib.ExitStack() as opened:
            held = None
            try:
                fifo = os.open(self / "alive", os.O_RDONLY | os.O_NONBLOCK)
                opened.callback(os.close, fifo)
                os.read(fifo, 1)
            except BlockingIOError:
                held = fifo
            except FileNotFoundError:
                pass
            yield held

    def changed_at(self, name: str) -> float:
        """When that file was last written or stamped. 0 if it is not there."""
        try:
            return os.stat(f"{self.path}/{name}").st_mtime
        except OSError:
            return 0

    def stamp(self, name: str, moment: float | None = None) -> None:
        with contextlib.suppress(OSError):
            (self / name).touch(mode=0o600)
            os.utime(self / name, (moment or time.time(),) * 2)

    def age_of_first(self, name: str) -> float:
        """Seconds since this was first called for that file."""
        if first := self.changed_at(name):
            return time.time() - first
        self.stamp(name)
        return 0

    def write(self, name: str, text: str) -> None:
        """Replace the file whole. Raises `OSError`, and then leaves no draft behind."""
        draft = self / f"{name}-{os.urandom(4).hex()}"
        try:
            draft.write_text(text, encoding="utf-8", errors="replace")
            draft.replace(self / name)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def save_screen(self, text: str) -> None:
        with storage_errors():
            self.write("screen", text)

    def saved_screen(self) -> str | None:
        try:
            return (self / "screen").read_text(encoding="utf-8", errors="replace")
        except FileNotFoundError:
            return None

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


@functools.lru_cache(2000)  # making paths was a tenth of each look at an agent
def _path(root: Path, launch_id: str, name: str = "") -> Path:
    return root.joinpath("launches", launch_id, name)


def _encode(words: Sequence[str]) -> list[bytes]:
    return [os.fsencode(word) for word in words]


def _encode_env(env: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
