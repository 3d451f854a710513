"""Tool calls under way. Each has a thread, so that none holds up another.

A call that outlasts a client's patience goes on in its thread, and is found again by its key. The
key is the request's own, so a repeat does nothing twice even after the server has restarted.
"""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any

from muxcore.errors import BadInput
from muxcore.threads import in_thread
from muxcore.verbs.request import Caller, Request, Result, new_key

Document = dict[str, Any]

_REMEMBERED = 100  # ended calls, whose text need not be given again
_WITHDRAWING = 10.0  # seconds for cancelled calls to finish, as the server leaves


class Call:
    def __init__(self, tool: str, arguments: Document, caller: Caller, limit: float) -> None:
        self.tool, self.arguments = tool, arguments
        self.limit = limit  # seconds within which the model is to get a reply
        self.progress = ""
        self.cancel = threading.Event()
        self.outcome: futures.Future[Document] = futures.Future()  # until it is started
        self.was_answered = False
        self._caller = caller

    def perform(self, request: Request[Result]) -> Result:
        def note(text: str) -> None:
            self.progress = text

        return self._caller.call(request, progress=note, cancel=self.cancel)

    def again(self, note: str, **changes: Any) -> Document:
        """The fields that tell a model how to go on. A change to None drops that argument."""
        arguments = self.arguments | {"text": None} | changes
        given = {name: value for name, value in arguments.items() if value is not None}
        return {"note": note, "next": {"tool": self.tool, "arguments": given}}


class Calls:
    """The calls that are under way or ended lately. Only the event loop's thread uses this."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, str | None, str], Call] = {}

    def with_key(self, tool: str, host: str | None, key: str) -> Call | None:
        return self._calls.get((tool, host, key))

    def text_of(self, tool: str, host: str | None, key: str) -> str:
        if (earlier := self.with_key(tool, host, key)) is None:
            raise BadInput(
                f"`text` is missing, and this server has no `{tool}` with that `key`. Give the "
                "text. Under the key of an earlier call, it is not sent a second time."
            )
        return str(earlier.arguments["text"])

    def start(self, call: Call, host: str | None, work: Callable[[], Document]) -> None:
        ended = [name for name, each in self._calls.items() if each.outcome.done()]
        for name in ended[:-_REMEMBERED]:
            del self._calls[name]
        name = (call.tool, host, call.arguments.get("key") or new_key())
        if (earlier := self._calls.pop(name, None)) and not earlier.outcome.done():
            self._calls[name], name = earlier, (call.tool, host, new_key())
        self._calls[name] = call
        call.outcome = in_thread(work)

    def cancel_all(self) -> None:
        """Withdraw the messages that are still queued, and revoke the launches still pending."""
        for call in self._calls.values():
            call.cancel.set()
        futures.wait([call.outcome for call in self._calls.values()], _WITHDRAWING)
