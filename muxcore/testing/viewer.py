"""A person at a terminal, attached to a pane."""

import contextlib
import threading
from typing import Self

import pexpect

from muxcore.protocol import Pane
from muxcore.relay import outside_environment
from muxcore.testing.conditions import wait_until
from muxcore.testing.rig import Recorder, Rig


class Viewer:
    """Runs `attach` on a terminal of 200x50 that is outside every multiplexer."""

    def __init__(self, rig: Rig, pane: Pane) -> None:
        program, *arguments = rig.python("backend.attach(pane)", pane)
        self._terminal: pexpect.spawn[bytes] = pexpect.spawn(
            program, arguments, env=outside_environment(), dimensions=(50, 200)
        )
        self._shown = bytearray()
        self._leaving = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> Self:
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._reader.join()
        self._terminal.close()

    def shown(self) -> bytes:
        shown = bytes(self._shown)
        assert self._reader.is_alive(), f"attach ended by itself, after printing {shown[-2000:]!r}"
        return shown

    def type(self, keys: str) -> None:
        self.shown()
        self._terminal.send(keys)

    def type_until_heard(self, *recorders: Recorder) -> None:
        """Type "k" again and again, since a client may drop keys while it starts."""

        def heard() -> bool:
            self.type("k")
            return any("k" in recorder.received() for recorder in recorders)

        wait_until(heard, "a key to reach the attached pane")

    def _read(self) -> None:
        with contextlib.suppress(pexpect.EOF):
            while not self._leaving.is_set():
                with contextlib.suppress(pexpect.TIMEOUT):
                    self._shown += self._terminal.read_nonblocking(65536, timeout=0.05)
