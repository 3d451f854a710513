"""Listens, prints the address, and serves until it is stopped."""

import contextlib
import io
import ipaddress
import os
import re
import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import segno
import uvicorn

from muxcore.client import Client
from muxcore.errors import BadInput, Refused
from muxcore.web.access import Gate, Token
from muxcore.web.app import Site

_URL = re.compile(r"(https?)://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?", re.ASCII)
_LIGHT_ON_DARK = "\x1b[97;40m{}\x1b[0m"  # a camera needs this whatever the terminal's theme is


class Address(NamedTuple):
    """Where the server listens, and where people reach it."""

    listen: str
    port: int
    url: str | None
    tls_cert: str | None
    tls_key: str | None
    insecure: bool

    @property
    def origin(self) -> str:
        if self.url is None:
            name = socket.gethostname() if self.listen in ("0.0.0.0", "::") else self.listen
            name = f"[{name}]" if ":" in name else name.lower()
            return f"{'https' if self.tls_cert else 'http'}://{name}:{self.port}"
        if not (match := _URL.fullmatch(self.url.lower())):
            raise BadInput("--url needs an address with no path, such as https://box.example.net.")
        scheme, name, port = match.groups("")
        is_usual = (scheme, port) in (("http", ":80"), ("https", ":443"))  # browsers leave it out
        return f"{scheme}://{name}{'' if is_usual else port}"


def announce(origin: str, token: Token) -> None:
    print(link := f"{origin}/?token={token.read()}", flush=True)
    if sys.stdout.isatty() and sys.stderr.isatty():
        with io.StringIO() as code:
            segno.make_qr(link, error="l").terminal(code, compact=True, border=2)
            print(
                *map(_LIGHT_ON_DARK.format, code.getvalue().splitlines()), sep="\n", file=sys.stderr
            )


def serve(
    clients: Sequence[Client],
    address: Address,
    token: Token,
    *,
    read_only: bool,
    note: Callable[[str], None],
) -> None:
    with _listener(address) as listener:
        origin = address._replace(port=listener.getsockname()[1]).origin
        token.create()
        site = Site(clients, read_only)
        config = uvicorn.Config(
            Gate(site.app, token, origin),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # the first request holds the token
            server_header=False,
            timeout_graceful_shutdown=2,
            ssl_certfile=address.tls_cert,
            ssl_keyfile=address.tls_key,
        )
        try:
            config.load()
        except (ssl.SSLError, OSError) as error:
            raise BadInput(
                f"the certificate or its key cannot be used: {error}. "
                "Give --tls-cert and --tls-key two files in PEM format."
            ) from None
        announce(origin, token)
        with contextlib.suppress(KeyboardInterrupt):
            _Server(config, site, note).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, site: Site, note: Callable[[str], None]) -> None:
        super().__init__(config)
        self._site, self._note = site, note

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._site.board.start()
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._site.board.stop()  # which also ends the streams, and withdraws waiting messages
        for line in await self._site.actions.loose_ends():
            self._note(line)
        await super().shutdown(sockets)


def _listener(address: Address) -> socket.socket:
    if not 0 <= address.port < 65536:
        raise BadInput("--port needs a number from 1 to 65535, or 0 for any free port.")
    if address.tls_key and not address.tls_cert:
        raise BadInput("--tls-key goes with a certificate. Give --tls-cert too.")
    try:
        family, *_, place = socket.getaddrinfo(address.listen, address.port)[0]
    except (OSError, UnicodeError):
        raise BadInput(
            f"--listen needs one of this machine's addresses, not {address.listen[:100]!r}. "
            "Give the port with --port."
        ) from None
    if not (ipaddress.ip_address(place[0]).is_loopback or address.tls_cert or address.insecure):
        raise BadInput(
            f"on {address.listen}, the token would cross the network in the clear. Give --tls-cert "
            "and --tls-key, or --insecure if that network is encrypted. Or use a tunnel."
        )
    try:
        return socket.create_server(place, family=family)
    except OSError as error:
        raise Refused(
            f"cannot listen on {address.listen}, port {address.port}: "
            f"{os.strerror(error.errno or 0)}. Choose another --port or --listen."
        ) from None
