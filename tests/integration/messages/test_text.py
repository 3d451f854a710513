"""What is sent is what arrives."""

import asyncio
import codecs
import json
import subprocess

import pytest
from support.harness import finish, stored

import muxcore
from muxcore import aio
from muxcore.messages.to_program import LONGEST_LINE
from muxcore.model.records import LARGEST_MESSAGE
from muxcore.testing import wait_until

AWKWARD = ["a;", "-x y", "Enter", "C-c", "#{pane_id} $(x) \\ !!", "one\n\n\ttwo\nthree", "é漢🙂"]


def test_text_arrives_as_text_and_is_submitted_once(each_harness):
    launch = each_harness.editor()
    texts = [*AWKWARD, "é漢🙂 word " * 6700]  # the last is 100 KB
    assert [launch.send(text).state for text in texts] == ["delivered"] * len(texts)
    assert each_harness.await_log(len(texts)) == texts


def test_text_reaches_a_reader_in_line_mode(each_harness):
    launch = each_harness.launch("sh", "-c", "exec cat > got")
    texts = [*AWKWARD, "\n".join(["x" * LONGEST_LINE] * 25)]
    assert [launch.send(text).state for text in texts] == ["delivered"] * len(texts)
    each_harness.type(launch, "\x04")
    launch.wait(60)
    assert each_harness.sandbox.read("got") == "\n".join(texts) + "\n"


def test_a_line_that_line_mode_would_cut_is_refused(each_harness):
    launch = each_harness.launch("sh", "-c", "head -n 1 > got")
    refused = each_harness.cli("send", launch.id, "short\n" + "x" * (LONGEST_LINE + 1))
    assert refused.returncode == 3
    assert "line mode" in refused.stderr
    assert launch.send("next").state == "delivered"
    launch.wait(60)
    assert each_harness.sandbox.read("got") == "next\n"


def test_control_characters_cannot_break_out_of_the_paste(each_harness):
    launch = each_harness.editor()
    launch.send("a\x1b[201~\rb\x9b201~\x03\x04\x1a\x7f\x00")
    assert each_harness.await_log(1) == ["a␛[201~\nb�201~␃␄␚␡␀"]


def test_control_characters_send_no_signal_in_line_mode(harness):
    launch = harness.launch("sh", "-c", "head -n 1 > got")
    assert launch.send("a\x03\x1a\x1c\x15\x04b").state == "delivered"
    assert launch.wait(60).exit_code == 0
    assert harness.sandbox.read("got") == "a␃␚␜␕␄b\n"


def test_a_pane_in_copy_mode_gets_the_message(harness):
    launch = harness.editor()
    subprocess.run(["tmux", "copy-mode", "-t", launch.pane_handle().id], check=True)
    assert launch.send("q one\ntwo").state == "delivered"
    assert harness.await_log(1) == ["q one\ntwo"]


def test_senders_at_once_are_never_interleaved_or_swapped(each_harness):
    panes = {log: each_harness.editor(log=log) for log in ("left", "right")}
    texts = {log: [f"{log}{number} " * 2000 for number in range(3)] for log in panes}
    senders = [
        each_harness.start_cli("send", panes[log].id, text) for log in panes for text in texts[log]
    ]
    assert [finish(sender).returncode for sender in senders] == [0] * 6
    assert {log: sorted(each_harness.await_log(3, log)) for log in panes} == texts


def test_the_command_line_takes_text_that_looks_like_options(harness):
    launch = harness.editor()
    plain = harness.cli("send", launch.id, "-x y")
    assert (plain.returncode, plain.stdout.split()[1:], plain.stderr) == (0, ["delivered"], "")
    as_json = harness.cli("send", "--json", launch.id, "--", "--help")
    assert json.loads(as_json.stdout)["state"] == "delivered"
    assert harness.await_log(2) == ["-x y", "--help"]


def test_standard_input_is_read_as_editors_save_files(harness):
    launch = harness.editor()
    saved = "café\r\n\r\n  two\r\n"
    files = [
        "café\n\n  two".encode(),
        "café\n\n  two\n".encode(),
        codecs.BOM_UTF8 + saved.encode(),
        saved.encode(),
    ]
    assert [harness.cli("send", launch.id, "-", stdin=data).returncode for data in files] == [0] * 4
    assert harness.await_log(4) == ["café\n\n  two"] * 4


def test_bad_text_is_refused_before_anything_is_stored(harness):
    launch = harness.editor()
    for data, cause in [
        (b"", "empty"),
        (b" \r\n", "empty"),
        ("café".encode("latin-1"), "not valid UTF-8"),
        (b"x" * (LARGEST_MESSAGE + 1), "over 128,000 bytes"),
        (b"\0" * LARGEST_MESSAGE, "over 128,000 bytes"),
        ("text".encode("utf-16"), "not valid UTF-8"),
        (b"x\r\n" * 2 * LARGEST_MESSAGE, "over 128,000 bytes"),
    ]:
        result = harness.cli("send", launch.id, "-", stdin=data)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    with pytest.raises(muxcore.BadInput, match="must be a string"):
        launch.send(b"bytes")
    with pytest.raises(muxcore.BadInput, match="goes to a job"):
        launch.send("later", follow_up=True)
    assert stored(launch) == []


def test_the_awaitable_form_sends_and_withdraws_on_cancel(harness):
    blocking = harness.editor("start")

    async def talk():
        launch = await aio.get(blocking.id)
        early = asyncio.create_task(launch.send("cancelled", when_ready=True))
        await asyncio.to_thread(wait_until, lambda: stored(launch), "the message to be stored")
        early.cancel()
        with pytest.raises(asyncio.CancelledError):
            await early
        assert stored(launch) == []
        harness.allow("start")
        sent = await launch.send("hello", when_ready=True)
        return sent.state, (await launch.wait(60, idle=0.2)).state

    assert asyncio.run(talk()) == ("delivered", "running")
    assert harness.await_log(1) == ["hello"]
