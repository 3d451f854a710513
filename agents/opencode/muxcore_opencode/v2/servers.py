"""Asks the server that runs a turn to interrupt it, as Escape does.

A turn whose server is merely ended stays open in the database. The shared service takes up every
such turn when it next starts, and without the permissions that muxcore gave.
"""

import base64
import contextlib
import http.client
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import psutil

from muxcore_opencode import database
from muxcore_opencode.database import Unreadable
from muxcore_opencode.v2.database import Session, background_work

_PATIENCE = 5.0  # seconds, for a request, and for a set of turns to end
_FAULTS = (OSError, ValueError, LookupError, http.client.HTTPException, psutil.Error, Unreadable)


class _Server(NamedTuple):
    pid: int
    address: tuple[str, int]
    password: str

    def active(self) -> set[str]:
        return set(self._ask("GET", "active")["data"])

    def interrupt(self, sessions: set[str], is_unfinished: Callable[[], object] = bool) -> None:
        end = time.monotonic() + _PATIENCE
        while time.monotonic() < end and ((due := self.active() & sessions) or is_unfinished()):
            for session in due:
                self._ask("POST", f"{quote(session)}/interrupt")
            time.sleep(0.02)

    def _ask(self, method: str, path: str) -> Any:
        login = base64.b64encode(f"opencode:{self.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}"}
        with contextlib.closing(http.client.HTTPConnection(*self.address, _PATIENCE)) as server:
            server.request(method, f"/api/session/{path}", headers=headers)
            return json.load(server.getresponse())


def interrupt(family: Sequence[int], env: Mapping[str, str], session: Session | None) -> list[int]:
    """Every turn of a server in the family, or else this session's turns in the shared service.

    Returns the servers that have commands in the background. The end of one would begin a turn.
    """
    own, hasty = list(_standalone(family)), []
    for server in own:
        with contextlib.suppress(*_FAULTS):
            _end_turns(server, env, server.active())
            server.interrupt(server.active())  # a subagent's end may have woken its parent
            hasty += [server.pid] * (None in background_work(env))
    if session and not own:
        with contextlib.suppress(*_FAULTS):
            _end_turns(_service(env), env, session.with_subagents())
    return hasty


def _end_turns(server: _Server, env: Mapping[str, str], sessions: set[str]) -> None:
    """Subagents in the background come first, as `opencode run` exits when its own turn ends."""
    subagents = server.active() & sessions & background_work(env)
    server.interrupt(subagents, lambda: subagents & background_work(env))
    server.interrupt(sessions)


def _standalone(family: Sequence[int]) -> Iterator[_Server]:
    for pid in family:
        with contextlib.suppress(*_FAULTS):
            if (process := psutil.Process(pid)).cmdline()[1:3] == ["serve", "--stdio"]:
                password = process.environ()["OPENCODE_PASSWORD"]
                yield from (_Server(pid, each, password) for each in _addresses(pid).values())


def _service(env: Mapping[str, str]) -> _Server:
    """Its file outlives it, so the address counts only if that process still listens there."""
    state = env.get("XDG_STATE_HOME") or database.home(env) / ".local/state"
    noted = json.loads(Path(state, "opencode/service.json").read_bytes())
    address = _addresses(noted["pid"])[urlsplit(noted["url"]).port or 0]
    return _Server(noted["pid"], address, noted["password"])


def _addresses(pid: int) -> dict[int, tuple[str, int]]:
    """Where the process listens, by port."""
    sockets = psutil.Process(pid).net_connections("tcp")
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    return {address[1]: (address[0], address[1]) for address in listening if address}
