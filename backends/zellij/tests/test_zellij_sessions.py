"""Real Zellij sessions, with a person at one of them."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pexpect
import psutil
import pytest
from muxcore_zellij.session import Session, can_leave_focus
from muxcore_zellij.sizes import size_of

from muxcore import BackendError, SplitRequest
from muxcore.relay import RelayBackend, outside_environment, start_detached
from muxcore.testing import require, wait_until
from muxcore.testing.rig import Rig
from muxcore.toolkit import ProcessId

LAUNCHES = 96 if os.environ.get("MUXCORE_TEST_FULL") == "1" else 16
# Alt with these moves focus, and on to the next tab at an edge.
FOCUS_KEYS = "lljhkhjl"
CONFIG = """
show_release_notes false
show_startup_tips false
keybinds { normal { bind "Alt d" { Detach; }; }; }
"""


class Person:
    """A client of its own session, whose first pane notes every key that it gets."""

    def __init__(self, rig, name="mine"):
        self.rig, self.name = rig, name
        first = rig.sandbox.script("first-pane", "stty raw -echo; exec cat >> ~/typed")
        layout = f'layout {{\npane command="{first}"\n}}\n'
        rig.sandbox.write(".config/zellij/layouts/default.kdl", layout)
        rig.sandbox.write(".config/zellij/config.kdl", CONFIG)
        program = ["zellij", "attach", "--create", name]
        self.terminal = start_detached(SplitRequest("/", {}, "", time.monotonic() + 60), program)
        rig.wait_for_file("typed", "the person's first pane")
        wait_until(self.session().has_client, "the person's client")
        # A new client swallows keys while it waits for its terminal's answers.
        wait_until(lambda: self.press("x") or rig.sandbox.read("typed"), "the client to take keys")
        self.press(".")
        wait_until(lambda: rig.sandbox.read("typed").endswith("."), "the keys to arrive")
        rig.sandbox.write("typed", "")

    def session(self):
        return Session(self.name, outside_environment(), time.monotonic() + 60)

    def call_from_first_pane(self):
        os.environ.update(ZELLIJ="0", ZELLIJ_SESSION_NAME=self.name, ZELLIJ_PANE_ID="0")

    def count_tabs(self):
        return self.session().act("query-tab-names", answers=True).count("\n")

    def press(self, keys):
        RelayBackend().send_keys(self.terminal, keys)

    def sees(self, text):
        wait_until(lambda: text in RelayBackend().capture(self.terminal), f"{text!r} to be shown")

    def assert_still_in_first_pane(self):
        wait_until(lambda: self.session().focused_panes() == ["terminal_0"], "focus to be back")
        before = self.rig.sandbox.read("typed")
        self.press("x")
        wait_until(lambda: self.rig.sandbox.read("typed") == before + "x", "the person's key")

    @contextlib.contextmanager
    def moving_focus(self):
        done = threading.Event()

        def move():
            for key in itertools.cycle(FOCUS_KEYS):
                if done.wait(0.1):
                    return
                self.press(f"\x1b{key}")

        with ThreadPoolExecutor(1) as pool:
            mover = pool.submit(move)
            try:
                yield
            finally:
                done.set()
        mover.result()


@pytest.fixture
def rig(sandbox):
    require("zellij")
    return Rig(sandbox, "zellij", [])


@pytest.fixture
def person(rig):
    person = Person(rig)
    person.call_from_first_pane()
    return person


def servers(rig):
    return processes_given(rig, "--server")


def processes_given(rig, option):
    found = []
    for process in rig.sandbox.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if option in process.cmdline() else []
    return found


@contextlib.contextmanager
def terminal_of(recorder):
    argv = ["ps", "-o", "tty=", "-p", str(recorder.facts()["pid"])]
    path = "/dev/" + subprocess.check_output(argv, text=True).strip()
    with open(os.open(path, os.O_WRONLY | os.O_NOCTTY), "wb", buffering=0) as terminal:
        yield terminal


def test_pane_opens_beside_the_caller_and_focus_stays(rig, person):
    recorder = rig.recorder("LANDMARK")
    assert recorder.pane.id == "mine:terminal_1"
    assert rig.backend.is_viewed(recorder.pane)
    env = recorder.facts()["env"]
    assert (env["ZELLIJ_SESSION_NAME"], env["ZELLIJ_PANE_ID"]) == ("mine", "1")
    person.sees("LANDMARK")
    person.assert_still_in_first_pane()


def open_pane(rig, title="", **where):
    return rig.backend.split(SplitRequest("/", {}, title, time.monotonic() + 60, **where))


def test_eight_panes_leave_none_under_80x20(rig, person):
    panes = [open_pane(rig, f"job-{number}") for number in range(8)]
    person.assert_still_in_first_pane()
    person.sees("job-0")
    person.sees("job-1")
    assert all(len(rig.backend.screen(pane).rows) >= 20 for pane in panes)
    numbers = [pane.id.rpartition("_")[2] for pane in panes if pane.id.startswith("mine:")]
    sizes = [size_of(person.session(), number) for number in ["0", *numbers]]
    assert len(sizes) >= 3 and all(size.columns >= 80 and size.lines >= 20 for size in sizes)


def test_places_and_sessions(rig, person):
    assert open_pane(rig, place="background").id.startswith("muxcore:")
    assert all(open_pane(rig, place="split").id.startswith("mine:") for _ in range(3))
    if can_leave_focus():
        assert open_pane(rig, place="window").id.startswith("mine:") and person.count_tabs() == 2
    else:
        with pytest.raises(BackendError, match="cannot safely open a tab"):
            open_pane(rig, place="window")
    for pane in (open_pane(rig, session="night"), open_pane(rig, session="night")):
        assert pane.id.startswith("night:") and not rig.backend.is_viewed(pane)
    person.assert_still_in_first_pane()
    with pytest.raises(BackendError, match="cannot name a session"):
        open_pane(rig, session="../x")
    del os.environ["ZELLIJ_SESSION_NAME"]
    with pytest.raises(BackendError, match="no Zellij pane to split"):
        open_pane(rig, place="split")


def test_pane_takes_keys_resizes_and_one_answer_from_zellij(rig, person):
    recorder = rig.recorder()
    with terminal_of(recorder) as terminal:
        terminal.write(b"\x1b[3;4H\x1b[6n")
        wait_until(lambda: "R" in recorder.received(), "the cursor's position")
        person.press("\x1bl")
        wait_until(lambda: person.session().focused_panes() == ["terminal_1"], "focus to move")
        person.press("é")
        wait_until(lambda: "é" in recorder.received(), "the person's key")
        assert recorder.take() == "\x1b[3;4Ré"
        _, columns = termios.tcgetwinsize(terminal)
        person.session().act("toggle-fullscreen")
        wait_until(lambda: termios.tcgetwinsize(terminal)[1] > columns, "the pane to grow")


def test_no_room_still_gives_panes_and_never_a_second_shell(rig, person):
    rig.sandbox.use_shell("bash", "echo x >> ~/shells; exec cat")
    panes = [rig.shell() for _ in range(6)]
    assert person.count_tabs() > 1 if can_leave_focus() else panes[-1].id.startswith("muxcore:")
    person.assert_still_in_first_pane()
    wait_until(lambda: len(rig.sandbox.read("shells").split()) >= len(panes), "the shells")
    relays = {ProcessId.parse(pane.server).pid for pane in panes}
    wait_until(
        lambda: sum(len(server.children()) - 1 for server in servers(rig)) == len(relays),
        "the unplaced relays to exit",
    )
    assert rig.sandbox.read("shells") == "x\n" * len(panes)


def test_tab_sync_spreads_nothing(rig, person):
    recorder = rig.recorder()
    person.session().act("toggle-active-sync-tab")
    assert recorder.echo("private") == "private"
    person.press("x")
    wait_until(lambda: rig.sandbox.read("typed"), "the person's key")
    assert rig.sandbox.read("typed") == "x"


def test_closing_the_pane_in_zellij_ends_the_shell(rig, person):
    recorder = rig.recorder()
    program = ProcessId.of(recorder.facts()["pid"])
    person.press("\x1bl")
    wait_until(lambda: person.session().focused_panes() == ["terminal_1"], "focus to move")
    person.session().act("close-pane")
    wait_until(lambda: not program.find(), "the pane's program to end")
    assert not rig.backend.exists(recorder.pane)


def test_pane_comes_back_to_zellij_after_an_attach(rig, person):
    recorder = rig.recorder("LANDMARK")
    program, *arguments = rig.python("backend.attach(pane)", recorder.pane)
    with contextlib.closing(pexpect.spawn(program, arguments, timeout=60)) as caller:
        caller.expect_exact("LANDMARK")
        person.sees("elsewhere")
        with terminal_of(recorder) as terminal:
            terminal.write(b"MEANWHILE")
        caller.expect_exact("MEANWHILE")
        caller.send("\x1d")
        caller.expect(pexpect.EOF)
    person.sees("LANDMARKMEANWHILE")


@pytest.mark.parametrize("name", ["gone", "muxcore-old"], ids=["stale", "detached"])
def test_background_session_stands_in_and_leaves_others_alone(rig, name):
    person = Person(rig, "muxcore-old")
    if name == person.name:
        person.press("\x1bd")
        wait_until(lambda: not person.session().has_client(), "the person to detach")
    (old,) = servers(rig)
    os.environ.update(ZELLIJ_SESSION_NAME=name, ZELLIJ_PANE_ID="0")
    pane = rig.recorder().pane
    assert pane.id.startswith("muxcore:")
    assert not rig.backend.is_viewed(pane)
    assert len(old.children()) == 1


@pytest.mark.parametrize("watched", ["launch", "note"])
def test_a_person_at_the_background_session_stays_in_their_pane(rig, watched):
    recorders = [rig.recorder(), rig.recorder()]
    rig.sandbox.write(".config/zellij/config.kdl", CONFIG)
    request = SplitRequest("/", {}, "", time.monotonic() + 60)
    terminal = start_detached(request, ["zellij", "attach", "muxcore"])
    session = Session("muxcore", outside_environment(), time.monotonic() + 120)
    wait_until(lambda: len(session.focused_panes()) == 2, "the person's client")
    if watched == "note":
        session.act("toggle-floating-panes")
        wait_until(lambda: set(session.focused_panes()) == {"terminal_0"}, "the note")
    before, whole = session.focused_panes(), recorders[1].size()

    opened = [rig.recorder(), rig.recorder(), rig.recorder()]
    assert session.focused_panes() == before
    wait_until(lambda: {each.size() for each in recorders + opened} == {whole}, "the full size")
    if watched == "launch":
        wait_until(
            lambda: RelayBackend().send_keys(terminal, "y") or "y" in recorders[1].received(),
            "the person's key to reach the pane that they were at",
        )
    assert [recorder.take() for recorder in opened] == ["", "", ""]


def test_held_client_is_replaced_and_ends_with_the_session(rig):
    first = rig.recorder()
    (client,) = processes_given(rig, "--create")
    assert client.cmdline()[-2:] == ["--create", "muxcore"]
    client.terminate()
    session = Session("muxcore", outside_environment(), time.monotonic() + 60)
    wait_until(lambda: not session.has_client(), "the client to go")
    assert rig.recorder().echo("new") == "new"
    assert first.echo("old") == "old"
    assert len(servers(rig)) == 1

    def all_ended():
        subprocess.run(["zellij", "kill-session", "muxcore"], capture_output=True)
        return not rig.sandbox.processes()

    wait_until(all_ended, "everything to end with the session")


def test_stopped_server_is_an_error_in_time(rig):
    recorder = rig.recorder()
    (server,) = servers(rig)
    server.suspend()
    with pytest.raises(BackendError, match="did not answer"):
        rig.backend.split(SplitRequest("/", {}, "", time.monotonic() + 1))
    assert recorder.echo("unaffected") == "unaffected"


def test_lost_answer_to_an_opening_gives_one_shell(rig):
    """A stand-in runs the real Zellij, then denies once that it did."""
    rig.recorder()
    rig.sandbox.use_shell("bash", "echo x >> ~/shells; exec cat")
    rig.sandbox.script(
        "zellij",
        f'{shutil.which("zellij")} "$@" || exit\n'
        '[ "${3%-*}" = new ] && mkdir ~/denied 2>/dev/null || exit 0\n'
        "echo 'There is no active session!' >&2; exit 1",
    )
    rig.shell()
    assert (rig.sandbox.home / "denied").exists()
    (server,) = servers(rig)
    wait_until(lambda: len(server.children()) == 3, "the spare relay to exit")
    assert wait_until(lambda: rig.sandbox.read("shells"), "the shell") == "x\n"


def test_launches_while_focus_moves(rig, person):
    rig.sandbox.script(
        "witness",
        'echo "$ZELLIJ_SESSION_NAME:terminal_$ZELLIJ_PANE_ID" >> ~/started.$1\n'
        "stty -icanon; exec cat >> ~/stray",
    )

    def launch(number):
        options = ["--backend=zellij", "--timeout=2m", "--json"]
        argv = ["muxcore", "launch", *options, "--", "witness", str(number)]
        done = subprocess.run(argv, capture_output=True, text=True, start_new_session=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["pane"]

    with person.moving_focus(), ThreadPoolExecutor(8) as pool:
        panes = list(pool.map(launch, range(LAUNCHES)))
    for number, pane in enumerate(panes):
        started = wait_until(lambda n=number: rig.sandbox.read(f"started.{n}"), "the command")
        assert started == f"{pane}\n"
    assert len(set(panes)) == LAUNCHES
    assert any(pane.startswith("mine:") for pane in panes)
    assert rig.sandbox.read("stray") == rig.sandbox.read("typed") == ""
