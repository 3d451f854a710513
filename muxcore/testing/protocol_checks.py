"""Checks of the four methods that every backend has. Each docstring is shown if its check fails."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from muxcore.protocol import Pane, ReportsCommand
from muxcore.system.processes import ProcessId
from muxcore.testing.conditions import wait_until
from muxcore.testing.report import rule
from muxcore.testing.rig import HOLD, Recorder, Rig, raises_gone

BRACKETS_ON, BRACKETS_OFF = "\x1b[?2004h", "\x1b[?2004l"
TEXTS = [
    *("a;", ";", "-x", "--", "Enter", "C-c", "^C", "#{x}", "%n", "$HOME", "~", "$(x) `y` !"),
    *("\\", "a\\\\b \\n \\101", "it's", '"quoted"', " padded ", "", "naïve 日本語 🙂"),
    *("tab\there", "one\ntwo\n", "one\r\ntwo\r"),
    "".join(f"{number:03}é, " for number in range(800)),
]
CONTROL_KEYS = ["".join(map(chr, [*range(1, 32), 127])), "\x1b[A", "\x1b"]


def bracketed(text: str) -> str:
    return f"\x1b[200~{text}\x1b[201~"


def wait_for_brackets(recorder: Recorder) -> None:
    """The program has asked for them, but its terminal may not have read that yet."""
    wait_until(lambda: recorder.echo("x", paste=True) == bracketed("x"), "a bracketed paste")


def assert_each_gets_its_own_keys(rig: Rig, recorders: list[Recorder]) -> None:
    panes = [recorder.pane for recorder in recorders]
    assert len(set(panes)) == len(panes), f"two panes have equal handles: {panes}"
    texts = [f"<for {recorder.name}>" for recorder in recorders]
    with ThreadPoolExecutor(len(panes)) as pool:
        list(pool.map(rig.backend.send_keys, panes, texts))

    def arrived() -> list[str]:
        return [recorder.received() for recorder in recorders]

    wait_until(lambda: len("".join(arrived())) >= len("".join(texts)), "the keys to arrive")
    assert arrived() == texts, "keys reached the wrong pane"
    assert [recorder.take() for recorder in recorders] == texts, "a pane got more than its own keys"


class ProtocolChecks:
    @rule("Opening a pane")
    def test_split_honours_cwd_and_env(self, rig: Rig) -> None:
        """`split` must start the shell in `request.cwd`, with `request.env`, both taken as text.

        The variables are for that pane alone: keep them out of the server and the session.
        """
        rig.recorder(env={"KIT_EARLIER": "1"})
        cwd = rig.sandbox.home / 'it\'s #{a} $HOME "é" %n;'
        cwd.mkdir()
        env = {"KIT_VALUE": "-a 'b' \"c\" #{d} $HOME \\ é=;", "KIT_EMPTY": ""}
        facts = rig.recorder(cwd=str(cwd), env=env).facts()
        assert facts["cwd"] == str(cwd)
        assert {name: facts["env"].get(name) for name in env} == env
        assert facts["env"].get("KIT_EARLIER") is None, "an earlier pane's variable was passed on"

    @rule("Typing")
    @pytest.mark.parametrize("paste", [False, True], ids=["typed", "pasted"])
    def test_text_arrives_exactly(self, rig: Rig, paste: bool) -> None:
        """`send_keys` must deliver exactly the text: no key names, escapes or added Enter.

        A program that has not asked for bracketed paste must get no brackets.
        """
        recorder = rig.recorder()
        for text in TEXTS if paste else TEXTS + CONTROL_KEYS:
            assert recorder.echo(text, paste=paste) == text

    @rule("Typing")
    def test_paste_is_bracketed_on_request(self, rig: Rig) -> None:
        """`send_keys` must bracket a paste, and only a paste, while the program asks for that."""
        asking = rig.recorder(BRACKETS_ON)
        wait_for_brackets(asking)
        assert asking.echo("one\ntwo", paste=True) == bracketed("one\ntwo")
        assert asking.echo("typed") == "typed"
        done_asking = rig.recorder(BRACKETS_ON + BRACKETS_OFF)
        wait_until(lambda: done_asking.echo("x", paste=True) == "x", "a paste without brackets")

    @rule("Focus")
    def test_panes_are_isolated(self, rig: Rig) -> None:
        """`send_keys` and `close` must act on the given pane alone, whichever has focus."""
        first, second, third = (rig.recorder() for _ in range(3))
        assert_each_gets_its_own_keys(rig, [first, second, third])
        rig.backend.close(second.pane)
        alive = [rig.backend.exists(recorder.pane) for recorder in (first, second, third)]
        assert alive == [True, False, True]
        assert_each_gets_its_own_keys(rig, [first, third])

    @rule("Concurrency")
    def test_parallel_splits(self, rig: Rig) -> None:
        """`split` must give each of many callers its own pane, even with no server running yet."""
        with ThreadPoolExecutor(8) as pool:
            recorders = list(pool.map(lambda _: rig.recorder(), range(8)))
        assert_each_gets_its_own_keys(rig, recorders)

    @rule("Placement")
    def test_no_room(self, rig: Rig) -> None:
        """`split` must open a window or tab when there is no room for another pane."""
        assert_each_gets_its_own_keys(rig, [rig.recorder() for _ in range(16)])

    @rule("Panes that have gone")
    def test_closed_pane_is_gone(self, rig: Rig) -> None:
        """`close` must end the pane's program, and be no error the second time.

        From then on `exists` must be False, and the other methods must raise PaneGone.
        """
        recorder = rig.recorder()
        program = ProcessId.of(recorder.facts()["pid"])
        assert rig.backend.exists(recorder.pane)
        rig.backend.close(recorder.pane)
        assert rig.methods_that_accept(recorder.pane) == []
        rig.backend.close(recorder.pane)
        wait_until(lambda: not program.find(), "the closed pane's program to end")

    @rule("Panes that have gone")
    def test_closed_pane_is_gone_though_its_shell_resists(self, rig: Rig) -> None:
        """A pane must be gone for every method once `close` returns, however slow its shell.

        If you use `inspect_terminal`, end `close` with `muxcore.toolkit.complete_hang_up`.
        """
        rig.use_startup(f"trap '' HUP; {HOLD}")
        pane = rig.shell()
        rig.wait_for_file("holding", "the shell to run its start-up file")
        rig.backend.close(pane)
        assert rig.methods_that_accept(pane) == []

    @rule("Panes that have gone")
    def test_used_pane_goes_with_its_shell(self, rig: Rig) -> None:
        """Once a pane has been typed at and its shell has exited, `exists` must turn False."""
        recorder = rig.recorder()
        recorder.echo("used")
        os.kill(recorder.facts()["pid"], signal.SIGTERM)
        wait_until(lambda: not rig.backend.exists(recorder.pane), "the pane to go")
        assert rig.methods_that_accept(recorder.pane) == []

    @rule("Panes that have gone")
    def test_unused_pane_refuses_keys_after_its_shell(self, rig: Rig) -> None:
        """`send_keys` and `current_command` must raise PaneGone once the shell has exited.

        If nothing was typed, the dead pane may be kept for `capture`, until `close`.
        """
        backend, recorder = rig.backend, rig.recorder()
        pane, program = recorder.pane, ProcessId.of(recorder.facts()["pid"])
        watched = rig.sees_commands_in(pane)
        program.signal(signal.SIGTERM)
        wait_until(lambda: not program.find(), "the pane's program to end")
        if watched and isinstance(backend, ReportsCommand):
            wait_until(lambda: raises_gone(lambda: backend.current_command(pane)), "PaneGone")
        wait_until(lambda: raises_gone(lambda: backend.send_keys(pane, "x")), "PaneGone")
        backend.close(pane)
        assert rig.methods_that_accept(pane) == []

    @rule("Handles")
    @pytest.mark.parametrize("ending", ["close", "crash"])
    def test_stale_handle(self, rig: Rig, ending: str) -> None:
        """An old handle must never reach a new pane that has the same id.

        Put the server's identity in `Pane.server`, and compare it in every method. After a crash,
        `split` must start a new server in spite of the files that the old one left.
        """
        old = rig.recorder().pane
        if ending == "crash":
            rig.sandbox.end_processes()
            assert rig.methods_that_accept(old) == [], "its server is dead"
        else:
            rig.backend.close(old)
        successors = [rig.recorder(), rig.recorder()]
        assert rig.methods_that_accept(old) == [], "the old handle was taken for a new pane"
        rig.backend.close(old)
        assert_each_gets_its_own_keys(rig, successors)

    @rule("Handles")
    def test_handle_works_in_other_processes(self, rig: Rig) -> None:
        """A pane must outlive the process that opened it, and hold none of its pipes open.

        Its handle must survive JSON, and be all that another process needs.
        """
        name = rig.prepare_recorder()
        stored = rig.elsewhere(rig.code_to_split(name))
        recorder = Recorder(rig, name, Pane(**json.loads(stored)))
        assert recorder.echo("from here") == "from here"
        rig.elsewhere("backend.send_keys(pane, 'from there')", recorder.pane)
        assert recorder.take() == "from there"
        rig.elsewhere("backend.close(pane)", recorder.pane)
        assert not rig.backend.exists(recorder.pane)
