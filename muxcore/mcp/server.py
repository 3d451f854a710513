"""Serves the tools on standard input and output."""

import asyncio
import json
import os
import signal
from collections.abc import Sequence
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from muxcore import __version__, verbs
from muxcore.errors import BadInput, LaunchFailed, MuxcoreError, NoOutcome, TimedOut
from muxcore.mcp import pages, renderings, tools
from muxcore.mcp.tools import Call, Calls, Document, Tool
from muxcore.system import code
from muxcore.transports.local import Transport
from muxcore.verbs.request import new_key

_PROGRESS_EVERY = 2.0
_WINDING_UP = 5.0  # seconds past the limit, for a call that stops itself at the limit
_INSTRUCTIONS = """\
muxcore runs commands and coding agents in terminal panes that outlive this connection.
A ref is a launch's id or name, a run's id or plan, or RUN:JOB. RUN:JOB:STEP is a step's command,
and RUN:JOB:STEP:verify its check. A duration is seconds, or like 15m.
When a result has `next`, there is more: make that call to go on. Doing so repeats nothing.
An agent that is `blocked` is asking its user something. Tell yours, unless they let you answer."""


def serve(transports: Sequence[Transport], *, read_only: bool, limit: float) -> None:
    asyncio.run(ToolServer(transports, read_only=read_only, limit=limit).serve())


def offered_tools() -> dict[str, Tool]:
    requests = (request for request in map(verbs.load, verbs.names()) if request.tool)
    return {r.verb: Tool(r, getattr(renderings, r.verb, tools.plainly)) for r in requests}


class ToolServer:
    def __init__(self, transports: Sequence[Transport], *, read_only: bool, limit: float) -> None:
        self._transports = {transport.host: transport for transport in transports}
        self._tools = {
            name: tool
            for name, tool in offered_tools().items()
            if tool.request.only_reads or not read_only
        }
        self._limit, self._calls = limit, Calls()

    async def serve(self) -> None:
        code.hold()
        server = Server(
            "muxcore",
            version=__version__,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._leave, number)
        try:
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            self._calls.cancel_all()

    def _leave(self, signal_number: int) -> None:
        self._calls.cancel_all()
        os._exit(128 + signal_number)  # an orderly exit would wait for the thread that reads stdin

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=self._schema(tool),
                    annotations=types.ToolAnnotations(read_only_hint=tool.request.only_reads),
                )
                for name, tool in self._tools.items()
            ]
        )

    def _schema(self, tool: Tool) -> tools.Schema:
        hosts = [host for host in self._transports if host]
        choice = {"host": {"type": "string", "enum": hosts}} if hosts else {}
        return tool.schema | {"properties": tool.schema["properties"] | choice}

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        given = _as_meant(params.arguments or {})
        try:
            return _result(await self._outcome(self._begin(params.name, given), context))
        except LaunchFailed as error:
            screen = pages.shortened(error.screen)
            return _result(pages.plain(error.status) | _failure(error) | {"screen": screen})
        except MuxcoreError as error:
            return _result(_failure(error))
        except OSError as error:
            return _result(_failure(MuxcoreError(f"{error}. Put that right, then try again.")))

    def _begin(self, name: str, arguments: Document) -> Call:
        """A new call, or the one under way that these arguments go on with."""
        if (tool := self._tools.get(name)) is None:
            raise BadInput(f"there is no tool {name[:100]!r}. Use one of {', '.join(self._tools)}.")
        tools.check(name, self._schema(tool), arguments)
        host = arguments.get("host", next(iter(self._transports)))
        if "key" in tool.schema["properties"]:
            key = arguments.setdefault("key", new_key())
            if "text" in tool.remembered and "text" not in arguments:
                arguments["text"] = self._calls.text_of(name, host, key)
            earlier = self._calls.with_key(name, host, key)
            is_open = earlier and not (earlier.was_answered or earlier.cancel.is_set())
            if earlier and is_open and _subject(earlier.arguments) == _subject(arguments):
                return earlier
        call = Call(name, arguments, self._transports[host], self._limit)
        self._calls.start(call, host, lambda: tool.run(call))
        return call

    async def _outcome(self, call: Call, context: ServerRequestContext[Any]) -> Document:
        only_reads = self._tools[call.tool].request.only_reads
        clock = asyncio.get_running_loop().time
        began, limit = clock(), self._limit + (_WINDING_UP if only_reads else 0)
        outcome = asyncio.wrap_future(call.outcome)
        outcome.add_done_callback(asyncio.Future.exception)  # or an unseen error would be logged
        try:
            while not outcome.done() and (left := began + limit - clock()) > 0:
                await asyncio.wait([outcome], timeout=min(left, _PROGRESS_EVERY))
                if not outcome.done():
                    doing = _utf8(call.progress) or f"{call.tool} is under way"
                    await context.session.report_progress(clock() - began, message=doing)
        except asyncio.CancelledError:
            call.cancel.set()
            raise
        if outcome.done():
            call.was_answered = True
            return outcome.result()
        if only_reads:
            call.cancel.set()
            raise TimedOut(f"`{call.tool}` got no answer in time, and changed nothing. Try again.")
        if "key" in call.arguments:
            note = "This is still under way. Make the `next` call to go on: it repeats nothing."
            return {"waiting": True, **call.again(note), "key": call.arguments["key"]}
        return {"waiting": True, "note": "This is still under way. See `status` for its outcome."}


def _as_meant(arguments: Document) -> Document:
    """Models write null for an argument that they leave out, and some write 20 as 20.0."""
    return {
        name: int(each) if isinstance(each, float) and each.is_integer() else each
        for name, each in arguments.items()
        if each is not None
    }


def _subject(arguments: Document) -> Document:
    return {name: each for name, each in arguments.items() if name not in ("timeout", "host")}


def _failure(error: MuxcoreError) -> Document:
    launch = {"id": error.launch_id} if isinstance(error, NoOutcome) else {}
    return {"error": pages.shortened(str(error)), "exit_status": error.exit_status, **launch}


def _result(document: Document) -> types.CallToolResult:
    """A document with an exit status stands for a failure, as on the command line."""
    text = _utf8(json.dumps(document, ensure_ascii=False))
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=json.loads(text),
        is_error="exit_status" in document,
    )


def _utf8(text: str) -> str:
    return text.encode(errors="replace").decode()
