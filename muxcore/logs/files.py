"""Starts a log's recorder, and reads the files that `recorder.py` describes."""

import contextlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from muxcore.errors import BackendError
from muxcore.system import code
from muxcore.system.deadline import Deadline
from muxcore.system.locks import is_locked
from muxcore.terminal import escapes

_PATIENCE = 5.0  # seconds for a recorder to start, or to get its next bytes
_LARGEST_PANE = 10_000  # rows or columns
_STRIDE = 1 << 20  # bytes that are searched at a time
_OVERLAP = 256  # more than the longest sequence that switches a mode
_MODE_SWITCH = re.compile(escapes.MODE_SWITCH.encode())


def recorder_command(log: str) -> list[str]:
    """The program that is given a pane's output on its standard input, and writes `log`."""
    # It is imported, because Python compiles a script anew each time that it starts.
    start = "import sys; sys.path.append(sys.argv[1]); import recorder; recorder.main(sys.argv[2])"
    return [code.PYTHON, "-SI", "-c", start, str(code.path_of(Path(__file__)).parent), log]


def begin(log: Path, record: Callable[[str], None], deadline: Deadline | None = None) -> None:
    """Have `record` start the recorder. If that fails there is no log, and the launch goes on."""
    try:
        log.touch(mode=0o600)
        record(str(log))
    except (OSError, BackendError) as error:
        with contextlib.suppress(OSError):
            log.unlink()
        if isinstance(error, BackendError) and deadline and deadline.over:
            raise  # it has used up the launch's time, so it is why the launch fails


def is_recorded(log: Path) -> bool:
    return log.exists()


def size_of(log: Path) -> int:
    """How far the output has got. It costs little, so a follower can watch it."""
    return max((end for _, end, _ in _pieces(log)), default=0)


def width_of(log: Path) -> int:
    """The pane's columns when the command last printed. 0 if they were not recorded."""
    sizes = _sizes(log.with_name(f"{log.name}.notes"))
    return sizes[-1].columns if sizes else 0


def still_grows(log: Path) -> bool:
    """Would anything that the command printed now be added to this very file?"""
    stored = Stored.look(log)
    return stored.is_recording and len(stored.pieces) == 1 and stored.is_complete(ended=False)


def await_end(log: Path, deadline: Deadline | None = None) -> None:
    """Once the command has ended, wait for its last bytes, for as long as more keep coming."""
    limit, size = Deadline().within(_PATIENCE), 0
    while (stored := Stored.look(log)).is_recording and not limit.over:
        if deadline and deadline.over:
            return
        if stored.size > size:
            limit, size = Deadline().within(_PATIENCE), stored.size
        limit.pause(0.005)


class Size(NamedTuple):
    """The pane's size, from `offset` of the output on."""

    offset: int
    rows: int
    columns: int  # 0 if it was not recorded
    is_resumed: bool = False  # the shell has had the pane, and has moved the cursor


class Stored(NamedTuple):
    """What is on disk at one moment."""

    pieces: list[tuple[int, int, Path]]  # start offset, end offset and file
    notes: dict[str, str]
    is_recording: bool
    sizes: list[Size]

    @classmethod
    def look(cls, log: Path) -> "Stored":
        path = log.with_name(f"{log.name}.notes")
        # In this order, a recorder that starts or ends meanwhile is not taken for a dead one.
        is_recording = (not _notes(path) and _is_new(log)) or (log.exists() and is_locked(path))
        notes = _notes(path)
        pieces = _pieces(log)  # before the sizes, each of which is noted before its bytes
        return cls(pieces, notes, is_recording and "end" not in notes, _sizes(path))

    @property
    def size(self) -> int:
        """The length of the output up to the last byte that is kept, with its gaps."""
        return self.pieces[-1][1] if self.pieces else 0

    @property
    def rows(self) -> int:
        """The pane's height in a log of muxcore 0.1, which noted `rows ROWS` and no sizes."""
        rows = self.notes.get("rows", "")
        return min(int(rows) if rows.isdecimal() else 0, _LARGEST_PANE) or 24

    def is_complete(self, ended: bool) -> bool:
        kept = sum(end - start for start, end, _ in self.pieces)
        if "gap" in self.notes or kept != self.size:
            return False
        return self.notes.get("end") == str(kept) or (self.is_recording and not ended)

    def read(self, offset: int, limit: int) -> tuple[int, bytes]:
        """The first bytes that are kept at or after `offset`, up to a gap, and their own offset."""
        data = b""
        for start, end, path in self.pieces:
            if data and (start != offset + len(data) or len(data) == limit):
                break
            with contextlib.suppress(FileNotFoundError):  # it has just made way for a later one
                if offset < end:
                    with path.open("rb") as file:
                        offset = offset if data else max(offset, start)
                        file.seek(offset + len(data) - start)
                        data += file.read(min(limit, end - offset) - len(data))
        return (offset, data) if data else (max(offset, self.size), b"")


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return []


def _notes(path: Path) -> dict[str, str]:
    return dict(line.partition(" ")[::2] for line in _lines(path))


def _sizes(path: Path) -> list[Size]:
    sizes = []
    for kind, *numbers in (line.split(" ") for line in _lines(path)):
        if kind in ("size", "resumed"):
            with contextlib.suppress(ValueError):
                offset, *extents = map(int, numbers)
                rows, columns = (max(min(extent, _LARGEST_PANE), 0) for extent in extents)
                sizes.append(Size(offset, rows or 24, columns, kind == "resumed"))
    return sizes


def _is_new(log: Path) -> bool:
    try:
        return abs(time.time() - log.stat().st_mtime) < _PATIENCE
    except FileNotFoundError:
        return False


def _pieces(log: Path) -> list[tuple[int, int, Path]]:
    pieces = []
    for path in (log, *log.parent.glob(f"{log.name}.[0-9]*")):
        with contextlib.suppress(FileNotFoundError, ValueError):
            start = 0 if path == log else int(path.suffix[1:])
            pieces.append((start, start + path.stat().st_size, path))
    return sorted(pieces)


def asked_for_brackets(log: Path) -> bool:
    """Has the command turned bracketed paste on, and not off again, in what is kept?"""
    stored = Stored.look(log)
    for first, end, _ in reversed(stored.pieces):
        for start in reversed(range(first, end, _STRIDE)):
            _, data = stored.read(start, _STRIDE + _OVERLAP)
            if (is_on := _last_paste_mode(data)) is not None:
                return is_on
    return False


def _last_paste_mode(data: bytes) -> bool | None:
    paste = escapes.BRACKETED_PASTE_MODE
    if b"\x1b" in data and (b"%d" % paste in data or b"\x1bc" in data):  # quicker than the pattern
        for modes, switch in reversed(_MODE_SWITCH.findall(data)):
            if not modes or paste in escapes.mode_numbers(modes.decode()):
                return bool(switch == b"h")
    return None
