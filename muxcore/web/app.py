"""The routes. A view's address, with `live` added, is also the stream that keeps it up to date."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import (
    HTMLResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Route

from muxcore.client import Client
from muxcore.errors import BadInput, MuxcoreError, NotFound, Unreachable
from muxcore.model.records import LARGEST_MESSAGE
from muxcore.verbs.request import new_key
from muxcore.web import views
from muxcore.web.actions import Actions, Order
from muxcore.web.board import Board
from muxcore.web.markup import STATIC, link, render
from muxcore.web.views import Page, View, Visit

_LIVE_VIEWS = {"/": views.overview, "/view": views.one, "/diff": views.diff}
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_LARGEST_FORM = 7 * LARGEST_MESSAGE  # a line break takes six bytes in a form
_SHORTEST_PAUSE = 0.05  # seconds between two updates
_BYTES_A_SECOND = 500_000  # at most, in a stream


class Site:
    def __init__(self, clients: Sequence[Client], read_only: bool) -> None:
        self.board, self._read_only = Board(clients), read_only
        self.actions = Actions(self.board)
        routes = [Route(path, partial(self._show, view)) for path, view in _LIVE_VIEWS.items()]
        routes += [
            Route("/confirm", _refuse if read_only else partial(self._show, views.confirm)),
            Route("/do", _refuse if read_only else self._act, methods=["POST"]),
            Route("/static/{name}", _static),
        ]
        self.app = Starlette(routes=routes, max_body_size=_LARGEST_FORM)

    async def _show(self, view: View, request: Request) -> Response:
        await self.board.await_hosts()
        if "live" in request.query_params:
            return StreamingResponse(self._updates(view, request), media_type="text/event-stream")
        page, status = await self._visit(view, request)
        return HTMLResponse(self._render(page, request), status)

    async def _updates(self, view: View, request: Request) -> AsyncIterator[str]:
        """The whole page whenever it has changed, and otherwise a sign of life."""
        board, sent = self.board, ""
        while not board.stopping.is_set():
            seen, began = board.changes, time.monotonic()
            page, _ = await self._visit(view, request)
            html = self._render(page, request)
            if not request.state.is_admitted():  # the token has been replaced
                return
            update, sent = "" if html == sent else html, html
            rest = 2 * (time.monotonic() - began) + len(update) / _BYTES_A_SECOND
            yield f"data: {json.dumps(update)}\n\n"
            await asyncio.sleep(min(max(rest, _SHORTEST_PAUSE), 1.0) if update else _SHORTEST_PAUSE)
            await board.await_change(seen, page.pause)

    async def _visit(self, view: View, request: Request) -> tuple[Page, int]:
        query = request.query_params
        try:
            return await view(Visit(self.board, query, "live" in query)), 200
        except MuxcoreError as error:
            return _problem(error)

    def _render(self, page: Page, request: Request) -> str:
        query, path = dict(request.query_params), request.url.path
        key, did = query.pop("live", None) or new_key(), query.pop("did", None)
        return render(
            page.template,
            **page.values,
            board=self.board,
            waiting=len(self.board.sections().needs),
            can_act=not self._read_only,
            key=key,
            here=link(path, **{name: query[name] for name in query if name != "seen"}),
            stream=path in _LIVE_VIEWS
            and link(path, **{**query, **page.live_query, "did": did, "live": key}),
            did=did,
            last_action=self.actions.get(did),
            actions=self.actions.shown(did),
            is_update="live" in request.query_params,
        )

    async def _act(self, request: Request) -> Response:
        try:
            form = await _form(request)
            if form.get("verb") == "dismiss":
                if dismissed := self.actions.get(form.get("did")):
                    dismissed.is_untold = False
                return _back(form, None)
            await self.board.await_hosts()
            action = await self.actions.perform(Order.of(form))
        except MuxcoreError as error:
            page, status = _problem(error)
            return HTMLResponse(self._render(page, request), status)
        action.is_untold = not action.task.done() or await request.is_disconnected()
        self.board.note_change()
        return _back(form, action.id)


async def _form(request: Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await request.body()).decode(), errors="strict", max_num_fields=20))
    except (ValueError, ClientDisconnect):
        raise BadInput("the form cannot be read, so nothing was done.") from None


def _back(form: dict[str, str], did: str | None) -> Response:
    """To the view that the form names, so that a reload posts nothing."""
    path, _, rest = form.get("back", "").removeprefix(link("")).partition("?")
    query = {**dict(parse_qsl(rest)), "did": did}
    return RedirectResponse(link(path if path in _LIVE_VIEWS else "/", **query), 303)


def _problem(error: MuxcoreError) -> tuple[Page, int]:
    statuses = {NotFound: 404, BadInput: 400, Unreachable: 503}
    status = next((code for kind, code in statuses.items() if isinstance(error, kind)), 409)
    return Page("problem.html", {"problem": str(error)}), status


async def _refuse(request: Request) -> Response:
    return PlainTextResponse("This page is read-only, so nothing was done.", 403)


async def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in STATIC:
        return PlainTextResponse("Not Found", 404)
    return Response(STATIC[name], media_type=_TYPES[name.rpartition(".")[2]])
