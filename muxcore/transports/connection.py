"""One `ssh` process, with `muxcore serve` at its far end."""

import contextlib
import os
import subprocess
import weakref
from collections.abc import Callable

from muxcore import __version__
from muxcore.errors import BadInput, MuxcoreError, Unreachable
from muxcore.system.deadline import Deadline
from muxcore.threads import in_thread
from muxcore.transports import frames
from muxcore.transports.dial import SHELL, Ssh
from muxcore.transports.frames import Frame


class Connection:
    def __init__(self, host: str, ssh: Ssh, patience: Deadline) -> None:
        """Raises `Unreachable`, or `BadInput` if the host has no muxcore that will do."""
        self._host, self._received = host, bytearray()
        self._ssh, ssh.is_in_use = ssh, True
        self.close: Callable[[], object] = weakref.finalize(self, _hang_up, self._ssh)
        try:
            self._check(self.receive(patience))
        except BaseException:
            self.cut()
            raise

    def cut(self) -> None:
        """For an ssh that does not answer."""
        self._ssh.cut()
        self.close()

    def is_open(self) -> bool:
        return self._ssh.poll() is None

    def send(self, frame: Frame) -> None:
        """If the connection has broken, `receive` says so."""
        assert self._ssh.stdin
        data = frames.pack(frame)
        with contextlib.suppress(OSError):
            while data:
                data = data[self._ssh.stdin.write(data) :]

    def receive(self, patience: Deadline) -> Frame | None:
        """None if nothing came in time. An empty frame means that the connection has closed."""
        assert self._ssh.stdout
        descriptor = self._ssh.stdout.fileno()
        while True:
            while (end := self._received.find(b"\n")) >= 0:
                line = bytes(self._received[:end])
                del self._received[: end + 1]
                if frame := frames.unpack(line):
                    return frame
            while not patience.clock.sleep(min(patience.left, 0.2), [descriptor]):
                if patience.over:
                    return None
            if not (data := os.read(descriptor, 1 << 20)):
                return {}
            self._received += data

    def _check(self, greeting: Frame | None) -> None:
        if greeting is None:
            raise self._unreachable("it did not answer in time")
        if not greeting:
            raise self._explain_silence()
        if greeting.get("format") != frames.FORMAT:
            raise BadInput(
                f"host {self._host} has muxcore {greeting.get('version')}, whose requests differ "
                f"from this one's. Install muxcore {__version__} there."
            )

    def _explain_silence(self) -> MuxcoreError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(2)
        self._ssh.complaints.seek(0)
        lines = self._ssh.complaints.read().decode(errors="replace").strip().splitlines()
        said = (lines or ["no reason was given"])[-1].strip()[:300].rstrip(".")
        if said.startswith(f"{SHELL}:"):
            return BadInput(
                f"cannot run ssh ({said.removeprefix(f'{SHELL}: ')}). "
                "Install OpenSSH's client, or correct MUXCORE_SSH."
            )
        if self._ssh.returncode not in (0, 1, 2, 126, 127):  # ssh's own failure is 255, or a signal
            return self._unreachable(said)
        return BadInput(
            f"host {self._host} has no muxcore, or one too old to serve requests ({said}). "
            f"Install muxcore {__version__} there. If it is not on the PATH that ssh gives to "
            "commands, name it in MUXCORE_REMOTE_COMMAND."
        )

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(f"cannot reach host {self._host}: {cause}. Try `ssh {self._host}`.")


def _hang_up(ssh: Ssh) -> None:
    """Nothing is killed: with ControlMaster, this ssh or its proxy may carry other sessions."""
    assert ssh.stdin and ssh.stdout
    ssh.stdin.close()
    ssh.stdout.close()
    with contextlib.suppress(RuntimeError):  # Python is leaving, and ssh ends by itself
        in_thread(ssh.wait)
