"""A client whose runs are on a fleet. It serves the same requests as a local one."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from muxcore.client import Client, Request
from muxcore.client.request import Result
from muxcore.errors import BadInput, TimedOut
from muxcore.temporal.server import Server
from muxcore.temporal.transport import Session


class Fleet(Client):
    """Runs plans on the workers of a Temporal server, such as `Fleet("temporal.example:7233")`.

    It and its handles can run, get, list, wait, abort and retry. A job's pane and log are on the
    `host` that its status names.
    """

    def __init__(self, address: str) -> None:
        if not address.strip() or not address.isprintable():
            raise BadInput(f"bad Temporal address {address!r}. Give it as HOST:PORT.")
        super().__init__()
        self.address = address
        self._server: Server | None = None

    def call(
        self,
        request: Request[Result],
        *,
        progress: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> Result:
        if cancel and cancel.is_set() and not request.only_reads:
            raise request.cancellation()
        session = Session(self._connect, super().call, progress or (lambda _: None))
        result: Result = asyncio.run(_unless_cancelled(session.serve(request), cancel))
        return result

    async def _connect(self) -> Server:
        self._server = self._server or await Server.connect(self.address)
        return self._server


async def _unless_cancelled(work: Coroutine[Any, Any, Any], cancel: threading.Event | None) -> Any:
    task = asyncio.create_task(work)
    while (await asyncio.wait([task], timeout=0.1 if cancel else None))[1]:
        if cancel and cancel.is_set():
            raise TimedOut("the request was cancelled. The run goes on, and you can wait again.")
    return task.result()
