"""The recorder and the readers, fed directly."""

import os
import random
import termios

import pytest

from muxcore import logs
from muxcore.errors import BadInput, TimedOut
from muxcore.logs.recorder import Recorder
from muxcore.system.deadline import Deadline
from muxcore.terminal.playback import MOST_STEPS, PlainText
from muxcore.terminal.sheet import Sheet


def mark(word):
    return f"\x1b]7717;id;{word}\a".encode()


START, END = mark("start 5 40 /dev/null"), mark("end")
START_WITH_NO_WIDTH = mark("start 5 0 /dev/null")


@pytest.fixture
def log(tmp_path):
    (tmp_path / "id").mkdir()
    (tmp_path / "id/log").touch()
    return tmp_path / "id/log"


def record(log, data, step=4096, **sizes):
    recorder = Recorder(str(log), **sizes)
    for start in range(0, len(data), step):
        recorder.take(data[start : start + step])
    recorder.close()
    if START_WITH_NO_WIDTH in data:  # then leave the notes as muxcore 0.1 wrote them
        notes = log.with_name("log.notes")
        notes.write_text(notes.read_text().replace("size 0 5 0", "rows 5"))


def printed(log, text, start=START, **sizes):
    record(log, start + os.fsencode(text.replace("\n", "\r\n")) + END, **sizes)


def read(log, cursor=None, **options):
    texts, options = [], {"ended": True} | options
    while True:
        page = logs.read_page(log, cursor, **options)
        texts.append(page.text)
        if page.at_end:
            return "".join(texts), page.complete
        cursor = page.cursor


def numbered(first, last):
    return "".join(f"{number}\n" for number in range(first, last))


READ = {
    "no newline": ("a\n\nb", "a\n\nb"),
    "spaces and tabs": (" a\tb  \n\n", " a\tb  \n\n"),
    "styles": ("\x1b[1;38:5:9mred\x1b[m\x1b(B\x1b[K\a\0\x85\n", "red\n"),
    "strings": ("\x1b]0;title\aa\x1b]8;;x\x1b\\b\x1bP" + "#" * 2000 + "\x1b\\c", "abc"),
    "string never closed": ("a\x1b]0;title\nb", "a\nb"),
    "private sequences": ("a\x1b[?25l\x1b[>1u\x1b[2 q\x1b[?u\x1b[6nb", "ab"),
    "not UTF-8": ("a\udcffb", "a\ufffdb"),
    "progress bar": ("".join(f"\r{n}%" for n in range(101)) + "\ndone\n", "100%\ndone\n"),
    "blanked": ("working...\r          \rok\n", "ok\n"),
    "erased": ("working...\r\x1b[Kok\nagain\x1b[2K\x1b[Gok\n", "ok\nok\n"),
    "partly overwritten": ("12345\rab\n日本語\rab\n", "ab345\nab本語\n"),
    "backspace": ("wait |\b/\b-\bok\n", "wait ok\n"),
    "columns": ("a\x1b[5Gb\x1b[2Cc\n日\x1b[4Gx", "a   b  c\n日 x"),
    "edited": ("abcdef\r\x1b[2P\x1b[@\x1b[2C\x1b[X\x1b[9C-\x1b[2b", " c ef      ---"),
    "two bars": ("a 0\nb 0\n" + "\x1b[2Aa 9\nb 9\n" * 300 + "end\n", "a 9\nb 9\nend\n"),
    "bars erased": ("a\nb\nc\x1b[2K\x1b[A\x1b[2K\x1b[A\x1b[2K\x1b[Gnew\n", "new\n"),
    "erased below": ("a\nb\n\x1b[2F\x1b[Jnew\n", "new\n"),
    "saved place": ("a\n\x1b7one\ntwo\x1b8\x1b[Jnew\n", "a\nnew\n"),
    "clear": ("a\n\x1b[H\x1b[2J\x1b[3Jb\n", "a\nb\n"),
    "clear, from home": ("a\n\x1b[H\x1b[Jb\n\x1bcc", "a\nb\nc"),
    "full screen": ("a\n\x1b[?1049h\x1b[2;3Hold\x1b[2;3Hnew\x1b[?1049lb\n", "a\n\n  new\nb\n"),
    "status line": ("\x1b[1;4r" + "\x1b7\x1b[5Hbar\x1b8x\n" * 9 + "\x1b[r\x1b[4H\x1b[J", "x\n" * 9),
    "inserted line": ("a\nc\n\x1b[2A\x1b[B\x1b[Lb\x1b[2E", "a\nb\nc\n"),
    "long line": ("é" * 300_000 + "\nb", "é" * 300_000 + "\nb"),
}


@pytest.mark.parametrize("start", [START, START_WITH_NO_WIDTH], ids=["width", "no width"])
@pytest.mark.parametrize("limit", [512, 513, logs.PAGE_SIZE])
@pytest.mark.parametrize(("output", "text"), READ.values(), ids=READ)
def test_plain_text(log, output, text, limit, start):
    printed(log, output, start)
    assert read(log, limit=limit if len(output) < 9999 else 99 * limit) == (text, True)


@pytest.mark.parametrize("seed", range(6))
def test_any_bytes_come_back_and_read_the_same_in_any_pages(log, seed):
    dice = random.Random(seed)

    def piece():
        numbers = ";".join(dice.choices(["", *"0123567", "999"], k=dice.randrange(3)))
        sequence = f"\x1b[{numbers}{dice.choice('@ABCDEFGHJKLMPSTXbdrsu')}".encode()
        return dice.choice([sequence, "a日\u0301\r\n".encode(), b"\x1bM", dice.randbytes(3)])

    output = b"".join(piece() for _ in range(3000))
    record(log, b"$ prompt" + START + output + END + b"$ ", step=dice.randint(1, 40))
    assert read(log, raw=True, limit=512) == (output.decode(errors="surrogateescape"), True)
    text, _ = read(log)
    assert all(c.isprintable() or c in "\n\t" or c > "\x9f" for c in text)
    assert read(log, limit=700)[0].split() == text.split()


def test_the_shells_turn_is_left_out(log):
    record(log, START + b"a" + mark("pause") + b"$ fg" + START + b"b" + END)
    assert read(log) == ("ab", True)


@pytest.mark.parametrize("rest", [b"", mark("gap") + b"$ bg" + START + END], ids=["cut", "bg"])
def test_what_is_missing_is_declared(log, rest):
    record(log, START + b"a" + rest)
    assert read(log) == ("a", False)


@pytest.mark.parametrize("damaged", ["log", "log.notes"])
def test_a_file_that_was_cut_is_not_complete(log, damaged):
    printed(log, "whole")
    os.truncate(log.with_name(damaged), 3)
    os.utime(log, (0, 0))
    assert not read(log)[1]


def test_past_the_limit_the_start_and_the_end_are_kept(log):
    printed(log, numbered(0, 50_000), start_size=20_000, end_size=40_000)
    assert sum(file.stat().st_size for file in log.parent.iterdir()) < 60_100
    assert {file.stat().st_mode & 0o777 for file in log.parent.glob("log.*")} == {0o600}
    text, complete = read(log)
    assert text.startswith(numbered(0, 3000)) and text.endswith(numbered(46_000, 50_000))
    assert text.count("bytes are missing here]\n") == 1 and not complete


def test_a_log_in_several_pieces_can_be_whole(log):
    printed(log, "é\n" * 10_000, start_size=20_001, end_size=40_000)
    assert read(log) == ("é\n" * 10_000, True)


@pytest.mark.parametrize("cursor", [None, 0])
@pytest.mark.parametrize("count", [0, 1, 7, 60_000, 10**9])
def test_tail(log, count, cursor):
    printed(log, numbered(0, 100_000) + "\r1%" * 80_000)
    lines = [*numbered(0, 100_000).splitlines(True), "1%"]
    assert read(log, cursor, tail=count)[0] == "".join(lines[max(len(lines) - count, 0) :])


def test_a_long_search_for_the_tail_ends_at_the_deadline(log):
    printed(log, "|\b" * MOST_STEPS)
    with pytest.raises(TimedOut, match="last lines"):
        logs.read_page(log, ended=True, tail=1, deadline=Deadline().within(0))


def test_numbers_serve_as_short_cursors(log):
    printed(log, numbered(0, 1000))
    page = logs.read_page(log, 0, ended=True, limit=512)
    assert page.text.endswith("\n") and isinstance(page.cursor, int)
    assert page.text + read(log, page.cursor, limit=512)[0] == numbered(0, 1000)
    with pytest.raises(BadInput, match="cursor"):
        logs.read_page(log, '{"offset": 1}', ended=True)


def test_a_follower_gets_each_line_once_it_has_settled(log):
    recorder, cursor = Recorder(str(log)), None
    steps = [
        (START + b"one\r\ntw", "one\n"),
        (b"o\r\n1%", "two\n"),
        (b"\r9%\x1b[", ""),
        (b"m\r\n", "9%\n"),
        (b"a 0\r\nb 0\r\n\x1b[2Aa 1\r\nb 1\r\n", ""),
        (b"\x1b[2Aa 2\r\nb 2\r\n", ""),
        (b"x\r\ny\r\nz\r\n", "a 2\nb 2\nx\ny\nz\n"),
        (b"last" + END, "last"),
    ]
    for data, text in steps:
        recorder.take(data)
        page = logs.read_page(log, cursor, ended=recorder.is_done, follow=True)
        assert (page.text, page.complete, page.at_end) == (text, True, recorder.is_done)
        cursor = page.cursor


def test_the_last_cursor_asks_for_what_was_added(log):
    recorder = Recorder(str(log))
    recorder.take(START + b"one\r\nName? ")
    page = logs.read_page(log, ended=False)
    assert (page.text, page.at_end) == ("one\nName? ", True)
    recorder.take(b"me\r\n" + END)
    assert read(log, page.cursor) == ("me\n", True)


def status_lines(rows):
    return "".join(f"\x1b[{rows}A" * bool(n) + f"{n:-<50}\n" for n in range(9))


def test_a_status_line_wider_than_the_pane(log):
    printed(log, numbered(0, 8) + status_lines(2))
    assert read(log) == (numbered(0, 8) + f"{8:-<50}\n", True)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_log_with_no_width_loses_no_line(log, rows):
    printed(log, numbered(0, 8) + status_lines(rows), START_WITH_NO_WIDTH)
    text, complete = read(log)
    assert complete and text.startswith(numbered(0, 8)) and text.endswith(f"{8:-<50}\n")


@pytest.mark.parametrize("start", [START, START_WITH_NO_WIDTH], ids=["width", "no width"])
def test_a_header_on_the_top_row_overwrites_no_line_that_was_elsewhere(log, start):
    printed(log, "one\ntwo\n\x1b7\x1b[Hhead\x1b8three\n", start)
    assert sorted(read(log)[0].split()) == ["head", "one", "three", "two"]


def test_moving_up_stops_at_the_top_of_the_screen(log):
    printed(log, numbered(0, 9) + "\x1b[99Ax\x1b[99E")
    assert read(log)[0] == numbered(0, 9).replace("5", "x")


def test_a_display_of_any_height_is_redrawn(log):
    output = numbered(0, 400) + "\x1b[400A" + numbered(1000, 1400)
    printed(log, output, mark("start 500 40 /dev/null"))
    assert read(log, limit=512)[0] == numbered(1000, 1400)


def test_the_recorder_notes_a_resize(log):
    master, terminal = os.openpty()
    termios.tcsetwinsize(master, (5, 80))
    recorder = Recorder(str(log))
    recorder.take(mark(f"start 5 80 {os.ttyname(terminal)}") + b"first\r\n")
    termios.tcsetwinsize(master, (5, 40))
    recorder.take((numbered(0, 8) + status_lines(2)).replace("\n", "\r\n").encode() + END)
    os.close(master)
    os.close(terminal)
    assert read(log) == ("first\n" + numbered(0, 8) + f"{8:-<50}\n", True)


AWKWARD = ["|\b/\b…", "\x1b[999b", "\r\nx\x1b[999b", "日\x1b[999@", "x\x1b[999S", "\u0301\0"]


@pytest.mark.parametrize("piece", AWKWARD, ids=ascii)
def test_no_row_grows_with_the_output(piece):
    """So no step costs more than the one before, and a page has only so many steps."""
    plain = PlainText(Sheet(24, 80))
    output = ("x" + piece * MOST_STEPS * 2).encode()
    assert 0 < plain.feed(output, is_last=True) < len(output)
    assert plain.sheet.steps < MOST_STEPS + 1000 and len(plain.sheet.rows) < 400
    assert all(len(row.cells) <= 80 and len(row.text) < 400 for row in plain.sheet.rows)


@pytest.mark.parametrize(
    ("output", "asked"),
    [
        ("plain", False),
        ("\x1b[?2004h" + "x" * 3_000_000, True),
        ("\x1b[?1049;2004;1h\x1b[?12004l", True),
        ("\x1b[?2004h\x1b[?2004l", False),
        ("\x1b[?2004h\x1bc", False),
    ],
    ids=["never", "long ago", "in a list", "turned off", "reset"],
)
def test_bracketed_paste(log, output, asked):
    printed(log, output)
    assert logs.asked_for_brackets(log) is asked
