"""A STAND-IN plugin that hangs, fails or declines cannot trap its caller or leave them guessing."""

import signal
import subprocess
import sys

import pytest
from support.harness import cli, cli_json, finish
from support.plugins import SPEC, install

from muxcore.testing import wait_until

# It swallows every exception, as a careless retry loop does. ~/release lets it go on.
HANGING = """
import os, time, muxcore
def hang():
    open(os.path.expanduser("~/stuck"), "w").close()
    while not os.path.exists(os.path.expanduser("~/release")):
        try: time.sleep(0.05)
        except BaseException: pass
class Odd:
    def __init__(self):
        real = muxcore.load_backend("pty")
        for verb in ("split", "send_keys", "exists", "close", "current_command", "capture"):
            setattr(self, verb, self.after_hanging(verb, getattr(real, verb)))
    def after_hanging(self, verb, method):
        return lambda *args, **options: (verb == WHERE and hang()) or method(*args, **options)
def create():
    return (WHERE == "create" and hang()) or Odd()
if WHERE == "import": hang()
"""


def install_hanging(sandbox, where):
    spec = SPEC.format("'odd', 1, create, inside=lambda: WHERE == 'inside' and hang()")
    install(sandbox, "odd", f"WHERE = {where!r}{HANGING}{spec}")


@pytest.mark.sample("import-2", "split-15", "send_keys-15")
@pytest.mark.parametrize(
    ("where", "number"),
    [
        ("import", signal.SIGINT),
        ("inside", signal.SIGTERM),
        ("create", signal.SIGTERM),
        ("split", signal.SIGINT),
        ("split", signal.SIGTERM),
        ("current_command", signal.SIGINT),
        ("send_keys", signal.SIGTERM),
    ],
)
def test_a_signal_ends_a_stuck_launcher_and_the_command_never_starts(harness, where, number):
    install_hanging(harness.sandbox, where)
    asked = () if where == "inside" else ("--backend", "odd")
    launcher = harness.start_cli("launch", *asked, "--timeout", "1h", "--", harness.witness)
    harness.await_file("stuck")
    launcher.send_signal(number)
    assert finish(launcher).returncode > 0
    harness.allow("release")
    launches = harness.launches()
    assert {launch["state"] for launch in launches} <= {"failed"}
    for launch in launches:  # as if the plugin had gone on to type its line
        subprocess.run([launch["script"]], stdin=subprocess.DEVNULL)
    assert harness.starts() == []


def test_the_timeout_ends_a_stuck_launcher_and_says_where_it_was(sandbox):
    install_hanging(sandbox, "split")
    status, launch = cli_json("launch", "--backend", "odd", "--timeout", "1", "--", "true")
    assert (status, launch["state"]) == (1, "failed")
    assert f"odd was still at work ({sandbox.home}/site/stand_in.py, line" in launch["error"]


@pytest.mark.parametrize(
    "source",
    [
        "import json\njson.loads('{')",
        "import json\ndef create(): json.loads('{')" + SPEC.format("'odd', 1, create"),
        "import json\nclass Odd: split = send_keys = exists = close = lambda *_: json.loads('{')"
        + SPEC.format("'odd', 1, Odd"),
        "import json\nnot python at all",
    ],
    ids=["import", "create", "method", "syntax"],
)
def test_an_error_names_the_plugins_own_file_and_line(sandbox, source):
    install(sandbox, "odd", source)
    assert "stand_in.py, line 2)" in cli("launch", "--backend", "odd", "--", "true").stderr


def test_a_backend_says_why_it_is_unusable_and_is_then_no_default(sandbox):
    fields = "'odd', 1, lambda: muxcore.load_backend('pty'), preference=9, unusable=lambda: {!r}"
    install(sandbox, "odd", SPEC.format(fields.format(None)))
    earlier = cli_json("launch", "--", "echo", "from before")[1]
    assert earlier["backend"] == "odd"

    install(sandbox, "odd", SPEC.format(fields.format("it is asleep. Wake it.")))
    assert "backend odd cannot be used: it is asleep. Wake it." in cli("backends").stdout
    refused = cli("launch", "--backend", "odd", "--", "true")
    assert (refused.returncode, "it is asleep" in refused.stderr) == (2, True)
    assert cli_json("launch", "--", "true")[1]["backend"] != "odd"
    wait_until(lambda: "from before" in cli("capture", earlier["id"]).stdout, "its pane to be read")


def test_a_launch_calls_its_backend_in_one_thread_which_ends_with_it(harness):
    harness.sandbox.use_shell("bash", "sleep 0.5")  # so that the backend is polled many times
    code = """
import threading, muxcore
started, start = [], threading.Thread.start
threading.Thread.start = lambda thread: started.append(thread) or start(thread)
muxcore.launch(["true"], backend="pty")
for thread in started:
    thread.join(30)
print(len(started), threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]
