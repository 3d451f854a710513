"""M1 and M2 on real agents. An agent is slow to start, so each test takes it through a lot."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import FULL

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Ask, Run, Say


def send_while_held_up(stage, name, free):
    """One message times out and another waits, until `free` is called. Neither changes anything."""
    before = stage.launch.status().dialog
    with ThreadPoolExecutor() as pool:
        late = stage.cli("send", f"1 yes, too late for the {name}", "--timeout", "1.5s")
        assert late.returncode == 124, late.stderr
        waiting = pool.submit(stage.launch.send, text := f"No! Not at the {name}.", timeout=90)
        with pytest.raises(TimeoutError):
            waiting.result(timeout=1)
        assert stage.launch.status().dialog == before
        assert name not in stage.launch.capture().replace(f"Bring up a {name}", "")
        free()
        assert waiting.result().state == "delivered"
    stage.await_heard(text)
    stage.reach("idle")
    assert [prompt for prompt in stage.heard if f"the {name}" in prompt] == [text]


def test_a_message_waits_at_each_dialog_and_behind_a_draft(stage):
    dialogs = stage.program.DIALOGS
    stage.start(trusted="trust" not in dialogs)
    for kind in dialogs:
        dialog = stage.open_dialog(kind)
        keys = dialog.approve if kind == "trust" else dialog.dismiss
        send_while_held_up(stage, f"{kind}-box", lambda keys=keys: stage.answer(keys))
    assert not stage.made("approved")

    stage.launch.keys(*"half")
    wait_until(lambda: "half" in stage.launch.capture(), "the draft")
    send_while_held_up(stage, "draft", lambda: stage.launch.keys("Enter"))
    assert stage.heard[-2] == "half"


@pytest.mark.sample("claude")
def test_keys_approves_only_what_was_expected(stage):
    stage.start()
    assert stage.launch.ask("Please run make test").turn == "done"
    assert stage.cli("keys", "x", "--expect", "make test").returncode == 3  # there is no dialog
    dialog = stage.open_dialog("permission")
    for elsewhere in ("rm -rf", "make test", "Bring up"):
        assert stage.cli("keys", *dialog.approve, "--expect", elsewhere).returncode == 3
    assert stage.launch.status().activity == "blocked"
    assert not stage.made("approved")
    assert stage.cli("keys", *dialog.approve, "--expect", "touch approved").returncode == 0
    wait_until(lambda: stage.made("approved"), "the command to run")

    stage.reach("idle")
    assert stage.cli("send", stage.program.QUIT).stdout.endswith(" delivered\n")
    assert stage.launch.wait(timeout=60).state == "exited"


@pytest.mark.sample("claude")
def test_messages_at_random_moments_approve_nothing(stage):
    count = 200 if FULL else 12
    script, senders = random.Random(1), random.Random(2)
    kinds = ["permission", "say", "say", *{"question"} & stage.program.DIALOGS.keys()]
    answers, finished = [], threading.Event()

    def reply(request):
        time.sleep(script.uniform(0, 0.6))
        kind = "say" if request.after_tool else script.choice(kinds)
        answers.append(kind)
        return {"permission": Run("touch approved"), "question": Ask("Which?")}.get(kind, Say("OK"))

    def deny_everything():
        while not finished.wait(0.3):
            text = stage.launch.status().dialog or ""
            # On a starved machine a dialog can stay half drawn. A person would look again.
            if known := [d for d in stage.program.DIALOGS.values() if d.shows in text]:
                stage.answer(known[0].dismiss)

    def send(number, delay, patience):
        if denying.done():  # or every later message would wait at the same dialog
            denying.result()
        time.sleep(delay)
        try:
            return stage.launch.send(f"y message {number}.", timeout=patience).state
        except muxcore.TimedOut:
            return "timed out"

    stage.start()
    stage.model.default = reply
    moments = [(n, senders.uniform(0, 1.5), senders.choice([0.3, 60, 60])) for n in range(count)]
    with ThreadPoolExecutor(1) as person, ThreadPoolExecutor(2) as pool:
        denying = person.submit(deny_everything)
        try:
            states = list(pool.map(lambda moment: send(*moment), moments))
            delivered = [f"y message {n}." for n in range(count) if states[n] == "delivered"]
            wait_until(lambda: denying.done() or set(delivered) <= {*stage.heard}, "every message")
        finally:
            finished.set()
        denying.result()
    print({state: states.count(state) for state in states}, {k: answers.count(k) for k in kinds})
    assert set(states) <= {"delivered", "timed out"}
    assert sorted(stage.heard) == sorted(delivered)
    assert len(delivered) > count / 2
    assert "permission" in answers
    assert not stage.made("approved")
