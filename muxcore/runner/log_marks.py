"""Tells the recorder which of a pane's bytes are the command's. See `logs/recorder.py`.

The marks are escape sequences that terminals skip. Like the runner, this imports only C modules.
"""

import fcntl
import termios
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
else:
    import posix as os

_PATIENCE = 2.0  # seconds


class LogMarks:
    """Each method does nothing for a launch that has no log, and none raises."""

    def __init__(self, folder: str) -> None:
        self._log = f"{folder}/log"
        self._id = folder.rpartition("/")[2]
        self._is_recorded = os.access(self._log, os.F_OK)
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
        deadline = time.monotonic() + _PATIENCE
        while self._recorder_is_busy() and time.monotonic() < deadline:
            time.sleep(0.001)

    def _print(self, word: str, before: str = "") -> None:
        if self._is_recorded and os.isatty(2):
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.write(2, f"{before}\x1b]7717;{self._id};{word}\a".encode())
            except OSError:
                pass

    def _recorder_is_busy(self) -> bool:
        try:
            with open(f"{self._log}.notes", "rb") as notes:
                fcntl.flock(notes, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError) and os.isatty(2)
        return False
