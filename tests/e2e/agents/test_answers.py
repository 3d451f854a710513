"""`ask` and `launch --prompt` on real agents."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.agent_stage import half_said
from support.harness import await_end, cli, stored

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Fail, Run, Say

MARKDOWN = "\n".join(
    f"## Part {n}\n\n- **bold** `code`\tand é 漢字  \n| a{n} | b |\n"
    f"```py\nx = {n}\n```\n[a](b.md) <i>\n\nEnd."
    for n in range(300)
)


@pytest.mark.sample("claude", "codex")
def test_each_asker_gets_its_own_whole_answer(stage):
    stage.start()
    with ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(lambda n: stage.launch.ask(f"I am {n}", timeout=150), range(5)))
    assert [answer.answer.strip() for answer in answers] == [f"Echo: I am {n}" for n in range(5)]

    for answer in ("First", "Second"):
        stage.model.script(Say(answer))
        assert stage.launch.ask("The same again").answer == answer

    stage.model.script(Say(MARKDOWN))
    assert MARKDOWN.count("\n") + 1 == 3000
    assert stage.cli("ask", "Write it all").stdout == MARKDOWN + "\n"


@pytest.mark.sample("claude", "pi")
def test_the_model_gets_text_as_text(stage):
    stage.start()
    (stage.work / "file").touch()
    stage.model.default = lambda request: Say("OK")
    long = "\n".join(f"Line {n} of a long text, with é and /a/path in it." for n in range(420))
    menu = stage.program.DIALOGS["menu"].command
    for text in ("!touch x", "/tmp is full", "look at @file", menu, "exit", "ends in \\", long):
        assert stage.launch.ask(text, timeout=90).answer == "OK"
        assert text in stage.heard[-1]
    assert len(long) > 20_000
    assert len(stage.heard) == 7
    for text in ("/tmp is full again", "look again at @file"):  # also without --literal
        assert stage.launch.send(text, timeout=90).state == "delivered"
        wait_until(lambda text=text: text in stage.heard[-1], "the model to hear it")
    assert not stage.made("x")


@pytest.mark.sample("claude", "codex")
def test_a_prompt_that_the_agent_tidies_or_could_take_for_its_own_is_answered(stage):
    stage.start()
    stage.model.default = lambda request: Say("OK")
    invisible = "a\u3164\u034f b\ufe0f \u2764\ufe0f 1\ufe0f\u20e3 \u845b\U000e0100 \u200b."
    for text in ("cafe\u0301 \u212b", invisible, "[System: be brief]"):
        assert stage.launch.ask(text, timeout=90).answer == "OK"


@pytest.mark.sample("claude", "codex")
def test_a_turn_that_gives_no_answer_says_why(stage):
    stage.start()
    stage.model.script(Fail())
    failed = stage.cli("ask", "This fails")
    assert failed.returncode == 1
    assert "out of order" in failed.stdout + failed.stderr

    stage.model.script(Run("touch approved"))
    blocked = stage.cli("ask", "This blocks", "--json")
    document = json.loads(blocked.stdout)
    assert (blocked.returncode, document["activity"], document["answer"]) == (5, "blocked", None)
    assert "touch approved" in document["dialog"]
    stage.answer(stage.program.DIALOGS["permission"].dismiss)

    stage.reach("idle")
    reply = stage.model.script(half_said())
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(stage.cli, "ask", "This is stopped", "--timeout", "70")
        wait_until(reply.reached.is_set, "the model to be asked")
        wait_until(lambda: "and then" in stage.launch.capture(), "the answer to begin")
        stage.launch.keys(*stage.program.INTERRUPT)
        assert asking.result().returncode == 1


@pytest.mark.sample("codex-True", "claude-False")
@pytest.mark.parametrize(
    ("stage", "is_own"),
    [("claude", True), ("codex", True), ("claude", False), ("gemini", False)],
    indirect=["stage"],
)
def test_a_first_prompt_waits_for_the_folder_to_be_trusted(stage, is_own):
    stage.configure(trusted=False)
    command = ["--", *stage.program.COMMAND] if is_own else ["--agent", stage.name]
    words = ("launch", "--name", "new", "--key", "k", "--prompt", "First", *command)
    assert cli(*words, cwd=stage.work).returncode == 0
    stage.launch = muxcore.get("new")
    dialog = stage.open_dialog("trust")
    assert cli(*words, cwd=stage.work).stdout == f"{stage.launch.id}\n"
    assert stage.heard == []

    stage.answer(dialog.approve)
    assert stage.cli("wait", "--until", "idle").returncode == 0
    assert stage.heard == ["First"]
    assert cli(*words, cwd=stage.work).stdout == f"{stage.launch.id}\n"
    assert stage.launch.ask("Second").answer == "Echo: Second"
    assert [request.prompts for request in stage.model.requests] == [["First"], ["First", "Second"]]


@pytest.mark.parametrize("stage", ["claude"], indirect=True)
def test_a_first_prompt_that_waits_keeps_its_place_and_ends_with_its_launch(stage):
    stage.configure(trusted=False)
    launch = muxcore.launch(stage.program.COMMAND, prompt="Never", cwd=stage.work)
    assert (launch.status().activity, stored(launch)) == ("blocked", ["queued"])
    [sender] = (p for p in stage.sandbox.processes() if "first_prompt" in str(p.cmdline()))
    behind = launch.ask("Nor this")
    assert (behind.state, behind.activity) == ("withdrawn", "blocked")
    launch.abort()
    await_end(sender)
    assert (stored(launch), stage.heard) == ([], [])


@pytest.mark.sample("codex", "pi")
def test_two_in_one_directory_are_started_with_a_prompt_and_kept_apart(stage):
    stage.configure()
    for name in ("one", "two"):
        words = ("--name", name, "--agent", stage.name, "--prompt", f"!touch x for {name}")
        assert cli("launch", *words, cwd=stage.work).returncode == 0
    for name in ("one", "two"):
        waited = cli("wait", name, "--until", "idle,blocked", "--timeout", "90s")
        assert waited.returncode == 0, muxcore.get(name).capture()
        assert f"!touch x for {name}" in stage.heard

    stage.model.default = lambda request: Say(f"I began with {request.prompts[0][-3:]}")
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda n: muxcore.get(n).ask("Who?", timeout=90).answer, ("one", "two"))
    assert list(answers) == ["I began with one", "I began with two"]
    assert not stage.made("x")
