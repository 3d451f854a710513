"""Who gets into `muxcore web`, over plain HTTP."""

import re
import socket
import ssl
import subprocess
import urllib.request
from urllib.parse import urlencode

import pexpect
import pytest
from support.harness import cli
from support.web import Server

from muxcore.testing import require
from muxcore.web.app import Site


def test_every_route_refuses_all_but_its_owner(harness):
    nap = harness.launch("sleep", "600")
    abort = urlencode({"verb": "abort", "ref": nap.id, "key": "k"})
    query = f"?ref={nap.id}&verb=abort"
    paths = [route.path.format(name="page.js") for route in Site([], False).app.routes]
    with Server("--verbose") as server:
        server.enter()
        name = server.cookie.partition("=")[0]
        strangers = [
            (401, "", {"Cookie": ""}),
            (401, "", {"Cookie": f"{name}={server.token}"}),
            (401, "&token=wrong%FF", {"Cookie": ""}),
            (401, "&token=", {"Cookie": f"{name}="}),
            (403, f"&token={server.token}", {"Host": f"rebound.invalid:{server.port}"}),
            (403, "", {"Host": "127.0.0.1.rebound.invalid"}),
            (403, "", {"Origin": "https://other.invalid"}),
            (403, "", {"Origin": "http://127.0.0.1:1"}),
            (403, "", {"Origin": "null"}),
        ]
        for path in paths:
            for status, more, headers in strangers:
                for live in ("", "&live=k"):
                    body = abort if path == "/do" else None
                    reply = server.request(path + query + live + more, body, **headers)
                    assert (reply.status, reply.headers["set-cookie"]) == (status, None), headers
            reply = server.request(f"{path}?{abort}")  # the owner's GET, which must change nothing
            assert reply.status == (405 if path == "/do" else 200)
            assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert server.request("/do", "", **{"Content-Length": str(1 << 30)}).status == 413
        assert server.request("/do", iter([b"x" * 100_000] * 9)).status == 413
        assert server.request(f"/?{'x' * 20_000}").status == 414
        assert server.request("/do", b"\xff").status == 400
        assert server.get("/view", ref=nap.id, host="elsewhere").status == 404
        assert nap.status().state == "running"
        assert server.request("/do", abort).status == 303
        assert nap.wait(60).state == "aborted"
        assert server.token not in server.stop()


def test_the_token_becomes_a_cookie_at_each_address(sandbox):
    with Server("--url", "https://Box.example.ts.net/", port=free_port()) as server:
        assert server.origin == "https://box.example.ts.net"
        assert (sandbox.state_dir / "web/token").stat().st_mode & 0o777 == 0o600
        names = set()
        for origin in ("http://localhost:9001", "http://[::1]:9002", server.origin):
            host = origin.partition("://")[2]
            reply = server.request(f"/view?ref=fix&token={server.token}", Host=host)
            assert (reply.status, reply.headers["location"]) == (303, "/view?ref=fix")
            cookie, *flags = reply.headers["set-cookie"].split("; ")
            assert server.token not in cookie
            assert {"HttpOnly", "SameSite=lax"} <= set(flags)
            assert ("Secure" in flags) == origin.startswith("https")
            headers = {"Host": host, "Origin": origin, "Cookie": cookie}
            assert server.request("/do", "verb=dismiss", **headers).status == 303
            names.add(cookie.partition("=")[0])
        assert len(names) == 3
        assert server.get("/view", ref="fix").buttons == {"Open": {"ref": "fix"}}


def test_a_new_token_ends_old_streams_and_cookies(harness):
    with Server() as server:
        updates = server.updates(server.enter().get())
        assert "Nothing is running yet" in next(updates).text
        printed = cli("web", "--new-token").stdout
        harness.launch("sleep", "600", name="secret")
        assert list(updates) == []
        assert server.get().status == server.get(token=server.token).status == 401
        server.token = printed.strip().partition("token=")[2]
        assert server.enter().get().status == 200


def test_a_read_only_page_offers_nothing_and_its_token_opens_no_other(harness):
    nap = harness.launch("sleep", "600")
    with Server("--read-only") as viewer, Server() as full:
        page = viewer.enter().get("/view", ref=nap.id)
        assert "sleep 600" in page.text
        assert "form" not in page.tags and "Abort" not in page.links
        assert viewer.post({"verb": "abort", "ref": nap.id, "key": "k"}).status == 403
        assert full.get(token=viewer.token).status == 401
    assert nap.status().state == "running"


def test_it_serves_tls(sandbox):
    require("openssl")
    files = [str(sandbox.home / name) for name in ("cert.pem", "key.pem")]
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *words.split(), "-out", files[0], "-keyout", files[1]], check=True)
    with Server("--tls-cert", files[0], "--tls-key", files[1]) as server:
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=files[0]))
        handlers = (trust, urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
        with urllib.request.build_opener(*handlers).open(server.address) as reply:
            assert reply.url == f"https://127.0.0.1:{server.port}/"


def test_what_it_cannot_serve_is_refused_with_the_next_step(harness):
    def refusal(*flags, **options):
        done = harness.cli("web", "--port", "0", *flags, **options)
        assert done.returncode in (2, 3) and not done.stdout and "Traceback" not in done.stderr
        return done.stderr

    assert "--insecure" in refusal("--listen", "0.0.0.0")
    assert "no path" in refusal("--url", "https://box.example/muxcore")
    assert "PEM" in refusal("--tls-cert", "missing.pem")
    assert "Install it with" in refusal(preamble="import sys; sys.modules['uvicorn'] = None")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("--port", taken.getsockname()[1])
    (harness.sandbox.state_dir / "web/token").chmod(0o644)
    assert "--new-token" in refusal()


def test_a_terminal_gets_a_qr_code_and_ctrl_c_stops_only_the_server(harness):
    nap = harness.launch("sleep", "600")
    terminal = pexpect.spawn("muxcore web --port 0", encoding="utf-8", timeout=60)
    terminal.expect(r"(http://\S+)\r\n[^\u2588]*\u2588")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(OSError, match="401"):  # so it is serving
        opener.open(terminal.match[1])
    terminal.sendintr()
    assert len(re.findall("\u2588.*\n", terminal.read())) > 15
    assert (terminal.wait(), nap.status().state) == (0, "running")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
