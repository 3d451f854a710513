"""Checks of the optional methods. Each is skipped, by name, for a backend that lacks it."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import pexpect
import pytest

from muxcore.plugins import Plugins, backends
from muxcore.protocol import (
    Attaches,
    Captures,
    CurrentCommand,
    ReportsCommand,
    ReportsViewers,
    SubmitsLines,
)
from muxcore.testing.conditions import wait_until
from muxcore.testing.protocol_checks import BRACKETS_ON, bracketed, wait_for_brackets
from muxcore.testing.rig import HOLD, Rig

T = TypeVar("T")


def offering(rig: Rig, capability: Callable[..., T]) -> T:
    """The backend as that capability, or a skip. Either way it is named in the summary."""
    rig.properties.append(("muxcore_capability", capability.__name__))
    if not isinstance(rig.backend, cast(Any, capability)):
        pytest.skip(f"{rig.name} does not implement {capability.__name__}")
    return cast(T, rig.backend)


class CapabilityChecks:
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

    def test_current_command_knows_a_program_from_a_prompt(self, rig: Rig) -> None:
        """`current_command` must not take a full-screen program that shows "$ " for a shell."""
        backend = offering(rig, ReportsCommand)
        if (answer := backend.current_command(rig.recorder("$ ").pane)) is None:
            pytest.skip(f"{rig.name}'s current_command answers None")
        assert not answer.idle_shell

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

    def test_attach(self, rig: Rig) -> None:
        """`attach` must show that pane on the caller's terminal and pass keys to it.

        The pane must live on when that terminal closes.
        """
        offering(rig, Attaches)
        if backends.is_inside(Plugins(), rig.name):
            pytest.skip(f"inside {rig.name}, attach moves a focus that the kit cannot see")
        shown, neighbour = rig.recorder("LANDMARK\n"), rig.recorder()
        program, *arguments = rig.python("backend.attach(pane)", shown.pane)
        terminal: pexpect.spawn[bytes] = pexpect.spawn(program, arguments, dimensions=(50, 160))
        screen = bytearray()

        def display() -> bytearray:
            try:
                screen.extend(terminal.read_nonblocking(65536, timeout=0.05))
            except pexpect.TIMEOUT:
                pass
            except pexpect.EOF:
                pytest.fail(f"attach ended by itself, after printing {bytes(screen[-2000:])!r}")
            return screen

        def key_arrives() -> bool:
            terminal.send("k")  # again and again: a client may drop keys while it starts
            display()
            return "k" in shown.received() + neighbour.received()

        with contextlib.closing(terminal):
            wait_until(lambda: b"LANDMARK" in display(), "the pane to be shown")
            wait_until(key_arrives, "a key to reach the pane")
        assert "k" not in neighbour.take(), "the keys went to another pane"
        assert shown.echo("still here").rstrip("k").endswith("still here")  # a "k" may come late

    def test_is_viewed(self, rig: Rig) -> None:
        """`is_viewed` must be False for a pane that is on nobody's screen."""
        backend = offering(rig, ReportsViewers)
        if backends.is_inside(Plugins(), rig.name):
            pytest.skip(f"inside {rig.name}, the kit cannot tell who is looking")
        assert not backend.is_viewed(rig.recorder().pane)

    def test_submit_line(self, rig: Rig) -> None:
        """`submit_line` must deliver Ctrl-U, the line as a paste, and a carriage return."""
        backend = offering(rig, SubmitsLines)
        line = " -x #{a} $HOME 'é' Enter;"
        plain, asking = rig.recorder(), rig.recorder(BRACKETS_ON)
        wait_for_brackets(asking)
        backend.submit_line(plain.pane, line)
        backend.submit_line(asking.pane, line)
        assert plain.take() == f"\x15{line}\r"
        assert asking.take() == f"\x15{bracketed(line)}\r"
