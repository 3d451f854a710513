"""Real agents in small panes, with long prompts, killed senders, and their plugins turned off."""

import signal
import subprocess

import pytest
from support import faulty_sender
from support.harness import FULL, Harness
from support.plans import job

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Ask, Run, Say


def words(length, label=""):
    return (label + " ".join(f"w{number}" for number in range(length)))[: length - 1] + "."


def lines(count, label=""):
    return "\n".join(f"{label}line {number}" for number in range(count))


def times_heard(stage, text):
    return sum("".join(text.split()) in "".join(prompt.split()) for prompt in stage.heard)


def test_prompts_of_any_length_arrive_in_a_small_pane(stage):
    stage.start(size=(80, 20))
    stage.model.default = lambda request: Say("Noted")
    lengths = (
        (1, 76, 77, 78, 79, 156, 400, 700, 799, 990, 4100, 20_000) if FULL else (1, 700, 20_000)
    )
    prompts = [*map(words, lengths), lines(30), *([lines(3), lines(110), "漢字" * 350] * FULL)]
    for size in [(80, 20), *([(80, 24), (200, 50)] * FULL)]:
        stage.resize(*size)
        for prompt in prompts:
            assert stage.launch.ask(prompt, timeout=120).answer == "Noted", (size, prompt[:80])
            assert "".join(prompt.split()) in "".join(stage.heard[-1].split())


@pytest.mark.sample("claude")
def test_each_dialog_is_seen_in_a_small_pane(stage):
    stage.start(size=(80, 20))
    for kind in stage.program.DIALOGS.keys() - {"trust"} if FULL else ["menu"]:
        stage.answer(stage.open_dialog(kind).dismiss)
        stage.reach("idle")


@pytest.mark.sample("claude")
def test_a_killed_sender_leaves_nothing_that_blocks_the_next_message(stage):
    stage.start(size=(80, 20))
    stage.model.default = lambda request: Say("Noted")
    cases = [(point, "SIGKILL", "short") for point in faulty_sender.POINTS]
    cases += [("before Enter", "SIGINT", "short"), ("before Enter", "SIGKILL", "long")]
    cases += [("before Enter", "SIGKILL", form) for form in ("wrapped", "lines") if FULL]
    for number, (point, name, form) in enumerate(cases):
        label = f"dead{number} "
        forms = {"short": label, "wrapped": words(700, label), "lines": lines(9, label)}
        text = forms.get(form) or words(5000, label)
        sender = [*faulty_sender.program(point, name), "send", stage.launch.id, text]
        assert subprocess.run(sender).returncode == (130 if name == "SIGINT" else -signal.SIGKILL)
        if name == "SIGINT":
            assert label not in stage.launch.capture()
        assert stage.launch.ask(f"next{number}", timeout=60).answer == "Noted", (point, form)
        assert stage.heard[-1] == f"next{number}"
        assert times_heard(stage, label) == (point == "after Enter")

    # Text that a person has added to is their draft.
    subprocess.run([*faulty_sender.program("before Enter"), "send", stage.launch.id, "ours"])
    stage.launch.keys(*"mine")
    with pytest.raises(muxcore.TimedOut, match="draft"):
        stage.launch.send("later", timeout=5)
    assert "mine" in stage.launch.capture()


@pytest.mark.sample("claude-before the paste", "claude-before Enter", "codex-before Enter")
@pytest.mark.parametrize("point", faulty_sender.POINTS)
def test_a_step_goes_on_after_its_driver_is_killed_in_a_delivery(stage, point):
    harness = Harness(stage.sandbox)
    stage.configure()
    step = {"name": "s", "agent": stage.name, "command": stage.program.COMMAND}
    step |= {"prompt": "Do the task", "interactive": True}
    plan = harness.plan(job("j", step, cwd=str(stage.work)), backend="tmux")
    driver = harness.start("run", plan, program=faulty_sender.program(point))
    assert driver.wait(120) == -signal.SIGKILL
    assert muxcore.up(plan).wait(120).state == "done"
    assert stage.heard == ["Do the task"]


@pytest.mark.sample("claude", "pi")
def test_with_no_plugin_a_message_goes_into_the_box_and_answers_no_dialog(stage):
    stage.configure()
    launch = stage.launch = muxcore.launch(stage.program.COMMAND, cwd=stage.work, agent="none")
    stage.resize(80, 24)
    for text in ("Hello there", words(5000)):
        assert launch.send(text, timeout=90).state == "delivered"
        wait_until(lambda text=text: times_heard(stage, text[:2000]), "the model to hear it")
    for kind, dialog in stage.program.DIALOGS.items():
        if kind == "trust":
            continue
        if kind != "menu":
            stage.model.script(Run("touch approved") if kind == "permission" else Ask("Which one?"))
        assert launch.send(dialog.command or f"Bring up a {kind}", timeout=60).state == "delivered"
        wait_until(lambda dialog=dialog: dialog.shows in launch.capture(), f"the {kind} dialog")
        done = stage.cli("send", "No! Do not run that.", "--timeout", "2s")
        assert done.returncode == 124, (kind, done.stdout, launch.capture())
        assert all(word in done.stderr for word in ("it shows", "keys", "--force"))
        assert "Do not run" not in launch.capture()
        launch.keys(*dialog.dismiss)
    assert not stage.made("approved")
