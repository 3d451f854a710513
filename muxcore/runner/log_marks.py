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

    def start(self) -> None:
        """The command's bytes follow: it is about to start, or is back in the foreground."""
        try:
            rows = termios.tcgetwinsize(2)[0]
        except termios.error:
            return
        self._print(f"start {rows}")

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

    def _print(self, word: str) -> None:
        if self._is_recorded and os.isatty(2):
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.write(2, f"\x1b]7717;{self._id};{word}\a".encode())
            except OSError:
                pass

    def _recorder_is_busy(self) -> bool:
        try:
            with open(f"{self._log}.notes", "rb") as notes:
                fcntl.flock(notes, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError) and os.isatty(2)
        return False
