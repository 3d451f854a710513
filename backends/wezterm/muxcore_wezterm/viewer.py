"""Shows a pane on the caller's terminal, since WezTerm's only client is its GUI."""

import codecs
import contextlib
import os
import select
import termios
import tty
from collections.abc import Callable

from muxcore_wezterm.client import Listed

_DETACH_KEY = "\x1d"
_HINT = " Ctrl-] detaches "
_REFRESH = 0.2  # seconds
_ENTER = "\x1b[?1049h\x1b[?7l"  # the alternate screen, on which long lines are cut
_LEAVE = "\x1b[?7h\x1b[?1049l"

Look = Callable[[], tuple[str, Listed]]


def view(look: Look, send: Callable[[str], None]) -> None:
    """Repaint what `look` gives and pass keys to `send`, until the detach key."""
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        _show(_ENTER)
        _pass_through(look, send)
    finally:
        with contextlib.suppress(OSError, termios.error):  # the terminal itself may have gone
            _show(_LEAVE)
            termios.tcsetattr(0, termios.TCSADRAIN, modes)


def _pass_through(look: Look, send: Callable[[str], None]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")  # WezTerm takes nothing else
    shown = ""
    while True:
        if shown != (shown := _frame(*look(), os.get_terminal_size(1))):
            _show(shown)
        if select.select([0], [], [], _REFRESH)[0]:
            typed = os.read(0, 1024)
            keys, detach, _ = decoder.decode(typed).partition(_DETACH_KEY)
            if keys:
                send(keys)
            if detach or not typed:
                return


def _frame(screen: str, pane: Listed, size: os.terminal_size) -> str:
    """The rows that fit, the cursor's among them, above a line for the hint."""
    height = max(1, size.lines - 1)
    top = max(0, pane.cursor_row + 1 - height)
    rows = (screen.split("\n")[top:] + [""] * height)[:height]
    text = "".join(f"\x1b[2K{row[: size.columns]}\r\n" for row in rows)
    cursor = f"\x1b[{pane.cursor_row - top + 1};{pane.cursor_column + 1}H"
    return f"\x1b[H{text}\x1b[2K\x1b[7m{_HINT}\x1b[0m{cursor}"


def _show(text: str) -> None:
    with open(1, "wb", closefd=False) as terminal:
        terminal.write(text.encode())
