"""kitty's remote-control protocol, spoken on its socket. `kitty @` takes far longer to start."""

import json
import logging
import os
import socket
from typing import Any, NamedTuple

from muxcore import BackendError
from muxcore.toolkit import ProcessId, time_limit

log = logging.getLogger("muxcore.kitty")

_START, _END = b"\x1bP@kitty-cmd", b"\x1b\\"
_VERSION = (0, 26, 0)  # kitty refuses a client that claims to be newer than itself
_REMOTE_CONTROL_OFF = """\
kitty's remote control is off, or has no socket. Add these lines to kitty.conf and restart kitty:
    allow_remote_control socket-only
    listen_on unix:{directory}/kitty-{{kitty_pid}}
Or choose another backend, such as --backend tmux."""


class Absent(BackendError):
    """No kitty listens at the address, or it quit before it answered."""


class Declined(BackendError):
    """kitty answered, with an error."""


class Kitty(NamedTuple):
    address: str  # as in KITTY_LISTEN_ON

    def ask(self, command: str, **payload: object) -> Any:
        log.debug("kitty @ %s", command)
        message = json.dumps({"cmd": command, "version": _VERSION, "payload": payload})
        reply = json.loads(self._exchange(_START + message.encode() + _END))
        if reply["ok"]:
            return reply.get("data")
        if reply["error"].startswith("Remote control"):
            raise _remote_control_off()
        raise Declined(f"kitty: {reply['error']}")

    def tabs(self) -> list[dict[str, Any]]:
        return [tab for os_window in json.loads(self.ask("ls")) for tab in os_window["tabs"]]

    def is_listening(self) -> bool:
        try:
            with self._socket() as connection:
                connection.connect(self._endpoint())
        except (TimeoutError, BlockingIOError):
            return True  # it is there, with a full queue
        except OSError:
            return False
        return True

    def _exchange(self, message: bytes) -> bytes:
        reply = b""
        try:
            with self._socket() as connection:
                connection.connect(self._endpoint())
                connection.sendall(message)
                while not reply.endswith(_END):
                    if not (piece := connection.recv(65536)):
                        raise ConnectionResetError("it hung up")
                    reply += piece
        except (TimeoutError, BlockingIOError) as error:
            raise BackendError(
                f"kitty did not answer in time at {self.address}. It may be suspended or stuck."
            ) from error
        except OSError as error:
            raise Absent(f"cannot reach kitty at {self.address}: {error}") from error
        return reply.removeprefix(_START).removesuffix(_END)

    def _socket(self) -> socket.socket:
        families = {"unix": socket.AF_UNIX, "tcp": socket.AF_INET, "tcp6": socket.AF_INET6}
        connection = socket.socket(families[self.address.partition(":")[0]])
        connection.settimeout(time_limit())
        return connection

    def _endpoint(self) -> str | tuple[str, int]:
        kind, _, where = self.address.partition(":")
        if kind == "unix":
            return "\0" + where[1:] if where.startswith("@") else where
        host, _, port = where.rpartition(":")
        return host.strip("[]"), int(port)


def has_quit() -> bool:
    """A kitty's variables outlive it, in a tmux server or a detached run."""
    pid = os.environ.get("KITTY_PID", "")
    return pid.isdecimal() and not ProcessId.of(int(pid)).find()


def callers_kitty() -> Kitty | None:
    """The kitty that the environment names, if it still runs. Raises if it takes no commands."""
    if has_quit():
        return None
    kitty = Kitty(os.environ.get("KITTY_LISTEN_ON", ""))
    if kitty.address.startswith(("unix:", "tcp:", "tcp6:")):
        return kitty if kitty.is_listening() else None
    if os.environ.get("KITTY_WINDOW_ID"):
        raise _remote_control_off()
    return None


def _remote_control_off() -> BackendError:
    # Whoever can reach the socket can run commands, so suggest a private directory.
    private = next(filter(os.environ.get, ("XDG_RUNTIME_DIR", "TMPDIR")), "HOME")
    return BackendError(_REMOTE_CONTROL_OFF.format(directory=f"${{{private}}}"))
