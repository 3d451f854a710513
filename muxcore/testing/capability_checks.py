"""Checks of the optional methods. Each is skipped, by name, for a backend that lacks it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import pytest

from muxcore.protocol import (
    Attaches,
    Captures,
    CurrentCommand,
    EntersLines,
    ReadsScreen,
    RecordsOutput,
    ReportsCommand,
    ReportsViewers,
)
from muxcore.screen import Screen
from muxcore.system.processes import kernel
from muxcore.testing.isolation import require, wait_until
from muxcore.testing.protocol_checks import BRACKETS_ON, bracketed, wait_for_brackets
from muxcore.testing.report import rule
from muxcore.testing.rig import HOLD, Rig, Viewer

T = TypeVar("T")


def offering(rig: Rig, capability: Callable[..., T]) -> T:
    """The backend as that capability, or a skip. Either way it is named in the summary."""
    rig.properties.append(("muxcore_capability", capability.__name__))
    if not isinstance(rig.backend, cast(Any, capability)):
        pytest.skip(f"{rig.name} does not implement {capability.__name__}")
    return cast(T, rig.backend)


class CapabilityChecks:
    @rule("The idle shell")
    def test_current_command_follows_the_shell(self, rig: Rig) -> None:
        """`current_command` must report an idle shell at its prompt, and at no other time.

        `muxcore.toolkit.inspect_terminal` does this. Return None if you cannot tell.
        """
        backend = offering(rig, ReportsCommand)
        rig.use_startup(HOLD)
        pane = rig.shell()

        def current() -> CurrentCommand:
            if (answer := backend.current_command(pane)) is None:
                pytest.skip(f"{rig.name}'s current_command answers None")
            return answer

        rig.wait_for_file("holding", "the shell to run its start-up file")
        assert not current().idle_shell, "the shell is still in its start-up file"
        rig.sandbox.write("go", "")
        wait_until(lambda: current() == CurrentCommand("bash", True), "an idle bash")
        rig.backend.send_keys(pane, "cat\r")
        wait_until(lambda: current().name == "cat", "cat to be the current command")
        assert not current().idle_shell, "cat is in the foreground"
        rig.backend.send_keys(pane, "\x04")
        wait_until(lambda: current().idle_shell, "the shell to be idle again")

    @rule("The idle shell")
    def test_current_command_knows_a_program_from_a_prompt(self, rig: Rig) -> None:
        """`current_command` must not take a full-screen program that shows "$ " for a shell."""
        backend = offering(rig, ReportsCommand)
        if (answer := backend.current_command(rig.recorder("$ ").pane)) is None:
            pytest.skip(f"{rig.name}'s current_command answers None")
        assert not answer.idle_shell

    @rule("The idle shell")
    def test_current_command_reads_the_cursor_line(self, rig: Rig) -> None:
        """`current_command` must tell a question from a prompt in a shell with no line editor.

        Only the screen can tell, so give `inspect_terminal` the true text before the cursor.
        """
        backend = offering(rig, ReportsCommand)
        require("dash")
        rig.sandbox.write("ask", "printf 'costs 5$\\nYour name? '; echo $$ > ~/asking; read name")
        rig.use_startup("unset PS1; ENV=~/ask exec dash")
        pane = rig.shell()
        if not rig.sees_commands_in(pane):
            pytest.skip(f"{rig.name}'s current_command answers None")
        shell = int(wait_until(lambda: rig.sandbox.read("asking"), "the shell's question"))
        wait_until(lambda: (found := kernel.describe(shell)) and found.state == "S", "it to wait")

        def is_idle() -> bool:
            answer = backend.current_command(pane)
            return bool(answer and answer.idle_shell)

        assert not any(is_idle() for _ in range(5)), "a question was taken for a prompt"
        rig.backend.send_keys(pane, "kit\r")
        wait_until(is_idle, "the prompt after the question to count as idle")

    @rule("Reading a pane")
    def test_screen(self, rig: Rig) -> None:
        """`screen` must give the visible rows with their styles, the cursor and the title.

        An agent's empty input box differs from a draft only in its style and its cursor.
        """
        backend = offering(rig, ReadsScreen)
        styled = "a\x1b[2mb\x1b[0;7mc\x1b[0;31md\x1b[m é日"
        drawing = f"\x1b]2;its own title\a\x1b[H\x1b[2Jtop\x1b[3;1H{styled}\x1b[2;5H"
        pane = rig.recorder("scrolled away\n" * 100 + drawing).pane
        wait_until(lambda: "abcd é日" in backend.screen(pane).rows, "the drawing to be shown")
        wait_until(lambda: backend.screen(pane).cursor == (1, 4), "the cursor at row 1, column 4")
        screen = backend.screen(pane)
        assert "\n".join(screen.rows).rstrip() == "top\n\nabcd é日", "other rows were given"
        styles = [(cell.dim, cell.reverse, bool(cell.colour)) for cell in screen.cells[2][:4]]
        wanted = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
        assert styles == wanted, "styles were lost: plain, dim, reverse and red were drawn"
        assert screen.title == "its own title", "this is not the title that the program set"

    @rule("Reading a pane")
    def test_cursor_and_modes(self, rig: Rig) -> None:
        """`screen` must follow the cursor's cell, whether it is hidden, and the arrow keys' form.

        `send` tells a place for text from a menu by the cursor, and `keys` needs the form.
        """
        backend, recorder = offering(rig, ReadsScreen), rig.recorder()

        def draw(output: str, word: str) -> Screen:
            recorder.run(f"cat {rig.sandbox.write(word, output + word)}")
            wait_until(lambda: word in "".join(backend.screen(recorder.pane).rows), repr(word))
            return backend.screen(recorder.pane)

        box = draw("\x1b[H\x1b[2J\r\n日本> ", "box")
        assert box.cursor == (1, 9), "the cursor's column must count a wide character as two"
        assert (box.cursor_visible, box.application_keys) == (True, False), "no mode was set yet"
        menu = draw("\x1b[?1049h\x1b[?25l\x1b[?1h\x1b[4;3H", "menu")
        assert not menu.cursor_visible, "the program has hidden the cursor"
        assert menu.cursor == (3, 6), "a hidden cursor on the alternate screen has a place too"
        assert menu.application_keys, "the program has asked for the other form of the arrow keys"
        back = draw("\x1b[?1049l\x1b[?12;25h\x1b[?1l\x1b[3;1H", "back")
        assert back.cursor == (2, 4), "the cursor has moved"
        assert (back.cursor_visible, back.application_keys) == (True, False), "the modes were reset"

    @rule("Reading a pane")
    def test_capture(self, rig: Rig) -> None:
        """`capture` must give the pane's own scrollback and screen, as text with no escapes."""
        backend = offering(rig, Captures)
        lines = [f"row {number} é日" for number in range(300)]
        pane = rig.recorder("".join(f"\x1b[31m{line}\x1b[0m\n" for line in lines)).pane
        rig.recorder("row of the neighbour\n")
        wait_until(lambda: "row 299" in backend.capture(pane), "the last line to be captured")

        def rows() -> list[str]:
            return [line.rstrip() for line in backend.capture(pane).splitlines() if "row" in line]

        wait_until(lambda: "日" in rows()[-1], "the end of the last line")
        assert rows() == lines

    @rule("Logs")
    def test_record(self, rig: Rig) -> None:
        """`record` must pass on every byte that the pane prints, though its caller has exited."""
        offering(rig, RecordsOutput)
        printed = "".join(f"\x1b[31mrow {number}\x1b[m é日\t\r\n" for number in range(3000))
        log = rig.sandbox.write("recording/log", "")
        marks = [f"\x1b]7717;recording;{mark}\a" for mark in ("start 24 80 /dev/null", "end")]
        recorder = rig.recorder()
        rig.elsewhere(f"backend.record(pane, {str(log)!r})", recorder.pane)
        recorder.run(f"cat {rig.sandbox.write('printed', printed.join(marks))}")
        wait_until(lambda: "row 2999" in rig.sandbox.read("recording/log"), "the output's last row")
        wait_until(lambda: rig.sandbox.read("recording/log").endswith("\n"), "that row's end")
        is_exact = rig.sandbox.read("recording/log") == printed  # too long to be shown
        assert is_exact, "the log differs from what was printed"

    @rule("Attaching")
    def test_attach(self, rig: Rig) -> None:
        """`attach` must show that pane on the caller's terminal and pass keys to it.

        The pane must live on when that terminal closes.
        """
        offering(rig, Attaches)
        if rig.spec.inside():
            pytest.skip(f"inside {rig.name}, attach moves a focus that the kit cannot see")
        shown, neighbour = rig.recorder("LANDMARK\n"), rig.recorder()
        with Viewer(rig, shown.pane) as viewer:
            wait_until(lambda: b"LANDMARK" in viewer.shown(), "the pane to be shown")
            viewer.type_until_heard(shown, neighbour)
        assert "k" not in neighbour.take(), "the keys went to another pane"
        assert shown.echo("still here").rstrip("k").endswith("still here")  # a "k" may come late

    @rule("Attaching")
    def test_is_viewed(self, rig: Rig) -> None:
        """`is_viewed` must be False for a pane that is on nobody's screen."""
        backend = offering(rig, ReportsViewers)
        if rig.spec.inside():
            pytest.skip(f"inside {rig.name}, the kit cannot tell who is looking")
        assert not backend.is_viewed(rig.recorder().pane)

    @rule("Typing")
    def test_enter_line(self, rig: Rig) -> None:
        """`enter_line` must deliver the line as a paste, and then a carriage return."""
        backend = offering(rig, EntersLines)
        line = " -x #{a} $HOME 'é' Enter;"
        plain, asking = rig.recorder(), rig.recorder(BRACKETS_ON)
        wait_for_brackets(asking)
        backend.enter_line(plain.pane, line)
        backend.enter_line(asking.pane, line)
        assert plain.take() == f"{line}\r", "this is not the line and Enter"
        assert asking.take() == f"{bracketed(line)}\r", "the line was not pasted"
