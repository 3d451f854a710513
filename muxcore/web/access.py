"""Only the owner gets in: the token, its cookie, and the checks that every request passes first.

A browser sends a cookie to every port of its host, and so to a server that an agent has written.
So a browser gets the site under a root that nobody can guess, and a cookie for that path alone.
"""

import base64
import contextlib
import hashlib
import hmac
import os
import re
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from muxcore.errors import Refused
from muxcore.system.paths import storage_errors
from muxcore.web.markup import ROOT, STATIC, render

_TOKEN = re.compile(r"[\w-]{22,}", re.ASCII)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?", re.ASCII)
_ROOT = re.compile(r"/[0-9a-f]{16}(?=/)")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LONGEST_ADDRESS = 16_000
_COOKIE_LASTS = 90 * 24 * 3600

# The page that asks for the token can load no file, so it holds these two.
_STYLE_HASH, _SCRIPT_HASH = (
    base64.b64encode(hashlib.sha256(STATIC[name].encode()).digest()).decode()
    for name in ("page.css", "locked.js")
)
_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self' 'sha256-{_SCRIPT_HASH}'; "
        f"style-src 'self' 'sha256-{_STYLE_HASH}'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # with "no-referrer", a form's Origin would be "null"
    "x-content-type-options": "nosniff",
}


class Token:
    """A secret in a private file. Each check reads the file, so a new token holds at once."""

    def __init__(self, state_dir: Path, *, read_only: bool) -> None:
        # A link to a read-only page must not open a page that can act.
        self.path = state_dir / "web" / ("read-only-token" if read_only else "token")

    def read(self) -> str | None:
        with contextlib.suppress(OSError, UnicodeError):
            if _TOKEN.fullmatch(text := self.path.read_text("utf-8-sig").strip()):
                return text
        return None

    def create(self) -> None:
        """Unless there is one already."""
        self._write(os.link)
        if self.read() is None or self.path.stat().st_mode & 0o077:
            raise Refused(
                f"{self.path} holds no token, or others can read it. Replace it with --new-token."
            )

    def replace(self) -> None:
        self._write(os.replace)

    def _write(self, put_in_place: Callable[[str, Path], None]) -> None:
        with storage_errors():
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
                (new := Path(folder, "token")).touch(mode=0o600)
                new.write_text(f"{secrets.token_urlsafe(24)}\n")
                with contextlib.suppress(FileExistsError):
                    put_in_place(str(new), self.path)


class Gate:
    """Stands before every route. It gives each request that it admits `state.is_admitted()`."""

    def __init__(self, app: ASGIApp, token: Token, origin: str) -> None:
        self._app, self._token, self._origin = app, token, origin
        self._scheme, _, self._host = origin.partition("://")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        root = found[0] if (found := _ROOT.match(scope["path"])) else ""
        ROOT.set(root)
        scope["path"] = scope["path"].removeprefix(root)
        await (self._own_reply(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _own_reply(self, request: Request) -> Response | None:
        scope, host = request.scope, request.headers.get("host", "").lower()
        if len(scope["path"]) + len(scope["query_string"]) > _LONGEST_ADDRESS:
            return PlainTextResponse("The address is too long.", 414)
        name, port = _split(host)
        # Any port will do, as a tunnel may have another. It is a name that another site can rebind.
        if name not in (*_LOOPBACK, scope["server"][0], _split(self._host)[0]):
            advice = "If it is your tunnel's, start the server with --url and that address."
            return PlainTextResponse(f"This server does not answer to that name. {advice}", 403)
        scheme = self._scheme if host == self._host else scope["scheme"]
        if not self._comes_from(request, f"{scheme}://{host}"):
            return PlainTextResponse("This request came from another site.", 403)

        cookie = f"muxcore-{port or scheme}"  # a browser shares its cookies among a host's ports
        if "token" in request.query_params and request.method == "GET":
            return self._exchange(request, cookie, is_secure=scheme == "https")

        def is_admitted() -> bool:
            token = self._token.read()
            return token is not None and _is_same(
                request.cookies.get(cookie, ""), _derived(token, "pass")
            )

        request.state.is_admitted = is_admitted
        return None if is_admitted() else _locked(request)

    def _comes_from(self, request: Request, own: str) -> bool:
        if (origin := request.headers.get("origin")) is not None:
            return origin.lower() in (own, self._origin)
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        return request.method in ("GET", "HEAD") or not is_foreign

    def _exchange(self, request: Request, cookie: str, *, is_secure: bool) -> Response:
        given = request.query_params["token"].rpartition("token=")[2].strip()  # or a whole address
        if (token := self._token.read()) is None or not _is_same(given, token):
            return _locked(request)
        path, rest = quote("/" + request.scope["path"].lstrip("/")), urlencode(_others(request))
        is_browser = "text/html" in request.headers.get("accept", "")
        root = f"/{_derived(token, 'root')[:16]}" if is_browser else ""
        reply = RedirectResponse(root + (f"{path}?{rest}" if rest else path), 303)
        reply.headers["referrer-policy"] = "no-referrer"
        reply.set_cookie(
            cookie,
            _derived(token, "pass"),
            _COOKIE_LASTS,
            path=f"{root}/",
            secure=is_secure,
            httponly=True,
            samesite="lax",  # with "strict", a link that is opened from another app would lack it
        )
        return reply


def _locked(request: Request) -> Response:
    is_wrong = "token" in request.query_params
    may_have_root = not (is_wrong or ROOT.get())
    page = render(
        "locked.html", others=_others(request), is_wrong=is_wrong, may_have_root=may_have_root
    )
    return HTMLResponse(page, 401, {"referrer-policy": "no-referrer"})


def _others(request: Request) -> list[tuple[str, str]]:
    return [pair for pair in request.query_params.multi_items() if pair[0] != "token"]


def _split(host: str) -> tuple[str | None, str | None]:
    match = _HOST.fullmatch(host)
    return (match[1].strip("[]"), match[2]) if match else (None, None)


def _derived(token: str, purpose: str) -> str:
    return hmac.new(token.encode(), purpose.encode(), "sha256").hexdigest()


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
