"""Every key in the dashboard's manual, pressed in a real terminal."""

import functools
import re

import pytest
from support import plugins
from support.installs import ROOT

from muxcore.testing.mock_model import Run

TRIED = set()
# A stand-in for a third party's backend, which takes its streams for real files.
STREAM_USER = """
import dataclasses, os, sys, muxcore, muxcore_pty

for stream in (sys.stdout, sys.stderr):
    stream.reconfigure(line_buffering=True)
    stream.buffer.write("noise".encode(stream.encoding))
    os.fstat(stream.fileno())

@muxcore.hookimpl
def muxcore_backend():
    return dataclasses.replace(muxcore_pty.muxcore_backend(), name="noisy")
"""


def tries(*keys):
    """Declares the keys that a journey is for, and checks that it pressed them."""
    TRIED.update(keys)

    def decorate(journey):
        @functools.wraps(journey)
        def checked(terminal, **fixtures):
            journey(terminal=terminal, **fixtures)
            assert terminal.pressed >= set(keys)

        return checked

    return decorate


@pytest.fixture
def terminal(user):
    return user.watch()


def selects(terminal, name):
    terminal.until(lambda: name in terminal.highlighted.split(), f"{name} to be selected")


def test_these_journeys_try_the_keys_that_the_manual_lists():
    table = re.search(r"(?s)\| Key \|.*?\n.*?\n(.*?)\n\n", (ROOT / "docs/watch.md").read_text())[1]
    listed = {key for line in table.split("\n") for key in line.split("|")[1].split(",")}
    spelling = {"Esc": "Escape", "Ctrl-C": "C-c"}
    assert {spelling.get(key, key) for key in (re.sub("[` ]", "", k) for k in listed)} == TRIED


@tries("Up", "Down", "j", "k", "PageUp", "PageDown", "t")
def test_rows_are_selected(user, terminal):
    user.run("for name in third second first; do muxcore launch --name $name -- sleep 600; done")
    terminal.sees("3 live", "first running")
    for key, name in [
        *[("t", "first"), ("Down", "second"), ("j", "third"), ("Up", "second")],
        *[("k", "first"), ("PageDown", "third"), ("PageUp", "first")],
    ]:
        terminal.press(key)
        selects(terminal, name)
        terminal.sees(f"({name})")


@tries("Tab")
def test_the_output_is_scrolled(user, terminal):
    user.run("muxcore launch --name counter -- sh -c 'seq -f line-%03g 30; sleep 600'")
    terminal.sees("line-030")
    assert not terminal.shows("line-001")
    terminal.press("Tab", "PageUp")
    terminal.sees("line-001")
    user.run("muxcore launch --name other -- sh -c 'seq -f other-%03g 30; sleep 600'")
    terminal.sees("other running")
    terminal.press("Tab", "Up")
    terminal.sees("other-030")


@tries("a")
@pytest.mark.parametrize(("backend", "detach"), [("tmux", ["C-b", "d"]), ("pty", ["C-]"])])
def test_a_launch_is_attached_and_left(user, terminal, backend, detach):
    user.run(
        f"muxcore launch --backend {backend} --name upper -- sh -c 'expr 700 + 77; tr a-z A-Z'"
    )
    terminal.sees("upper running", "777")
    terminal.press("a")
    terminal.until(lambda: terminal.shows("777") and not terminal.shows("q quit"), "the pane")
    terminal.enter("by hand")
    terminal.sees("BY HAND")
    terminal.press(*detach)
    terminal.sees("q quit", "BY HAND")


@tries("s")
def test_messages_typed_at_full_speed_arrive_whole_and_in_order(user, terminal):
    user.run("muxcore launch --name reader -- sh -c 'cat > got'")
    terminal.sees("reader running")
    terminal.press("s", *"x y q!", "BSpace", "Enter", "s", *"naïve", "Enter", "s", *"last", "Enter")
    got = user.folder / "got"
    terminal.until(lambda: got.read_text() == "x y q\nnaïve\nlast\n", "all three messages")
    terminal.sees("Message delivered: reader")


def test_a_plugin_that_uses_the_standard_streams_works_and_draws_nothing(user):
    plugins.install(user.sandbox, "noisy", STREAM_USER)
    user.run("muxcore launch --backend noisy --name upper -- tr a-z A-Z")
    terminal = user.watch()
    terminal.sees("upper running")
    terminal.press("s", *"hello", "Enter")
    terminal.sees("Message delivered", "HELLO")
    assert not terminal.shows("noise")


@tries("Escape", "q")
def test_a_refused_message_stays_in_sight_and_can_go_elsewhere(user, terminal):
    user.run("muxcore launch --name brief -- sleep 600")
    terminal.sees("brief running")
    terminal.press("s")
    terminal.sees("Send to brief")
    user.run("muxcore abort brief")
    terminal.enter("worth keeping")
    terminal.sees("Failed: message to brief", "nothing to send to", "> worth keeping")

    user.run("muxcore launch --name upper -- tr a-z A-Z")
    terminal.sees("upper running")
    terminal.press("t", "s", "Up", "Enter")
    terminal.sees("WORTH KEEPING", "Message delivered: upper", "Failed: message to brief")
    terminal.press("Escape")
    terminal.until(lambda: not terminal.shows("Failed"), "the outcomes to be cleared")
    terminal.press("q")
    terminal.sees("> worth keeping", "watch left with 0")


@tries("d", "C-c")
def test_an_answer_goes_to_one_dialog_and_quitting_withdraws_a_message(model, user, terminal):
    user.set_up_agent("claude", model)
    model.script(Run("touch first"), Run("touch second"))
    user.run("muxcore launch --name fix --agent claude --prompt 'Make two files'")
    terminal.sees("1 needs you", "touch first")
    terminal.press("d", "k", *"Down", "Enter")  # no event tells of a mark that has moved
    terminal.sees("Keys pressed", "\u276f 2. Yes")
    terminal.press("d", "t", *"yes 1", "Enter")
    terminal.sees("Failed", "no option is for text")
    terminal.press("d")
    terminal.sees("Answer fix", "\u276f 2. Yes", "4 No")
    terminal.press("1", "1")  # the second press must not reach the next dialog
    terminal.sees("Answered fix: Yes", "touch second")

    terminal.press("s", *"Not now", "Enter")
    terminal.sees("Waiting until fix can take the message", "> Not now")
    terminal.press("C-c")
    terminal.sees("Withdrawn: message to fix", "> Not now", "watch left with 0")
    assert [path.name for path in user.folder.iterdir()] == ["first"]
    assert user.status("fix")["activity"] == "blocked"
    assert model.heard == ["Make two files"]


@tries("r")
def test_a_parked_job_is_retried(user, terminal):
    user.run("muxcore add night --name fragile -- test -e mended")
    terminal.sees("1 needs you", "fragile parked")
    user.run("touch mended")
    terminal.press("t", "r")
    terminal.sees("Retrying: night:fragile", "fragile done")


@tries("x")
def test_a_launch_is_aborted_after_asking(user, terminal):
    user.run("muxcore launch --name nap -- sleep 600")
    terminal.sees("nap running")
    terminal.press("d", *"x y q")  # there is no dialog, and the text must not act as keys
    terminal.sees("shows no dialog")
    terminal.press("Enter", "x", "n", "x")
    terminal.sees("Abort launch nap?")
    assert user.status("nap")["state"] == "running"
    terminal.press("y")
    terminal.sees("Aborted: nap", "nap aborted")


@tries("v", "m")
def test_work_is_reviewed_and_merged_after_asking(user, terminal):
    user.run(
        "git init -qb main; git config user.name Ann; git config user.email ann@example.invalid\n"
        "git commit -qm Start --allow-empty\n"
        "muxcore add night --name fix --worktree fix/1 --wait -- sh -c 'echo [b]mine > new.txt'"
    )
    terminal.sees("fix done")
    terminal.press("t", "Down")
    terminal.sees("branch: fix/1")
    (user.folder / "new.txt").write_text("a person's\n")
    terminal.press("v")
    terminal.sees("on fix/1: +1 -0", "+[b]mine")
    terminal.press("m")
    terminal.sees("Merge fix/1 into main?")
    terminal.press("y")
    terminal.sees("Failed: merging", "new.txt")

    (user.folder / "new.txt").unlink()
    terminal.press("m", "n", "m")
    terminal.sees("Merge fix/1")
    assert not (user.folder / "new.txt").exists()
    terminal.press("y")
    terminal.sees("Merged: ", "unchecked", "fix merged")
    assert (user.folder / "new.txt").read_text() == "[b]mine\n"


@tries("Enter", "o", "/")
def test_rows_are_unfolded_brought_out_and_filtered(user, terminal):
    user.run("for n in $(seq 12); do muxcore add night --name job-$n -- echo $n; done")
    user.run("muxcore wait night")
    terminal.sees("12 done", "o 2 more")
    assert not terminal.shows("job-1 done")
    terminal.press("o")
    terminal.sees("job-1 done")
    terminal.press("o", "/", *"job-7", "Enter")
    terminal.until(lambda: not terminal.shows("job-8"), "the other rows to go")
    terminal.press("t", "Down", "Enter")
    terminal.sees("job-7/main exited 0")
    terminal.press("Enter", "Escape")
    terminal.sees("job-8 done")
    assert not terminal.shows("job-7/main")


@tries("z", "w")
def test_an_agent_is_looked_at_put_to_sleep_woken_and_restored(model, user, terminal):
    user.set_up_agent("claude", model)
    user.run("muxcore launch --name fix --agent claude --prompt 'Say hello'")
    terminal.sees("1 finished", "* fix finished", "answer: Echo: Say hello")
    assert user.status("fix")["unseen"]
    terminal.press("t")
    terminal.sees("fix idle")
    terminal.until(lambda: not user.status("fix")["unseen"], "the look to be noted")
    terminal.press("z")
    terminal.sees("fix asleep", "w wake")
    terminal.press("w")
    terminal.sees("Back in its conversation", "fix idle")
    user.run("tmux kill-server")
    terminal.sees("fix lost", "w restore")
    terminal.press("w")
    terminal.sees("fix idle", "Say hello")
    assert model.heard == ["Say hello"]
