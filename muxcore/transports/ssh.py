"""Carries requests to the muxcore of another machine, over the user's own `ssh`."""

import copy
import json
import math
import os
import shlex
import subprocess
from collections.abc import Callable
from typing import Any, cast

from muxcore.errors import BadInput, MuxcoreError, Unreachable
from muxcore.model.addressing import with_flags
from muxcore.model.durations import seconds
from muxcore.system.deadline import Deadline
from muxcore.transports import frames
from muxcore.transports.connection import Connection
from muxcore.transports.dial import Ssh, is_host, ssh_command
from muxcore.transports.frames import Frame
from muxcore.transports.local import Transport
from muxcore.verbs.attach import Attach
from muxcore.verbs.request import Request, Result, StrPath

CONNECTING = 30.0  # seconds, which leave a person time for a passphrase
_SILENCE = 10 * frames.HEARTBEAT
_RECONNECTING = 10.0  # seconds of trying, after a connection has broken under a request
_MOST_TRIES = 20  # for a request that breaks each connection that carries it

Progress = Callable[[str], None] | None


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

    def carry(self, request: Request[Result], deadline: Deadline, progress: Progress) -> Result:
        if isinstance(request, Attach):
            self._attach(request)
            return cast(Result, None)
        key, request = os.urandom(12).hex(), copy.copy(request)
        if vars(request).get("key", "") is None:
            vars(request)["key"] = key
        reply = self._localised(self._ask_until_answered(request, key, deadline, progress))
        if "error" in reply:
            raise frames.to_error(reply)
        return frames.to_result(request, reply["result"])

    def _ask_until_answered(
        self, request: Request[Any], key: str, deadline: Deadline, progress: Progress
    ) -> Frame:
        """The key makes it safe to ask again: the host performs each request once."""
        was_sent = False
        # A follower has nothing to lose, and outlasts any outage of a host that it has reached.
        follows = bool(vars(request).get("follow") or vars(request).get("wait"))
        patience = deadline.within(None if follows and self._has_connected else 0)
        timeout = vars(request).get("timeout") if request.only_reads else None
        waiting = None if timeout is None else deadline.within(seconds(timeout, "timeout"))

        def ask() -> Frame:
            nonlocal was_sent, patience
            connection = self._connection(deadline)
            if waiting and was_sent:
                vars(request)["timeout"] = waiting.left
            was_sent = True
            connection.send(
                {**frames.of_request(request), "key": key, "state_dir": self._state_dir}
            )
            try:
                reply = _await_reply(connection, request, deadline, progress)
            except BaseException:
                connection.close()
                patience = deadline.within(math.inf if follows else _RECONNECTING)
                raise
            if not request.only_reads:
                connection.send({"received": key})  # so the host need not keep its reply
            self._idle.append(connection)
            return reply

        failures = 0
        while True:
            try:
                return ask()
            except (Unreachable, BadInput) as error:
                failures += 1
                is_down = isinstance(error, Unreachable)
                if is_down and not patience.over and (follows or failures <= _MOST_TRIES):
                    deadline.pause(min(0.05 * 2 ** min(failures, 10), 5))
                elif request.only_reads or not (was_sent or is_down):
                    raise
                else:
                    raise Unreachable(f"{error} {_fate(request, was_sent)}") from None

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
        """It needs ssh's terminal, so the request goes on the command line, in hexadecimal."""
        if not os.isatty(0):
            raise BadInput("attach needs a terminal. Use `muxcore capture` to read the pane.")
        text = json.dumps({**frames.of_request(request), "state_dir": self._state_dir})
        if status := subprocess.call(ssh_command(self._host, "-t", text.encode().hex())):
            kind = Unreachable if status == 255 else MuxcoreError
            raise kind(f"could not attach on host {self._host}; the cause is above.")

    def _localised(self, value: Any, field: str = "") -> Any:
        """The host's reply, with its name in each document and in each command that it advises."""
        if isinstance(value, list):
            return [self._localised(item) for item in value]
        if isinstance(value, dict):
            advised = ("action", "remedy", *(["text"] if "error" in value else []))
            named = {"host": self._host} if value.get("host", "") is None else {}
            found = {
                k: self._localised(v, "advice" if k in advised else "") for k, v in value.items()
            }
            return found | named
        if field == "advice" and isinstance(value, str):
            state_dir = ["--state-dir", self._state_dir] if self._state_dir else []
            return with_flags(value, ["--host", self._host, *state_dir])
        return value


def _await_reply(
    connection: Connection, request: Request[Any], deadline: Deadline, progress: Progress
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
            if vars(request).get("dedicated"):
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


def _fate(request: Request[Any], was_sent: bool) -> str:
    if not was_sent:
        return "Nothing was done."
    known = "It is not known whether the request was carried out"
    if (key := vars(request).get("key")) and "command" in vars(request):
        return (
            f"{known}. To find out without a second start, repeat it with --key {shlex.quote(key)}"
        )
    return f"{known}, so look before you repeat it."
