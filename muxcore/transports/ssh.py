"""Carries requests to the muxcore of another machine, over the user's own `ssh`."""

import contextlib
import json
import math
import os
import shlex
import subprocess
import weakref
from collections.abc import Callable
from typing import Any, cast

from muxcore import __version__
from muxcore.errors import BadInput, MuxcoreError, Unreachable, Unsupported
from muxcore.hints import hint
from muxcore.system.deadline import Deadline
from muxcore.threads import in_thread
from muxcore.transports import frames
from muxcore.transports.dial import SHELL, Ssh, is_host, ssh_command
from muxcore.transports.frames import Frame
from muxcore.transports.local import Transport
from muxcore.verbs.attach import Attach
from muxcore.verbs.request import Progress, Request, Result, StrPath, new_key

CONNECTING = 30.0  # seconds, which leave a person time for a passphrase
_SILENCE = 10 * frames.HEARTBEAT
_RECONNECTING = 10.0  # seconds of trying, after a connection has broken under a request
_MOST_TRIES = 20  # for a request that breaks each connection that carries it


class Connection:
    """One `ssh` process, with `muxcore serve` at its far end."""

    def __init__(self, host: str, ssh: Ssh, patience: Deadline) -> None:
        """Raises `Unreachable`, or `Unsupported` if the host has no muxcore that will do."""
        self._host, self._received = host, bytearray()
        self._ssh, ssh.is_in_use = ssh, True
        self.close: Callable[[], object] = weakref.finalize(self, _hang_up, self._ssh)
        try:
            self._check(self.receive(patience))
        except BaseException:
            self.cut()
            raise

    def cut(self) -> None:
        """End an ssh that does not answer."""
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
            raise Unsupported(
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
            return Unsupported(
                f"cannot run ssh ({said.removeprefix(f'{SHELL}: ')}). "
                "Install OpenSSH's client, or correct MUXCORE_SSH."
            )
        if self._ssh.returncode not in (0, 1, 2, 126, 127):  # ssh's own failure is 255, or a signal
            return self._unreachable(said)
        return Unsupported(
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


class SshTransport(Transport):
    def __init__(self, host: str, state_dir: StrPath | None, started: Ssh | None = None) -> None:
        """The command line has `started` an ssh already, to save time."""
        if not is_host(host):
            raise BadInput(f"bad host {host!r}. Give one that ssh knows, with no dash before it.")
        self.host = self._host = host
        self._state_dir = os.fspath(state_dir) if state_dir else None
        self._idle: list[Connection] = []
        self._started = [started] if started else []
        self._has_connected = False

    def carry(
        self, request: Request[Result], deadline: Deadline, progress: Progress | None
    ) -> Result:
        if getattr(request, "place", None) == "here":
            raise Unsupported(
                f"the place `here` is this terminal, so it cannot be on host {self._host}. Leave "
                "out --host and MUXCORE_HOST, or choose another place and then attach."
            )
        if isinstance(request, Attach):
            self._attach(request)
            return cast(Result, None)
        reply = self._with_host(self._ask_until_answered(*request.keyed(), deadline, progress))
        if "error" in reply:
            raise frames.to_error(reply)
        return frames.to_result(request, reply["result"])

    def _ask_until_answered(
        self, request: Request[Any], key: str | None, deadline: Deadline, progress: Progress | None
    ) -> Frame:
        """If the connection breaks, the request is sent again. `server.py` says why it may be."""
        about = {"call": new_key(), "host": self._host, "state_dir": self._state_dir}
        attempts, began = 0, deadline.clock.now()
        # A follower has nothing to lose, and outlasts any outage of a host that it has reached.
        patience = deadline.within(None if request.follows and self._has_connected else 0)

        def ask() -> Frame:
            nonlocal attempts, patience
            connection = self._connection(deadline)
            sent = request.resent_after(deadline.clock.now() - began) if attempts else request
            connection.send({**frames.of_request(sent), **about, "attempt": attempts})
            attempts += 1
            try:
                reply = _await_reply(connection, request, deadline, progress)
            except BaseException:
                connection.close()
                seconds = math.inf if request.follows else _RECONNECTING
                patience = deadline.within(seconds if request.is_safe_to_repeat else 0)
                raise
            self._idle.append(connection)
            return reply

        failures = 0
        while True:
            try:
                return ask()
            except (Unreachable, BadInput) as error:
                failures += 1
                is_down = isinstance(error, Unreachable)
                if is_down and not patience.over and (request.follows or failures <= _MOST_TRIES):
                    deadline.pause(min(0.05 * 2 ** min(failures, 10), 5))
                elif request.only_reads or not (attempts or is_down):
                    raise
                else:
                    raise Unreachable(f"{error} {_fate(key, was_sent=attempts > 0)}") from None

    def _connection(self, deadline: Deadline) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                ssh = self._started.pop() if self._started else Ssh(self._host)
                connection = Connection(self._host, ssh, deadline.within(CONNECTING))
                self._has_connected = True
                return connection
            if connection.is_open():
                return connection
            connection.close()

    def _attach(self, request: Attach) -> None:
        """Attaching needs ssh's terminal, so the request goes on the command line, as hex."""
        if not os.isatty(0):
            raise BadInput(
                f"attach needs a terminal. Read the pane with {hint('capture', request.ref)}."
            )
        text = json.dumps(
            {**frames.of_request(request), "host": self._host, "state_dir": self._state_dir}
        )
        if status := subprocess.call(ssh_command(self._host, "-t", text.encode().hex())):
            kind = Unreachable if status == 255 else MuxcoreError
            raise kind(f"could not attach on host {self._host}; the cause is above.")

    def _with_host(self, value: Any) -> Any:
        """The host's reply, with its name in each document."""
        if isinstance(value, list):
            return list(map(self._with_host, value))
        if isinstance(value, dict):
            named = {"host": self._host} if value.get("host", "") is None else {}
            return {name: self._with_host(each) for name, each in value.items()} | named
        return value


def _await_reply(
    connection: Connection, request: Request[Any], deadline: Deadline, progress: Progress | None
) -> Frame:
    silence, cancelled, interrupted = deadline.regardless(_SILENCE), False, False
    while not silence.over:
        try:
            if (deadline.cancelled or interrupted) and not cancelled:
                cancelled = True
                connection.send({"cancel": True})
            frame = connection.receive(silence.within(0.2))
        except KeyboardInterrupt:  # the host must hear of it, or a message would still arrive
            if interrupted or request.only_reads:
                raise
            if request.drains_on_interrupt:
                connection.send({"drain": True})
            else:
                interrupted = True
            continue
        if frame == {}:
            break
        if frame and ("result" in frame or "error" in frame):
            if interrupted and "error" in frame:
                raise KeyboardInterrupt
            return frame
        if frame:
            silence = deadline.regardless(_SILENCE)
            if progress and "progress" in frame:
                progress(frame["progress"])
    else:
        connection.cut()
    raise Unreachable("the connection to the host broke.")


def _fate(key: str | None, *, was_sent: bool) -> str:
    if not was_sent:
        return "Nothing was done."
    known = "It is not known whether the request was carried out"
    if key:
        return (
            f"{known}. To find out with no second effect, repeat it with --key {shlex.quote(key)}"
        )
    return f"{known}, so look before you repeat it."
