"""The relay's terminal, fed directly."""

import random

import pytest

from muxcore.screen import Cell, Screen
from muxcore.terminal.emulator import SCROLLBACK, Backlog, Terminal


def fed(output, size=(5, 10), step=None):
    terminal, data = Terminal(*size), output.encode()
    for start in range(0, len(data), step or len(data)):
        terminal.feed(data[start : start + (step or len(data))], answer=True)
    return terminal


SHOWN = {
    "wrapped": ("0123456789abcdefghij  x\r\nnext", "0123456789abcdefghij  x\nnext"),
    "full row": ("0123456789\r\nnext", "0123456789\nnext"),
    "wrapped at spaces": ("01234567    x", "01234567    x"),
    "wrapped into history": ("x" * 95, "x" * 95),
    "wrap erased": ("0123456789ab\x1b[A\r\x1b[Knew", "new\nab"),
    "wide at the edge": ("012345678日本", "012345678日本"),
    "joiners": ("a❤\ufe0fb👩\u200d💻c", "a❤\ufe0fb👩\u200d💻c"),
    "progress bar": ("10%\r20%\r100%", "100%"),
    "alternate shown": ("main\x1b[?1049h\x1b[Hfull", "full"),
    "alternate left": ("main\x1b[?1049h" + "full\r\n" * 9 + "\x1b[?1049l!", "main!"),
    "cleared": ("old\r\n\x1b[H\x1b[2Jnew", "old\nnew"),
    "history cleared": ("old\r\n\x1b[H\x1b[2J\x1b[3Jnew", "new"),
    "keyboard protocols": ("a\x1b[>1u\x1b[?u\x1b[=5;1u\x1b[<u\x1b[>4;2mb", "ab"),
    "colons": ("a\x1b[4:3m\x1b[38:2::1:2:3mb", "ab"),
    "intermediates": ("a\x1b[2 q\x1b[?2026$p\x1b[!pb", "ab"),
    "strings": ("a\x1bP+q544e\x1b\\\x1b_Gi=1;AAAA\x1b\\\x1b]133;A\x07\x1bktitle\x1b\\b", "ab"),
    "link": ("\x1b]8;;file:///x\x1b\\name\x1b]8;;\x1b\\", "name"),
    "repeat": ("-\x1b[4b", "-----"),
    "repeat past the edge": ("-\x1b[999b\x1b[999b", "-" * 10),
    "scroll": ("a\r\nb\x1b[S\x1b[T", "a\n\nb"),
    "saved twice over": ("a\x1b7b\x1b8c\x1b8d", "ad"),
    "deleted line": ("a\x1b[H\x1b[M", ""),
    "line drawing": ("\x1b(0qq\x1b(Bq", "──q"),
    "faults in pyte": ("a\x1b[9K\x1b[1;2;3;4A\x1b[7J\x1b[?6h\x1b[2d\x1b[?6l\x1b[1;2Hb", "ab"),
}


@pytest.mark.parametrize("step", [None, 1], ids=["whole", "bytewise"])
@pytest.mark.parametrize(("output", "text"), SHOWN.values(), ids=SHOWN)
def test_text(output, text, step):
    assert fed(output, step=step).screen().text() == text


def test_scrollback_is_bounded():
    last = SCROLLBACK + 500
    lines = fed("".join(f"\r\n{number}" for number in range(last))).screen().text().splitlines()
    assert lines == [str(number) for number in range(last - SCROLLBACK - 5, last)]


@pytest.mark.parametrize("line", ["{}\r\n", "\x1b[1;31m{}\x1b[m\x1b[K\r\n", "\r{:0100}"])
def test_only_the_end_of_a_flood_is_kept(line):
    backlog = Backlog()
    backlog.add("\x1b[?1049h")
    for start in range(0, 100_000, 100):
        backlog.add("".join(map(line.format, range(start, start + 100))))
    first, *rest = backlog.events()
    assert first == "\x1b[?1049h" and not backlog.is_full
    assert 100 <= len(rest) <= 200 and rest[-1].endswith(line.format(99_999))


def test_a_flood_leaves_the_same_scrollback():
    output = "".join(f"\r\n{number}" for number in range(3 * SCROLLBACK))
    lines = fed(output, step=4096).screen().text().splitlines()
    assert lines == output.split()[-SCROLLBACK - 5 :]


STYLES = {
    "2": Cell("x", dim=True),
    "1;2;22": Cell("x"),
    "07;090": Cell("x", reverse=True, colour="90"),
    "38;5;2": Cell("x", colour="38;5;2"),
    "48;2;2;7;2;31": Cell("x", colour="31", background="48;2;2;7;2"),
    "38:2::1:2:3": Cell("x", colour="38;2;1;2;3"),
    "58;5;7;4:3;5": Cell("x"),
    "2;31;": Cell("x"),
    "31;39": Cell("x"),
}


@pytest.mark.parametrize("arguments", STYLES)
def test_picture_has_the_styles_as_they_were_written(arguments):
    screen = Screen(**fed(f"\x1b[{arguments}mx\x1b[m─").picture())
    assert screen.cells[0] == [STYLES[arguments], Cell("─")]


@pytest.mark.parametrize("step", [None, 1], ids=["whole", "bytewise"])
def test_picture_has_the_title_cursor_and_keys(step):
    terminal = fed("\x1b]0;old\a\x1b]2;✳ new\x1b\\\x1b]8;;x\a\x1b[?1h\r\n日本", step=step)
    screen = Screen(**terminal.picture())
    assert (screen.title, screen.cursor, screen.application_keys) == ("✳ new", (1, 4), True)
    terminal.feed(b"!", answer=True)
    assert Screen(**terminal.picture()).rows == ["", "日本!", "", "", ""]


def test_a_flash_restyles_nothing():
    assert Screen(**fed("x\x1b[?5h").picture()).cells[0] == [Cell("x")]


def test_shrinking_loses_no_text():
    terminal = fed("0123456789\r\nb\r\nc\r\nd\r\nlong tail")
    terminal.resize(2, 4)
    terminal.feed(b"!", answer=True)
    assert terminal.screen().text() == "0123456789\nb\nc\nd\nlong tail!"


def test_queries_are_answered_as_of_their_place_in_the_output():
    terminal = Terminal(5, 10)
    assert terminal.feed(b"ab\x1b[6n\r\n\x1b[c\x1b[6", answer=True) == b"\x1b[1;3R\x1b[?62;22c"
    assert terminal.feed(b"nmore", answer=True) == b"\x1b[2;1R"
    assert terminal.feed(b"\x1b[6n\x1b[c", answer=False) == b""


def test_a_redraw_recreates_the_terminal():
    original = fed("main\x1b[?1049h\x1b[?2004h\x1b[2;3H\x1b[1;31;48;5;99m日x\x1b[m y")
    copy = fed(original.redraw().decode())
    cells = [[each.screen().buffer[1][x] for x in range(10)] for each in (original, copy)]
    assert cells[0] == cells[1]
    assert copy.screen().text_before_cursor() == "  日x y"
    assert copy.keys(b"x", paste=True) == b"\x1b[200~x\x1b[201~"
    copy.feed(b"\x1b[?1049l", answer=True)
    assert copy.screen().text() == "main"


@pytest.mark.parametrize("seed", range(5))
def test_no_output_breaks_it(seed):
    dice, terminal = random.Random(seed), Terminal(5, 10)

    def piece():
        numbers = ";".join(dice.choices(["", *"0123567", "38", "48", "105", "999", "1049"], k=5))
        final = dice.choice("@ABCDEFGHJKLMPSTXZ`abcdefghlmmmnrsu")
        sequence = f"\x1b[{dice.choice(['', '', '?'])}{numbers[: dice.randrange(14)]}{final}"
        return dice.choice([sequence.encode(), "a日\u0301".encode(), dice.randbytes(3)])

    for _ in range(150):
        terminal.feed(b"".join(piece() for _ in range(10)), answer=True)
        terminal.resize(dice.randint(1, 8), dice.randint(1, 20))
        terminal.redraw()
        terminal.picture()
    terminal.resize(5, 10)
    terminal.feed(b"\x18\x1bcalive", answer=True)
    assert terminal.screen().text().endswith("alive")
