"""What awkward output costs to read from a log, and to draw on the relay's screen."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from muxcore import logs
from muxcore.logs.recorder import Recorder
from muxcore.terminal.emulator import Terminal

SIZE = 20_000  # bytes, and then ten times as many
ROWS, COLUMNS = 50, 200
FULL_SCREEN = ("x" * (COLUMNS - 1) + "\r\n") * ROWS

# What comes first, and what is then repeated.
KINDS = {
    "backspace spinner": ("Copying…", "|\b/\b-\b\\\b."),
    "progress bar": ("", "\r日本語 ━━━━━━━━━━ 10%\x1b[K"),
    "wide status line": ("", "状" * 150 + "\r\n\x1b[2A"),
    "repeat": ("x", "\x1b[999b"),
    "repeat, on each row": ("", "\r\nx\x1b[999b"),
    "insert and delete": ("", "日\x1b[999@\x1b[9P\x1b[999X"),
    "insert mode": ("\x1b[4h", "\r日x"),
    "insert lines": (FULL_SCREEN + "\x1b[H", "x\x1b[9L\x1b[999M"),
    "scroll": ("", "x\x1b[999S\x1b[999T"),
    "scroll region": ("\x1b[2;40r", "x\r\n"),
    "far moves": ("", "\x1b[99999;99999Hx\x1b[99999A"),
    "clear": ("", "\x1b[99;999Hx\x1b[2J"),
    "alternate screen": (FULL_SCREEN, "\x1b[?1049h\x1b[?1049l"),
    "flash": (FULL_SCREEN, "\x1b[?5h\x1b[?5l"),
    "one long line": ("", "é日x\t"),
    "combining marks": ("e", "\u0301\0"),
    "endless parameters": ("\x1b[", "9;"),
    "endless title": ("\x1b]0;", "x"),
    "unfinished sequences": ("", "\x1b[1;\x1b]\x1b"),
}


def read_log(output: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        start, end = (
            f"\x1b]7717;{log.parent.name};{word}\a".encode()
            for word in (f"start {ROWS} {COLUMNS} /dev/null", "end")
        )
        Recorder(str(log)).take(start + output + end)
        for _ in logs.pages(log, ended=True):
            pass


def draw(output: bytes) -> None:
    terminal = Terminal(ROWS, COLUMNS)
    for start in range(0, len(output), 4096):
        terminal.feed(output[start : start + 4096], answer=True)
    terminal.screen()


def cpu_seconds(play: Callable[[bytes], None], output: bytes) -> float:
    began = time.process_time()
    play(output)
    return time.process_time() - began


def playback() -> Iterator[str]:
    for kind, (first, repeated) in KINDS.items():
        count = SIZE // len(repeated.encode())
        figures = []
        for name, play in (("log", read_log), ("screen", draw)):
            play(b"x")  # for its imports
            small, large = (
                cpu_seconds(play, (first + repeated * times).encode())
                for times in (count, 10 * count)
            )
            figures.append(f"{name} {small:.3f} s and {large:.2f} s, {large / small:.1f}x")
        yield f"CPU for 20 and 200 KB of {kind}: {'; '.join(figures)}"
