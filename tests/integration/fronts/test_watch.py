"""`muxcore watch`. Its keys are pressed in a real terminal in tests/journeys."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import pytest
from support.dashboard import watch
from support.harness import cli, stored
from support.plans import held, job, step
from support.stand_in_ssh import use_stand_in_ssh
from textual import events

import muxcore
from muxcore import feed
from muxcore.model.documents import Message
from muxcore.model.rows import Row
from muxcore.testing import wait_until
from muxcore.verbs.logs import ReadLog
from muxcore.verbs.send import Send
from muxcore.verbs.status import List
from muxcore.watch.widgets import AnswerBox


def test_it_follows_changes_and_output_after_listing_once(harness):
    class Counting(muxcore.Client):
        listings = 0

        def call(self, request, **options):
            self.listings += isinstance(request, List)
            return super().call(request, **options)

    async def act(person):
        await person.sees("Nothing yet")
        await person.until(lambda: client.listings)
        harness.launch("sh", "-c", "expr 1000 + 1; await go; expr 1000 + 2; await end", name="one")
        await person.sees("1001")
        await person.sees("(one) running")
        harness.allow("go")
        await person.sees("1002")
        harness.allow("end")
        await person.until(lambda: person.rows == [("one", "exited 0")])
        for word in ("attach", "send", "answer", "retry", "diff", "merge", "abort", "quit"):
            await person.until(lambda word=word: word in person.screen.split("\n")[-1])

    watch(act, [client := Counting()])
    assert client.listings == 1


def test_what_needs_a_person_goes_on_top_and_the_selection_stays(harness):
    harness.plan(job("fragile", held("work", on_park="Mend it")))
    harness.drive(until="work")
    harness.launch("await", "go", name="newer")

    async def act(person):
        await person.select("newer", "running")
        harness.release("work", 1)
        await person.until(lambda: person.rows[0] == ("plan.toml:fragile", "parked"))
        await person.sees("1 needs you")
        assert person.app.listing.selected.name == "newer"
        await person.press("t")
        await person.sees("Mend it")
        await person.sees("output of work")
        harness.release("work", 0)
        await person.press("r")
        await person.until(lambda: ("fragile", "done") in person.rows)

    watch(act)


def test_a_done_job_is_run_again_only_after_confirming(harness):
    muxcore.run(harness.plan(job("once")))

    async def act(person):
        await person.select("once", "done")
        await person.press("r")
        await person.sees("again?")
        assert harness.status().state == "done"
        await person.press("y")
        await person.until(lambda: harness.log() == ["once", "once"])

    watch(act)


def test_a_run_whose_driver_died_can_be_resumed(harness):
    harness.plan(job("job", held("first"), step("second")))
    harness.crash_in("first")
    harness.release("first")

    async def act(person):
        await person.until(lambda: person.rows[:1] == [("plan.toml", "interrupted")])
        await person.press("r")
        await person.until(lambda: ("plan.toml", "done") in person.rows)

    watch(act)


def test_send_takes_the_action_keys_as_text_and_keeps_all_of_a_paste(harness):
    editor = harness.editor()

    async def act(person):
        await person.select(editor.id, "running")
        await person.press("s", *"never", "escape", "s", *"x q a r ")
        person.app.post_message(events.Paste("two\nlines"))
        await person.sees("two lines")
        await person.press("enter")
        await person.sees("Message delivered")

    watch(act)
    assert harness.await_log(1) == ["x q a r two lines"]


def test_a_refused_message_is_explained_and_kept(harness):
    harness.launch("await", "go", name="brief")

    async def act(person):
        await person.select("brief", "running")
        await person.press("s", *"hi")
        harness.allow("go")
        await person.until(lambda: person.rows == [("brief", "exited 0")])
        await person.press("enter")
        await person.sees("Failed")
        await person.sees("> hi")

    watch(act)
    assert stored(muxcore.get("brief")) == []


def client_where(kind, reply):
    """A client whose requests of one kind get a stand-in's reply, or raise it."""

    class StandIn(muxcore.Client):
        def call(self, request, **options):
            if not isinstance(request, kind):
                return super().call(request, **options)
            result = reply() if callable(reply) else reply
            if isinstance(result, Exception):
                raise result
            return result

    return StandIn()


@pytest.mark.parametrize(
    ("reply", "shown", "is_offered_again"),
    [
        (Message("m", "queued", "steer"), "Message queued: nap", False),
        (Message("m", "unknown", "steer"), "Outcome unknown: message to nap", False),
        (KeyError("odd"), "Outcome unknown: message to nap: unexpected KeyError: 'odd'", False),
        (muxcore.Unreachable("no answer."), "Outcome unknown: message to nap: no answer.", False),
        (muxcore.Refused("it is a menu."), "Failed: message to nap: it is a menu.", True),
    ],
)
def test_each_outcome_stays_with_its_message(harness, reply, shown, is_offered_again):
    harness.launch("await", "go", name="nap")

    async def act(person):
        await person.select("nap", "running")
        await person.press("s", *"hi", "enter")
        await person.sees(shown)
        await person.press("s")
        assert person.app.focused.value == ("hi" if is_offered_again else "")
        await person.press("escape", "x", "y")
        await person.sees("Aborted: nap")
        assert shown in person.screen and "> hi" in person.screen
        [outcome, message] = person.app.loose_ends()
        assert outcome.startswith(shown) and message == "  > hi"

    watch(act, [client_where(Send, reply)])


def test_a_waiting_message_is_not_cleared_and_a_long_refusal_can_be_scrolled(harness):
    harness.launch("await", "go", name="nap")
    released = threading.Event()

    def refuse():
        released.wait()
        return muxcore.Refused("\n".join(f"line {number}." for number in range(12)))

    async def act(person):
        await person.select("nap", "running")
        await person.press("s", *"never mind", "escape", "s", "up", "enter", "escape")
        await person.sees("Quitting withdraws it")
        await person.sees("> never mind")
        released.set()
        await person.sees("line 0.")
        await person.press("tab", "tab", "end")
        await person.sees("line 11.")
        await person.press("escape")
        await person.until(lambda: "line 11." not in person.screen)
        assert person.app.focused is person.app.listing

    watch(act, [client_where(Send, refuse)])


@pytest.mark.parametrize("kind", [List, ReadLog])
def test_an_unexpected_error_while_reading_is_shown(harness, kind):
    harness.launch("await", "go")

    async def act(person):
        await person.sees("unexpected KeyError: 'odd'")

    watch(act, [client_where(kind, KeyError("odd"))])


def test_abort_asks_first_and_acts_on_the_row_that_it_named(harness):
    first = harness.launch("await", "go", name="first")

    async def act(person):
        await person.select("first", "running")
        await person.press("x", "enter", "n", "x")
        await person.sees("Abort launch first?")
        second = harness.launch("await", "go", name="second")
        await person.until(lambda: person.rows == [("second", "running"), ("first", "running")])
        assert first.status().state == "running"
        await person.press("y")
        await person.until(lambda: ("first", "aborted") in person.rows)
        assert second.status().state == "running"

    watch(act)


def test_the_answer_box_fits_a_small_screen_and_scrolls_a_long_dialog(sandbox):
    dialog = "\n".join(f"line {number}." for number in range(25))
    row = Row("launch", None, "id", "fix", "blocked", "", dialog=dialog)

    async def act(person):
        await person.app.push_screen(AnswerBox(row))
        await person.sees("line 0.")
        await person.until(lambda: "Esc goes back" in person.screen.split("\n")[-2])
        await person.press("pagedown")
        await person.sees("line 24.")

    watch(act)


def test_a_failed_attach_is_explained(harness, monkeypatch):
    launch = harness.launch("true", name="gone")
    launch.wait()
    launch.close()

    async def act(person):
        monkeypatch.setattr(person.app, "suspend", contextlib.nullcontext)  # it has no terminal
        await person.select("gone", "exited 0")
        await person.press("a")
        await person.sees("has no pane")

    watch(act)


def test_a_commands_text_is_shown_as_text(harness):
    harness.launch("sh", "-c", "echo '[/b] [@click=app.quit]x'; await go", "\x1b[2J", name="[b]n")

    async def act(person):
        await person.until(lambda: person.screen.count("[/b] [@click=app.quit]x") == 3)
        assert "[b]n" in person.screen and "\x1b" not in person.screen
        await person.press("x")
        await person.sees("Abort launch [b]n?")
        await person.press("y")
        await person.sees("Aborted: [b]n")

    watch(act, size=(200, 24))


def test_a_host_that_is_silent_or_down_delays_no_other(harness, monkeypatch):
    use_stand_in_ssh(harness.sandbox)
    for name in ("_POLL", "_OVERDUE", "_RETRY"):
        monkeypatch.setattr(feed, name, 1.0)
    clients = [muxcore.Client(host=host) for host in ("silent", "one", "two")]
    for client in clients[1:]:
        client.launch(["await", "go"], name=f"on-{client.host}")

    async def act(person):
        await person.select("on-one", "running")
        await person.select("on-two", "running")
        assert ("silent", "connecting") in person.rows
        harness.allow("down-one")
        for pid in harness.sandbox.read("connections-one").split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        await person.until(lambda: ("one", "down") in person.rows[:2])
        harness.allow("go")
        await person.until(lambda: ("on-two", "exited 0") in person.rows)
        assert ("on-one", "running") in person.rows
        (harness.home / "down-one").unlink()
        await person.until(lambda: ("on-one", "exited 0") in person.rows)
        assert ("one", "down") not in person.rows

    watch(act, clients)


@pytest.mark.smoke
def test_in_a_real_pane_without_colour_it_attaches_and_comes_back(harness):
    harness.launch("sh", "-c", "expr 40 + 2; cat", name="target", backend="pty")
    line = "NO_COLOR=1 muxcore watch; echo left with $?; sleep 600"
    harness.tmux("new-session", "-d", "-x80", "-y24", "sh", "-c", line)

    def sees(text, *keys):
        wait_until(lambda: text in harness.tmux("capture-pane", "-p"), f"{text!r} to show")
        if keys:
            harness.tmux("send-keys", *keys)

    sees("│ 42")
    [selected] = [x for x in harness.tmux("capture-pane", "-pe").split("\n") if " target" in x]
    assert "\x1b[7m" in selected or ";7m" in selected
    sees("q quit", "a")
    wait_until(lambda: harness.tmux("capture-pane", "-p").endswith("\n42"), "the attached pane")
    harness.tmux("send-keys", "typed", "Enter")
    sees("typed\ntyped", "C-]")
    sees("│ typed", "q")
    sees("left with 0")


def test_with_no_terminal_it_names_the_verbs_to_use(sandbox):
    done = cli("watch")
    assert done.returncode == 2 and "events --follow" in done.stderr


def test_no_other_verb_imports_textual(sandbox):
    probe = "import sys, muxcore.cli.parser as p; p.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert "muxcore.cli.programs" in loaded and not {"textual", "mcp"} & set(loaded)
