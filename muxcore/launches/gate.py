"""The shell gate: types the runner's line at an idle shell, until the launch is claimed.

Any key that erases text can be bound to something else, and on an empty line it may ring the bell.
So an empty prompt gets no such key. Text is discarded with Ctrl-C, which in most shells is a signal
and not a key, and with Ctrl-U only if it is plainly still there.
"""

import contextlib
import logging
import os
import re
from collections.abc import Callable
from typing import Literal

from muxcore.context import Context
from muxcore.errors import BackendError, PaneGone, TimedOut
from muxcore.hints import launch_option
from muxcore.launches.folder import READY_VARIABLE, LaunchFolder
from muxcore.launches.pacing import Pacer
from muxcore.protocol import Backend, Captures, EntersLines, Pane, ReadsScreen, ReportsCommand
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock
from muxcore.system.tty import names_a_shell

Contents = Literal["empty", "text", "unsure"]

_CTRL_C, _CTRL_U = "\x03", "\x15"
_DRAWING = 0.1  # seconds for a prompt to appear, once its line editor is on
_DISCARDING = 3.0

# The first two patterns are given a line in which every prompt sign is replaced by "$".
_ENDS_LIKE_A_PROMPT = re.compile(r"[$?:] *$")
_GOES_ON_AFTER_A_SIGN = re.compile(r"\$ +\S")
_GOES_ON_AFTER_A_PROMPT = re.compile(r"[$#%>\u276f] \S")

# Seconds before each resend, with the gate and without it.
GATED_PAUSES = (0.1, 0.2, 0.4, 0.8, 2)
BLIND_PAUSES = (2, 4, 8, 15, 30)

_ARRIVAL = 0.1  # for a line that a backend has accepted to reach the terminal
_STARTING = "the shell to start"

log = logging.getLogger(__name__)


class ShellPrompt:
    """The line on which a pane's shell takes its next command."""

    def __init__(self, backend: Backend, pane: Pane, line: str, deadline: Deadline) -> None:
        self._backend, self._pane, self._line, self._deadline = backend, pane, line, deadline

    def look(self) -> Contents:
        try:
            shown = self._cursor_line()
        except PaneGone:
            raise
        except BackendError:  # a backend that cannot show the prompt may still type at it
            return "unsure"
        # The runner's line, left from an earlier send, need not be erased.
        return "empty" if self._line.strip() in shown else contents(shown)

    def discard_text(self, is_idle: Callable[[], bool]) -> Contents:
        """Returns what is left. Only before the first line: Ctrl-C could reach its runner."""
        found = self._look_until(lambda found: found == "empty", _DRAWING)
        if found == "empty" or not is_idle():
            return found
        self._backend.send_keys(self._pane, _CTRL_C)
        self._deadline.pause(_DRAWING)
        self._deadline.until(is_idle, every=0.005)
        return self._look_until(lambda found: found != "text", _DISCARDING)

    def submit(self, found: Contents) -> None:
        if found == "text":
            self._backend.send_keys(self._pane, _CTRL_U)
        # A paste is text even in vi's command mode.
        if isinstance(self._backend, EntersLines):
            self._backend.enter_line(self._pane, self._line)
        else:
            self._backend.send_keys(self._pane, self._line, paste=True)
            self._backend.send_keys(self._pane, "\r")

    def _look_until(self, will_do: Callable[[Contents], bool], seconds: float) -> Contents:
        limit = self._deadline.within(seconds)
        while not will_do(found := self.look()) and not limit.over:
            limit.pause(0.03)
        return found

    def _cursor_line(self) -> str:
        """The row with the cursor, less a prompt at its right; "" if the backend cannot show it."""
        if isinstance(self._backend, ReadsScreen):
            screen = self._backend.screen(self._pane)
            row, column = screen.cursor
            text = screen.rows[row] if row < len(screen.rows) else ""
            return text[:column] + text[column:].partition("  ")[0]
        if isinstance(self._backend, Captures):
            last_row = self._backend.capture(self._pane).rstrip().rpartition("\n")[2]
            return last_row.partition(" " * 4)[0]
        return ""


def contents(line: str) -> Contents:
    """Does the line hold more than a prompt?"""
    signs = "".join("$" if _is_sign(character) else character for character in line)
    if _ENDS_LIKE_A_PROMPT.search(signs):
        return "unsure" if _GOES_ON_AFTER_A_SIGN.search(signs) else "empty"
    return "text" if _GOES_ON_AFTER_A_PROMPT.search(line) else "unsure"


def _is_sign(character: str) -> bool:
    """Do prompts end with this character? A pattern for so many would be slow to compile."""
    return character in "$#%>\u00bb\u03bb" or "\u2190" <= character <= "\U0001faff"


class Typist:
    """Types the runner's line, and types it again if the shell has swallowed it."""

    def __init__(
        self,
        context: Context,
        backend: Backend,
        pane: Pane,
        folder: LaunchFolder,
        line: str,
        *,
        gate: bool,
        ready_delay: float,
    ) -> None:
        self._context, self._deadline = context, context.deadline.within(None)
        self._backend, self._pane, self._folder = backend, pane, folder
        self._prompt = ShellPrompt(backend, pane, line, self._deadline)
        self._reporter = backend if gate and isinstance(backend, ReportsCommand) else None
        self._pacer = Pacer(folder, self._deadline.clock)
        self._ready_delay = self._deadline.regardless(ready_delay)
        self._next_look = self._deadline.regardless(1)
        self._gated = self._reporter is not None
        self._last_report = ""
        self.sends = 0
        self._obstacle = ""  # what holds the terminal while the gate is shut
        self._send_error: BackendError | None = None

    def type_until_claimed(self) -> bool:
        """False if the deadline was over first."""
        with self._pacer:
            return self._send() or self._watch(self._pauses()[0]) or self._resend()

    def _resend(self) -> bool:
        import tenacity  # slow to import, and most launches need only one send

        def backoff(state: tenacity.RetryCallState) -> float:
            return tenacity.wait_chain(*map(tenacity.wait_fixed, self._pauses()[1:]))(state)

        def watch(seconds: float) -> None:
            self._watch(seconds)

        return tenacity.Retrying(
            retry=tenacity.retry_if_not_result(bool),
            wait=backoff,
            sleep=watch,
            stop=lambda _: self._deadline.over,
            retry_error_callback=lambda _: False,
        )(self._send)

    def screen(self) -> str:
        if isinstance(self._backend, Captures):
            with contextlib.suppress(BackendError):
                return self._backend.capture(self._pane)
        return ""

    def explain(self, limit: str, screen: str) -> str:
        """Why the launch was not claimed within `limit`, and what to do."""
        if self._send_error:
            return str(self._send_error)
        if self._obstacle or not self.sends:
            cause = (
                f"the shell was not ready within {limit}; waiting on: {self._waiting_on(screen)}"
            )
            return f"{cause}. {self._advice()}"
        if (awaited := self._folder.awaited) and f"waiting for {awaited}" in screen:
            return (
                f"the shell did not export {awaited} within {limit}. "
                f"Have its start-up do that, or unset {READY_VARIABLE}."
            )
        return (
            f"the line was typed {self.sends} time(s) in {limit}, and the shell never ran it. "
            f"Look at the pane, or allow more with {launch_option('--timeout')}."
        )

    def _advice(self) -> str:
        shells = ("", _STARTING, os.path.basename(os.environ.get("SHELL", "")))
        if self._obstacle in shells or names_a_shell(self._obstacle):
            return (
                f"Attend to the pane, or allow more with {launch_option('--timeout')}. "
                f"If it shows an idle prompt, use {launch_option('--no-gate')}."
            )
        # Without the gate, the line would be typed into that program.
        return (
            f"Its start-up runs {self._obstacle.partition(':')[0]}, which holds the terminal. "
            "Skip that in the start-up file when MUXCORE_PANE is set; or, if it ends by itself, "
            f"attend to the pane or allow more with {launch_option('--timeout')}."
        )

    def _waiting_on(self, screen: str) -> str:
        last_line = screen.strip().rpartition("\n")[2].strip()
        return last_line[-200:] or self._obstacle or _STARTING

    def _pauses(self) -> tuple[float, ...]:
        return GATED_PAUSES if self._gated else BLIND_PAUSES

    def _send(self) -> bool:
        """Wait at the gate and type the line. True if the launch was claimed instead."""
        if (claimed := self._watch(None, until=self._gate_is_open)) or self._deadline.over:
            return claimed
        try:
            left = self._prompt.look() if self.sends else self._prompt.discard_text(self._is_idle)
            if self._deadline.over:
                return False
            with file_lock(self._folder / "input.lock", self._deadline):
                if self._folder.is_claimed():
                    return True
                self._submit(left)
        except PaneGone:
            raise
        except BackendError as error:
            self._send_error = error  # like a swallowed line, it is sent again
        except TimedOut:
            return False
        if self.sends > 1:
            self._report(f"typed the line again (send {self.sends})")
        return False

    def _submit(self, left: Contents) -> None:
        self.sends += 1
        self._send_error = None
        try:
            self._prompt.submit(left)
        finally:
            self._pacer.hurry()
            # An earlier line's runner may be waiting for the lock, and discards only what has come.
            if self.sends > 1:
                self._deadline.regardless(_ARRIVAL).pause(_ARRIVAL)

    def _is_idle(self) -> bool:
        """Asked even with the gate off, to learn whether Ctrl-C would be harmless."""
        backend = self._backend
        current = isinstance(backend, ReportsCommand) and backend.current_command(self._pane)
        return bool(current and current.idle_shell)

    def _gate_is_open(self) -> bool:
        current = self._reporter.current_command(self._pane) if self._reporter else None
        self._gated = current is not None
        if current is None:
            return self._ready_delay.over
        obstacle = "" if current.idle_shell else current.name or _STARTING
        if obstacle and obstacle != self._obstacle:
            log.debug("the gate of pane %s is shut: waiting on %s", self._pane.id, obstacle)
        self._obstacle = obstacle
        return current.idle_shell

    def _watch(self, seconds: float | None, until: Callable[[], bool] = lambda: False) -> bool:
        """Let time pass. True as soon as the launch is claimed."""
        watch = self._deadline.within(seconds)
        while not self._folder.is_claimed():
            nearly_over = self._deadline.left < 1
            try:
                if watch.over or until():
                    return False
                if self._next_look.over:
                    self._next_look = watch.regardless(1)
                    self._look_at_pane()
                else:
                    self._pacer.pause(watch.within(self._ready_delay.left or None))
            except BackendError as error:
                # A call that the deadline left under a second is no sign of a stuck server.
                if isinstance(error, PaneGone) or not (nearly_over and self._deadline.over):
                    raise
        return True

    def _look_at_pane(self) -> None:
        if not self._folder.path.exists():
            self._deadline.shorten(0)
        if not self._gated and not self._backend.exists(self._pane):
            raise PaneGone("the pane was closed")
        if self._context.progress and self._obstacle:
            self._report(f"waiting on: {self._waiting_on(self.screen())}")

    def _report(self, text: str) -> None:
        if text != self._last_report:
            self._context.report(text)
        self._last_report = text
