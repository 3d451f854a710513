"""Writes a command's output to its log. It runs alone under `python -SI`, or in a relay.

It is given all that a pane prints, and keeps what lies between the marks that the runner prints
around the command (the runner's `LogMarks`). It makes these files in the launch's directory:

log         the output, from its first byte
log.N       a further piece, from byte N of the output; bytes that are in no piece are missing
log.notes   locked while the recorder lives. Its lines: `recording`; `gap`, for anything missing;
            `size N ROWS COLUMNS`, the pane's from byte N on, or `resumed N ROWS COLUMNS` after
            `fg`; and `end N`, once all N bytes have been seen

Until the command starts, it also tells the launcher of all output, through the FIFO `printed`.
"""

import fcntl
import os
import select
import termios
import time

START_SIZE = 192 << 20  # bytes that are kept from the start of the output
END_SIZE = 64 << 20  # and at most this many from its end
_SMALL = 65536  # a log of this size is no burden to a disk
_RESERVE = 32 << 20  # of the disk, left for the command and the journal
_READ_SIZE = 120 << 10
_FLOOD = 512 << 10
_CAUGHT_UP = 8 << 10  # a read shorter than this has left nothing behind
_LONGEST_MARK = 200


class Pieces:
    """The files that hold the bytes. Whatever cannot be written is left out."""

    def __init__(self, log: str, start_size: int, end_size: int) -> None:
        self._log, self._start_size, self._end_size = log, start_size, end_size
        self._path = log
        self._file: int | None = None
        self._room = 0  # in that file
        self._later: list[str] = []  # the pieces that follow the start
        self.size = 0
        self.has_gap = False

    def append(self, data: bytes) -> None:
        end = self.size + len(data)
        try:
            while data:
                self._keep_reserve(len(data))
                written = os.write(self._open(), data[: self._room])
                data = data[written:]
                self.size += written
                self._room -= written
        except OSError:
            self.close()
            self.size, self.has_gap = end, True

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            try:
                if self._path != self._log and not os.fstat(file).st_size:
                    os.unlink(self._path)
                os.close(file)
            except OSError:
                self.has_gap = True

    def _keep_reserve(self, count: int) -> None:
        if self.size > _SMALL:
            disk = os.statvfs(self._log)
            reserve = min(_RESERVE, disk.f_blocks * disk.f_frsize // 8)
            if disk.f_blocks and disk.f_bavail * disk.f_frsize - count < reserve:
                raise OSError("the disk is nearly full")

    def _open(self) -> int:
        if self._file is not None and self._room:
            return self._file
        self.close()
        self._path = f"{self._log}.{self.size}" if self.size else self._log
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        if self.size < self._start_size:
            self._room = self._start_size - self.size
            return self._file
        self._room = self._end_size // 4
        self._later = [*filter(os.path.exists, self._later), self._path]
        if len(self._later) > 4:
            os.unlink(self._later.pop(0))
            self.has_gap = True
        return self._file


class Recorder:
    def __init__(self, log: str, start_size: int = START_SIZE, end_size: int = END_SIZE) -> None:
        self._folder = os.path.dirname(log)
        self._mark = os.fsencode(f"\x1b]7717;{os.path.basename(self._folder)};")
        self._pieces = Pieces(log, start_size, end_size)
        self._notes = os.open(f"{log}.notes", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(self._notes, fcntl.LOCK_EX)
        self._noted: set[str] = set()
        self._lost_a_note = False
        self._note("recording")  # this takes the disk block that later notes need
        self._runner: int | None = None  # a FIFO that the runner holds open
        self._held = b""  # what may be the beginning of a mark
        self._is_keeping = False
        self._terminal = ""  # the path of the command's terminal
        self._size: tuple[int, int] | None = None  # as last noted
        self.is_behind = False  # the bytes that it is given were printed a while ago
        self.is_done = False

    def take(self, data: bytes) -> None:
        if not self._size:
            self._wake_launcher()
        data, self._held = self._held + data, b""
        while not self.is_done:
            if b"\x1b" not in data:  # much quicker than a search for the mark
                self._keep(data)
                return
            output, found, rest = data.partition(self._mark)
            word, ended, data = rest.partition(b"\a")
            if not found:
                cut = output.rfind(b"\x1b", -len(self._mark))
                if cut >= 0 and self._mark.startswith(output[cut:]):
                    output, self._held = output[:cut], output[cut:]
            elif not ended and len(rest) < _LONGEST_MARK:
                self._held = found + rest
            self._keep(output)
            if not ended:
                return
            self.obey(word.decode(errors="replace"))

    def runner_was_killed(self) -> bool:
        """A killed runner prints no end mark. Ask this after a read, and before `take`."""
        return self._runner_has_gone() and not self.command_has_ended()

    def _runner_has_gone(self) -> bool:
        try:
            return self._runner is not None and not os.read(self._runner, 1)
        except BlockingIOError:
            return False

    def command_has_ended(self) -> bool:
        """Has the runner noted the command's end?"""
        try:
            with open(f"{self._folder}/events", "rb") as events:
                return any(
                    line.startswith((b"exited", b"interrupted", b"failed")) for line in events
                )
        except OSError:
            return False

    def close(self) -> None:
        if not self.is_done:
            self.is_done = True
            self._keep(self._held)
            self._pieces.close()
            for descriptor in (self._notes, self._runner):
                if descriptor is not None:
                    os.close(descriptor)

    def _wake_launcher(self) -> None:
        try:
            # For reading too, so that the write cannot raise SIGPIPE.
            fifo = os.open(f"{self._folder}/printed", os.O_RDWR | os.O_NONBLOCK)
            try:
                os.write(fifo, b".")
            finally:
                os.close(fifo)
        except OSError:
            return  # it is not waiting, or has been told already

    def _keep(self, output: bytes) -> None:
        if self._is_keeping and output:
            self._look_at_size()
            self._pieces.append(output)
            if self._pieces.has_gap:
                self._note("gap")

    def obey(self, mark: str) -> None:
        """For a mark in the output, or from a relay whose runner prints none."""
        match mark.split():
            case ["start", rows, columns, terminal] if (rows + columns).isdecimal():
                self._is_keeping, self._terminal = True, terminal
                self._note_size("resumed" if self._size else "size", (int(rows), int(columns)))
                self._watch_runner()
            case ["pause"]:
                self._is_keeping = False
            case ["gap"]:
                self._is_keeping = False
                self._note("gap")
            case ["end"]:
                self._pieces.close()
                if self._is_keeping and not self._pieces.has_gap and not self._lost_a_note:
                    self._note(f"end {self._pieces.size}")
                self.close()

    def _look_at_size(self) -> None:
        """Only the command is told of a resize, so this asks its terminal.

        The terminal is not kept open, which would hide the pane's end from the multiplexer.
        """
        if not self._size or self._runner_has_gone():  # its path may be another pane's by now
            return
        try:
            terminal = os.open(self._terminal, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                size = termios.tcgetwinsize(terminal)
            finally:
                os.close(terminal)
        except (OSError, termios.error):
            return
        # Bytes that are played back on too wide a screen move up too far, and overwrite lines.
        if size != self._size and not (self.is_behind and size[1] > self._size[1]):
            self._note_size("size", size)

    def _note_size(self, kind: str, size: tuple[int, int]) -> None:
        self._size = size
        self._write_note(f"{kind} {self._pieces.size} {size[0]} {size[1]}")

    def _watch_runner(self) -> None:
        if self._runner is None and os.path.exists(fifo := f"{self._folder}/alive"):
            self._runner = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)

    def _note(self, line: str) -> None:
        if line not in self._noted:
            self._noted.add(line)
            self._write_note(line)

    def _write_note(self, line: str) -> None:
        try:
            os.write(self._notes, f"{line}\n".encode())
        except OSError:
            self._lost_a_note = True


def main(log: str) -> None:
    recorder, since_pause = Recorder(log), 0
    while not recorder.is_done and (data := os.read(0, _READ_SIZE)):
        if recorder.runner_was_killed():
            recorder.take(_if_the_pane_ends(data))
            break
        recorder.take(data)
        since_pause += len(data)
        if len(data) < _CAUGHT_UP:
            recorder.is_behind = since_pause > _FLOOD
            if recorder.is_behind:
                _let_output_gather(recorder)
                since_pause = 0
    recorder.close()


def _let_output_gather(recorder: Recorder) -> None:
    """Pause in a flood, because fewer and larger reads cost both sides far less."""
    for _ in range(20):
        if recorder.is_done or recorder.command_has_ended():
            return
        time.sleep(0.01)


def _if_the_pane_ends(data: bytes) -> bytes:
    """The last output, if the pane closed when the runner was killed.

    If the pane stays open, the output may be the shell's, and none of it is kept.
    """
    deadline, parts = time.monotonic() + 0.25, [data]
    while (left := deadline - time.monotonic()) > 0 and select.select([0], [], [], left)[0]:
        parts.append(os.read(0, _READ_SIZE))
        if not parts[-1]:
            return b"".join(parts)
    return b""
