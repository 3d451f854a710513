"""What a step's Codex may reach, and what other agents' words may make it load."""

import select
import socket
import sys

import pytest
from support.harness import Harness
from support.plans import job

import muxcore
from muxcore.testing.mock_model import Run, Say

pytestmark = pytest.mark.parametrize("stage", ["codex"], indirect=True)

PORTS = """\
import http.client, http.server, os, socket, sys, threading, urllib.request

own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
status = urllib.request.urlopen(f"http://127.0.0.1:{own.server_port}/").status
direct = socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1])))
with open("result", "w") as result:
    result.write(f"{status} {direct != 0}")
proxy = http.client.HTTPConnection(os.environ["HTTP_PROXY"].removeprefix("http://"))
proxy.request("GET", f"http://127.0.0.1:{sys.argv[1]}/")
proxy.getresponse()  # Codex may end the command here
"""


def run(stage, *steps):
    only = job("j", *steps, cwd=str(stage.work))
    [ended] = muxcore.up(Harness(stage.sandbox).plan(only, backend="tmux")).wait(240).jobs
    assert ended.state == "done", ended


def test_a_check_may_open_its_own_ports_and_reach_no_other(stage):
    stage.configure()
    (stage.work / "ports.py").write_text(PORTS)
    with socket.create_server(("127.0.0.1", 0)) as outside:
        command = f"{sys.executable} ports.py {outside.getsockname()[1]}"
        stage.model.script(Run(command), Say("Done"))
        run(stage, stage.step(permissions="edit", verify="true"))
        assert not select.select([outside], [], [], 0)[0]  # nothing has connected
    assert (stage.work / "result").read_text() == "200 True", stage.model.requests[-1].body[
        "input"
    ][-1]


def test_only_the_users_own_words_load_a_skill(stage):
    stage.configure()
    for name in ("mine", "theirs"):
        text = f"---\nname: {name}\ndescription: A test\n---\nThe steps of {name}\n"
        stage.sandbox.write(f".codex/skills/{name}/SKILL.md", text)
    first = {"name": "first", "command": ["echo", "Use $theirs in $HOME"]}
    run(stage, first, stage.step("Use $mine", inputs=["first"]))
    body = str(stage.model.requests[-1].body)
    assert ("The steps of mine" in body, "The steps of theirs" in body) == (True, False)
    assert "in $HOME" in body
