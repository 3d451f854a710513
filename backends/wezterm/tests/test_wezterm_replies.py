"""What the real WezTerm was seen to do. The stand-in must do the same."""

import os
import re

import pytest

from muxcore.testing import wait_until


@pytest.fixture(autouse=True)
def server(wezterm):
    wezterm.start()


def complaint(done):
    assert (done.returncode, done.stdout) == (1, b"")
    logged = r"\d\d:\d\d:\d\d\.\d{3}  ERROR  wezterm > (.*); terminating\n"
    return re.fullmatch(logged, done.stderr.decode())[1]


def test_errors(wezterm):
    for words, why in {
        "send-text --pane-id 999": "no such pane 999",
        "get-text --pane-id 999": "no such pane 999",
        "kill-pane --pane-id 999": "no such pane 999",
        "activate-pane --pane-id 999": "pane 999 not found",
        "split-pane --pane-id 999": "pane_id 999 invalid",
        "spawn --window-id 999": "window_id 999 not found on this server",
    }.items():
        assert complaint(wezterm.run(*words.split())) == (
            f'unexpected response Ok(ErrorResponse(ErrorResponse {{ reason: "Error: {why}" }}))'
        )
    assert complaint(wezterm.run("send-text", "--pane-id", wezterm.window(), text=b"\xff")) == (
        "reading stdin: stream did not contain valid UTF-8"
    )
    absent = f"{wezterm.socket}.absent"
    assert complaint(wezterm.run("list", socket=absent)) == (
        f'failed to connect to Socket("{absent}"): connecting to {absent}'
    )


def test_a_split_halves_the_pane_and_takes_focus(wezterm):
    assert wezterm.window(200, 50) == 1
    assert wezterm.ask("split-pane", "--pane-id", 1, "--bottom", "--", "cat") == "2\n"
    assert wezterm.ask("split-pane", "--pane-id", 1, "--right", "--", "cat") == "3\n"
    assert {
        number: (pane["size"]["cols"], pane["size"]["rows"], pane["is_active"])
        for number, pane in wezterm.panes().items()
    } == {1: (99, 24, False), 2: (200, 25, False), 3: (100, 24, True)}
    assert wezterm.ask("list-clients", "--format", "json") == "[]"


def test_a_pane_has_the_clients_environment_except_for_its_shell(wezterm):
    os.environ.update(LATE="set after the server started", SHELL="/bin/cat")
    script = 'echo "$LATE, pane $WEZTERM_PANE"; [ "$SHELL" = /bin/cat ] || echo replaced; cat'
    pane = wezterm.window(rows=4, program=["sh", "-c", script])
    screen = f"set after the server started, pane {pane}\nreplaced\n\n\n"
    wait_until(lambda: wezterm.ask("get-text", "--pane-id", pane) == screen, "the whole screen")


def test_by_default_a_paste_without_brackets_has_its_newlines_changed(wezterm, sandbox):
    pane = wezterm.window(program=["sh", "-c", "stty raw; exec cat > ~/got"])
    wait_until((sandbox.home / "got").exists, "the program to start")
    wezterm.ask("send-text", "--pane-id", pane, text=b"one\ntwo\r\n.")
    wait_until(lambda: sandbox.read("got").endswith("."), "the paste")
    assert sandbox.read("got") == "one\rtwo\r."


def test_with_no_end_a_screen_begins_two_rows_into_the_scrollback(wezterm):
    pane = wezterm.window(rows=4, program=["sh", "-c", "seq 9; cat"])

    def rows(*options):
        return re.findall(r"(\d)\r\n", wezterm.ask("get-text", "--pane-id", pane, *options))

    wait_until(lambda: rows("--escapes", "--end-line=3") == ["7", "8", "9"], "the screen")
    assert rows("--escapes") == ["5", "6", "7", "8", "9"]
