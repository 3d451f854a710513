"""C1 on the real agents: they come back in their own conversations, and ask the model nothing."""

import concurrent.futures
import contextlib
import json
import subprocess

import psutil
import pytest
from support.agent_stage import counts
from support.harness import Harness, await_end, cli

import muxcore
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
    stage.configure()
    command = stage.program.COMMAND if command is None else command
    stage.launch = muxcore.launch(command, name="it", backend="tmux", cwd=stage.work, **options)
    return stage.launch


def at_once(*commands):
    with concurrent.futures.ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda words: cli(*words, timeout=240), commands))


def last_prompts(stage):
    return [each.replace("\u2060", "").strip() for each in stage.model.requests[-1].prompts]


def type_unseen(stage, pane, text, until):
    """As a person would, with no muxcore looking."""

    def shows(words):
        return words in subprocess.check_output(["tmux", "capture-pane", "-pt", pane], text=True)

    def is_typed():  # Qwen Code drops what is typed while it clears its conversation
        subprocess.run(["tmux", "send-keys", "-t", pane, "-l", text], check=True)
        with contextlib.suppress(AssertionError):
            return wait_until(lambda: shows(text), "the text", 10)
        subprocess.run(["tmux", "send-keys", "-t", pane, "C-u"], check=True)
        return False

    wait_until(is_typed, "the text to be in the box")

    def is_entered():
        subprocess.run(["tmux", "send-keys", "-t", pane, "Enter"], check=True)
        with contextlib.suppress(AssertionError):
            return wait_until(lambda: until(shows), "an effect", 3)

    wait_until(is_entered, f"{text!r} to be taken")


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
    new = "/clear" if stage.name in ("claude", "gemini", "qwen") else "/new"
    type_unseen(stage, pane, new, lambda shows: not shows("Echo: Old words") or shows("resume"))
    type_unseen(stage, pane, "New words", lambda shows: shows("Echo: New words"))
    subprocess.run(["tmux", "kill-server"], check=True)
    assert len(muxcore.restore()) == 1
    launch.ask("More")
    assert last_prompts(stage) == ["New words", "More"]


@pytest.mark.parametrize(
    ("stage", "end"),
    [
        *(("claude", end) for end in ("sleep", "power cut", "shutdown")),
        ("codex", "sleep"),
        ("qwen", "power cut"),
    ],
    indirect=["stage"],
)
def test_a_conversation_that_was_resumed_and_given_no_prompt_is_followed(stage, end):
    earlier = start(stage)
    earlier.ask("Words of yesterday")
    conversation = earlier.status().conversation
    earlier.abort()
    launch = start(stage)
    launch.ask("Words of today")
    pane = launch.status().pane
    type_unseen(stage, pane, f"/resume {conversation}", lambda shows: shows("Words of yesterday"))
    if "codex" not in stage.program.COMMAND:  # which has made its lock by now
        [session] = stage.sandbox.home.glob(f".{stage.program.COMMAND[0]}/sessions/*.json")
        wait_until(lambda: conversation in session.read_text(), "it to record the switch")
    if end == "sleep":
        launch.sleep()
    elif end == "power cut":
        kill_everything(stage)
    else:
        subprocess.run(["tmux", "kill-server"], check=True)
    launch.restore()
    launch.ask("More")
    assert last_prompts(stage) == ["Words of yesterday", "More"]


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
