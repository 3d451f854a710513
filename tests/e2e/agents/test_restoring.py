"""C1 on the real agents: they come back in their own conversations, and ask the model nothing."""

import concurrent.futures
import contextlib
import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest
from support.agent_stage import counts
from support.harness import Harness, await_end, cli

import muxcore
from muxcore import logs
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Background, Say


def kill_everything(stage):
    """As a power cut would: the multiplexer, and all that runs in it."""
    server = Harness(stage.sandbox).server()
    doomed = [server, *server.children(recursive=True)]
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
    await_end(*doomed)


def start(stage, command=None, **options):
    if not stage.launch:
        stage.configure()
    command = stage.program.COMMAND if command is None else command
    stage.launch = muxcore.launch(command, name="it", backend="tmux", cwd=stage.work, **options)
    return stage.launch


def at_once(*commands):
    with concurrent.futures.ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda words: cli(*words, timeout=240), commands))


def last_prompts(stage):
    return [each.replace("\u2060", "").strip() for each in stage.model.requests[-1].prompts]


def screen_of(pane):
    return subprocess.check_output(["tmux", "capture-pane", "-pt", pane], text=True)


def type_unseen(stage, pane, text, until):
    """As a person would, with no muxcore looking."""

    def shows(words):
        return words in screen_of(pane)

    def is_typed():  # Qwen Code drops what is typed while it clears its conversation
        subprocess.run(["tmux", "send-keys", "-t", pane, "-l", text], check=True)
        with contextlib.suppress(AssertionError):
            return wait_until(lambda: shows(text), "the text", 10)
        subprocess.run(["tmux", "send-keys", "-t", pane, "C-u"], check=True)
        return False

    wait_until(is_typed, "the text to be in the box")
    enter_until(pane, lambda: until(shows))


def enter_until(pane, has_effect):
    def is_entered():
        subprocess.run(["tmux", "send-keys", "-t", pane, "Enter"], check=True)
        with contextlib.suppress(AssertionError):
            return wait_until(has_effect, "an effect", 3)

    wait_until(is_entered, "Enter to be taken")


def test_a_killed_agent_comes_back_once_and_a_sleeping_one_wakes(stage):
    launch = start(stage, ["env", "KEPT=yes", *stage.program.COMMAND], prompt="First", timeout=120)
    first = stage.reach("idle")
    wait_until(lambda: stage.reach("idle").usage, "the turn's end")
    kill_everything(stage)
    asked = len(stage.model.requests)
    assert "muxcore restore" in cli("status", "it").stdout

    restores = at_once(*[("restore", "--json", "--timeout", "180")] + [("restore", "it")] * 4)
    assert [each.returncode for each in restores] == [0] * 5, [each.stderr for each in restores]
    back = stage.reach("idle")
    assert len(muxcore.index(all=True).launches) == 2
    assert (back.name, back.conversation) == ("it", first.conversation)
    assert back.command.startswith("env KEPT=yes")
    assert len(stage.model.requests) == asked
    assert (launch.ask("Second").answer, last_prompts(stage)) == (
        "Echo: Second",
        ["First", "Second"],
    )

    command = psutil.Process(stage.reach("idle").pid)
    family = [command, *command.children(recursive=True)]
    assert json.loads(cli("sleep", "it", "--json").stdout)["launches"][0]["state"] == "asleep"
    await_end(*family)
    assert Harness(stage.sandbox).panes() == []
    assert cli("ask", "it", "Third").stdout == "Echo: Third\n"
    assert last_prompts(stage) == stage.heard == ["First", "Second", "Third"]
    wait_until(lambda: counts(launch.status().usage)[0] == stage.reported()[0], "its usage", 10)


@pytest.mark.sample("claude", "pi")
def test_a_conversation_that_was_begun_with_nobody_looking_is_followed(stage):
    launch = start(stage)
    launch.ask("Old words")
    pane = launch.status().pane
    begin_anew(stage, pane)
    type_unseen(stage, pane, "New words", lambda shows: shows("Echo: New words"))
    subprocess.run(["tmux", "kill-server"], check=True)
    assert len(muxcore.restore()) == 1
    launch.ask("More")
    assert last_prompts(stage) == ["New words", "More"]


def end_by(stage, end):
    if end == "sleep":
        stage.launch.sleep()
    elif end == "power cut":
        kill_everything(stage)
    else:
        subprocess.run(["tmux", "kill-server"], check=True)


def begin_anew(stage, pane):
    new = "/clear" if stage.name in ("claude", "gemini", "qwen") else "/new"
    type_unseen(stage, pane, new, lambda shows: not shows("Echo: Old words"))
    sign = {"codex": "default ·", "opencode": "Ask anything", "pi": "New session"}.get(
        stage.name, ""
    )
    await_log(stage, lambda text: "Echo: Old words" not in text and sign in text)
    home = stage.sandbox.home
    if stage.name == "codex":  # these two clear the screen before they have the new one
        wait_until(lambda: len([*home.glob(".codex/tui-thread-*/*")]) > 1, "a new thread")
    elif stage.name == "copilot":
        [log] = home.glob(".copilot/logs/process-*.log")
        wait_until(lambda: log.read_text().count("Registering foreground") > 1, "a new session")


def await_log(stage, is_there):
    """A power cut loses what the recorder has not written yet."""
    [log] = Path(os.environ["MUXCORE_STATE_DIR"]).glob(f"launches/{stage.launch.id}/log")
    wait_until(lambda: is_there(logs.last_screen(log)), "the log to have the screen")


def resume_inside(stage, pane, conversation):
    if stage.name in ("claude", "codex", "copilot", "qwen"):
        command = f"/resume {conversation}"
        return type_unseen(stage, pane, command, lambda shows: shows("Echo: Words of yesterday"))
    command = "/sessions" if stage.name == "opencode" else "/resume"
    menu = {"opencode": "Sessions", "gemini": "Chat Sessions", "pi": "Resume Session"}[stage.name]
    type_unseen(stage, pane, command, lambda shows: shows(menu))
    listed = {"opencode": "Today", "gemini": "2 total", "pi": "Words of yesterday"}[stage.name]
    wait_until(lambda: listed in screen_of(pane), "the conversations to be listed")
    subprocess.run(["tmux", "send-keys", "-t", pane, "Down"], check=True)
    return enter_until(pane, lambda: "Echo: Words of yesterday" in screen_of(pane))


ENDS = ["sleep", "power cut", "shutdown"]


@pytest.mark.sample("claude-shutdown", "codex-power cut", "opencode-sleep", "pi-sleep")
@pytest.mark.parametrize("end", ENDS)
def test_a_new_conversation_that_was_given_no_prompt_comes_back_empty(stage, end):
    launch = start(stage)
    launch.ask("Old words")
    old = launch.status()
    begin_anew(stage, old.pane)
    await_session_file(stage, lambda text: old.conversation not in text)
    end_by(stage, end)
    assert "is in a new, empty conversation" in cli("restore", "it", timeout=240).stderr
    assert "will wake in a new, empty conversation" in cli("sleep", "it", timeout=240).stderr
    launch.ask("More")
    assert last_prompts(stage) == ["More"]


@pytest.mark.sample("claude-shutdown", "codex-sleep", "copilot-power cut", "qwen-power cut")
@pytest.mark.parametrize("end", ENDS)
def test_a_conversation_that_was_resumed_and_given_no_prompt_is_followed(stage, end):
    earlier = start(stage)
    earlier.ask("Words of yesterday")
    conversation = earlier.status().conversation
    earlier.abort()
    launch = start(stage)
    launch.ask("Words of today")
    resume_inside(stage, launch.status().pane, conversation)
    await_log(stage, lambda text: "Echo: Words of yesterday" in text)
    await_session_file(stage, lambda text: conversation in text)
    end_by(stage, end)
    said = cli("restore", "it", timeout=240).stderr
    assert f"is in conversation {conversation}: Words of yesterday" in said
    launch.ask("More")
    assert last_prompts(stage) == ["Words of yesterday", "More"]


def await_session_file(stage, is_there):
    """These two name their conversation in a file, which may lag behind the screen."""
    if stage.name in ("claude", "qwen"):
        [session] = stage.sandbox.home.glob(f".{stage.name}/sessions/*.json")
        wait_until(lambda: is_there(session.read_text()), "it to record the switch")


@pytest.mark.parametrize("stage", ["codex"], indirect=True)
def test_a_screen_that_was_only_cleared_is_no_new_conversation(stage):
    launch = start(stage)
    launch.ask("Old words")
    launch.keys("C-l")
    await_log(stage, lambda text: "Echo: Old words" not in text)
    kill_everything(stage)
    launch.restore()
    launch.ask("More")
    assert last_prompts(stage) == ["Old words", "More"]


@pytest.mark.sample("opencode")
@pytest.mark.parametrize("stage", ["codex", "gemini", "opencode", "opencode2"], indirect=True)
def test_an_agent_that_continues_the_latest_conversation_by_hand_is_noticed(stage, tmp_path):
    launch = start(stage)
    launch.ask("Hello")
    launch.sleep()
    latest = {"codex": ["resume", "--last"], "gemini": ["--resume"], "opencode": ["-c"]}
    command = [*stage.program.COMMAND, *latest[stage.name]]
    elsewhere = muxcore.Client(tmp_path / "other-state")
    other = elsewhere.launch(command, backend="tmux", cwd=stage.work)
    wait_until(lambda: "Echo: Hello" in other.capture(), "it to show the conversation", 120)
    with pytest.raises(muxcore.Refused, match="its conversation open"):
        launch.ask("Anyone?")
    other.abort()
    assert launch.ask("Again").answer == "Echo: Again"


@pytest.mark.sample("claude")
def test_an_agent_that_was_killed_at_work_does_not_go_on_by_itself(stage):
    stage.need("background")
    launch = start(stage, [], agent=stage.name, permissions="all")
    stage.model.script(Background("sleep 600"), Say("Started"))
    launch.ask("Start it")
    with pytest.raises(muxcore.Refused, match="background"):
        launch.sleep()
    stage.begin_turn()
    with contextlib.suppress(muxcore.TimedOut):  # not every agent has a queue
        launch.send("Queued", timeout=2)
    kill_everything(stage)
    asked = len(stage.model.requests)
    launch.restore()
    launch.wait(idle=3)
    assert len(stage.model.requests) == asked
    assert "Go on" in launch.ask("Go on").answer


@pytest.mark.sample("claude")
def test_a_conversation_that_is_open_elsewhere_is_not_woken(stage, tmp_path):
    script = stage.sandbox.script("wrapper", f'exec {" ".join(stage.program.COMMAND)} "$@"')
    launch = start(stage, [script])
    launch.ask("Hello")
    launch.sleep()
    resumed = launch.restore().command
    launch.sleep()
    elsewhere = muxcore.Client(tmp_path / "other-state")
    other = elsewhere.launch(["sh", "-c", resumed], backend="tmux", cwd=stage.work)
    other.wait(until=["idle"], timeout=120)
    with pytest.raises(muxcore.Refused, match="has its conversation open"):
        launch.ask("Anyone?")
    other.abort()
    assert launch.ask("Again").answer == "Echo: Again"


@pytest.mark.sample("pi")
def test_messages_that_race_with_sleeps_arrive_once(stage):
    start(stage).ask("Hello")
    texts = [f"Message {number}" for number in range(4)]
    for one, other in zip(texts[::2], texts[1::2], strict=True):
        talk = [("ask", "it", one), ("send", "it", other, "--timeout", "180")]
        done = at_once(("sleep", "it"), *talk, ("sleep",))
        assert [each.returncode for each in done[1:]] == [0] * 3, [each.stderr for each in done]
        wait_until(lambda: cli("sleep", "it").returncode == 0, "it to fall asleep")
    assert sorted(stage.heard) == sorted(last_prompts(stage)) == ["Hello", *texts]


@pytest.mark.parametrize("stage", ["codex"], indirect=True)
def test_codex_does_not_go_on_with_its_goal(stage):
    launch = start(stage)
    launch.ask("Hello")
    reply = stage.model.script(Say("On my way", hold=True))
    launch.send("/goal Count to a million")
    wait_until(reply.reached.is_set, "the model to be asked")
    kill_everything(stage)
    asked = len(stage.model.requests)
    launch.restore()
    assert (launch.wait(idle=3).activity, len(stage.model.requests)) == ("idle", asked)


@pytest.mark.parametrize("stage", ["pi"], indirect=True)
def test_an_agent_in_a_worktree_keeps_its_port_its_permissions_and_its_worktree(stage):
    author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], [*author, "commit", "-qm", "First", "--allow-empty"]):
        subprocess.run(["git", *words], cwd=stage.work, check=True)
    launch = start(stage, [], agent="pi", args=stage.program.ARGS, permissions="read", worktree="b")
    launch.ask("Hello")
    port = psutil.Process(launch.status().pid).environ()["MUXCORE_PORT"]
    before = launch.sleep()
    assert "asleep" in muxcore.clean([launch.id]).kept[0].detail
    back = launch.restore()
    assert (back.cwd, "--tools" in back.command) == (before.cwd, True)
    assert psutil.Process(back.pid).environ()["MUXCORE_PORT"] == port
