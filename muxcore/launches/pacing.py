"""When a launcher next looks at its pane's shell.

A shell prints its prompt just before it turns idle, and the runner prints a line just after its
claim. So the looks are frequent after output, and thin out while the pane is quiet. Output only
brings a look forward: what the look finds decides everything.
"""

import contextlib
import os
from typing import Self

from muxcore import logs
from muxcore.launches.folder import LaunchFolder
from muxcore.system.deadline import Clock, Deadline

_SHORTEST = 0.001
_LONGEST = 0.1  # if a recorder tells of output
_LONGEST_UNAIDED = 0.005
_SHARE = 1 / 3  # of the time for which the pane has been quiet
_PIPE_SIZE = 65536


class Pacer:
    """Inside its `with` block, the pane's recorder wakes it through a FIFO."""

    def __init__(self, folder: LaunchFolder, clock: Clock) -> None:
        self._folder, self._clock = folder, clock
        self._fifos: list[int] = []
        self._held = contextlib.ExitStack()
        self.hurry()

    def __enter__(self) -> Self:
        if logs.is_recorded(self._folder / "log"):
            with contextlib.suppress(OSError):
                os.mkfifo(path := self._folder / "printed", 0o600)
                self._held.callback(os.unlink, path)
                # For writing too, so that it is never at its end, which would count as readable.
                self._fifos = [os.open(path, os.O_RDWR | os.O_NONBLOCK)]
                self._held.callback(os.close, *self._fifos)
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # the launch may have been pruned
            self._held.close()

    def hurry(self) -> None:
        """Something is about to happen."""
        self._quiet_since = self._clock.now()

    def pause(self, limit: Deadline) -> None:
        quiet = self._clock.now() - self._quiet_since
        longest = _LONGEST if self._fifos else min(_LONGEST, max(_LONGEST_UNAIDED, quiet / 1000))
        limit.pause(_SHORTEST)  # whatever is printed, or a flood would keep the launcher spinning
        limit.pause(min(quiet * _SHARE, longest) - _SHORTEST, self._fifos)
        for fifo in self._fifos:
            with contextlib.suppress(BlockingIOError):
                os.read(fifo, _PIPE_SIZE)
                self.hurry()
