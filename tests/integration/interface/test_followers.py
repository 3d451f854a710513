"""Followers of the events: what a call-back is told, and what a slow hook or a prune costs."""

import json
import threading

import pytest
from support.harness import PATIENCE, finish
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.testing import wait_until

# A stand-in for an agent. Its dialog is the text of ~/dialog, and it is idle while that is empty.
STAND_IN = """
import pathlib, muxcore_codex.agent
from muxcore.agent_protocol import Observation
def observe(*_):
    dialog = (pathlib.Path.home() / "dialog").read_text()
    return Observation("blocked", dialog=dialog) if dialog else Observation("idle")
muxcore_codex.agent.Codex.observe = observe
"""


@pytest.fixture
def show(harness):
    harness.sandbox.script("codex", "while sleep 0.1; do printf .; done")
    harness.sandbox.write("dialog", "")
    launch = harness.launch("codex", agent="codex")

    def show(dialog, look=True):
        harness.sandbox.write("next", dialog).rename(harness.home / "dialog")
        activity = "blocked" if dialog else "idle"
        if look:
            harness.cli("wait", launch.id, "--until", activity, preamble=STAND_IN)
        else:
            newest = "SELECT type FROM events ORDER BY seq DESC LIMIT 1"
            wait_until(lambda: harness.sql(newest) == [(f"agent.{activity}",)], "an event")

    return show


def called_with(harness, field, count):
    wait_until(lambda: harness.sandbox.read("got").count("\n") >= count, f"{count} call(s)")
    return [json.loads(line)[field] for line in harness.sandbox.read("got").splitlines()]


def test_a_call_back_gets_the_open_dialog_and_those_that_come_during_a_hook(harness, show):
    for dialog in ("past", "", "open"):
        show(dialog)
    words = ["--follow", "--only", "agent.blocked", "--exec", "cat >> got; await go"]
    follower = harness.start_cli("events", *words, preamble=STAND_IN)
    assert called_with(harness, "dialog", 1) == ["open"]
    for dialog in ("", "brief", ""):
        show(dialog, look=False)
    harness.allow("go")
    assert called_with(harness, "dialog", 2) == ["open", "brief"]
    follower.kill()
    finish(follower)


@pytest.mark.parametrize(
    ("flags", "first"), [([], "launch.exited"), (["--after", "0"], "launch.pending")]
)
def test_a_call_back_for_a_ref_hears_that_it_has_already_ended(harness, flags, first):
    harness.launch("true", name="n").wait(PATIENCE)
    follower = harness.start_cli("events", "n", "--follow", "--exec", "cat >> got", *flags)
    assert called_with(harness, "type", 1)[0] == first
    follower.kill()
    finish(follower)


def ended(client, name):
    launch = client.launch(["true"], name=name, backend="pty")
    launch.wait(PATIENCE)
    launch.close()
    return launch


@pytest.fixture(params=[None, "far"])
def client(harness, request):
    use_stand_in_ssh(harness.sandbox)
    return muxcore.Client(host=request.param)


def test_a_follower_goes_on_after_a_prune_and_says_what_it_missed(client, caplog):
    ended(client, "first")
    followed = client.events(only=["launch.exited"], follow=True)
    assert next(followed).name == "first"
    ended(client, "missed")
    client.prune()
    ended(client, "last")
    assert next(followed).name == "last"
    assert "events from 4 to 6 were pruned" in caplog.text


def test_a_follower_of_a_ref_ends_when_that_is_pruned(client, caplog):
    launch, seen = ended(client, "n"), []
    follower = threading.Thread(
        target=lambda: seen.extend(client.events("n", follow=True)), daemon=True
    )
    follower.start()
    wait_until(lambda: len(seen) == 3, "its events")
    client.prune()
    follower.join(10)
    assert (follower.is_alive(), f"{launch.id} has been pruned" in caplog.text) == (False, True)


def test_a_slow_hook_misses_nothing_for_a_prune(harness):
    ended(client := muxcore.Client(), "first")
    words = ["--after", "0", "--only", "launch.exited", "--exec", "cat >> got; await go"]
    follower = harness.start_cli("events", "--follow", *words)
    called_with(harness, "name", 1)
    ended(client, "second")
    client.prune()
    ended(client, "last")
    harness.allow("go")
    wait_until(lambda: "last" in harness.sandbox.read("got") or follower.poll(), "the last call")
    follower.kill()
    said = finish(follower).stderr
    assert "last" in (names := called_with(harness, "name", 1))
    assert "second" in names or "pruned" in said
