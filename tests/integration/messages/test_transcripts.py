"""What a transcript says should become of a lost step."""

import itertools
import json
import os
import signal

import psutil
import pytest
from support.plans import kinds

from muxcore.runs import transcript
from muxcore.testing import wait_until

_ids = (f"{number:08x}" for number in itertools.count())


def message(role, **fields):
    return {"type": "message", "message": {"role": role, "content": [], **fields}}


HEADER = {"type": "session", "version": 3, "id": "0000-session"}
USER, RESULT = message("user"), message("toolResult")
STOP = message("assistant", stopReason="stop")
ERROR = message("assistant", stopReason="error")
CALL = message("assistant", stopReason="toolUse", content=[{"type": "toolCall", "id": "1"}])
OTHER = {"type": "model_change"}


def chain(*entries, parent=None):
    """JSON Lines, in which each entry follows the one before unless it names a parent."""
    lines = []
    for entry in entries:
        entry = {"id": next(_ids), "parentId": parent, **entry}
        parent = entry["id"]
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    return "".join(lines)


def session(*entries):
    return json.dumps(HEADER) + "\n" + chain(*entries)


TABLE = {
    "empty file": ("", "restart"),
    "no message": (session(OTHER), "restart"),
    "user": (session(USER), "continue"),
    "tool result": (session(USER, CALL, RESULT), "continue"),
    "error": (session(USER, ERROR), "continue"),
    "stop": (session(USER, STOP), "finished"),
    "tool call": (session(USER, CALL), "park"),
    "tool call with stop": (
        session(message("assistant", content=CALL["message"]["content"], stopReason="stop")),
        "park",
    ),
    "aborted": (session(USER, message("assistant", stopReason="aborted")), "park"),
    "length": (session(USER, message("assistant", stopReason="length")), "park"),
    "other role": (session(USER, message("bashExecution")), "park"),
    "message that is not one": (session({"type": "message", "message": 7}), "park"),
    "cut off": (session(USER, STOP)[:-9], "park"),
    "zeros after a power cut": (session(USER, STOP) + "\0" * 99, "park"),
    "no last newline": (session(USER, STOP).rstrip(), "finished"),
    "stop, then other entries": (session(USER, STOP, OTHER, {"type": "label"}), "finished"),
    "call, then other entries": (session(USER, CALL, OTHER), "park"),
    "abandoned branch": (
        session({**USER, "id": "u"}, STOP, {**OTHER, "parentId": "u"}),
        "continue",
    ),
    "circle": (session({**OTHER, "id": "a", "parentId": "b"}, {**OTHER, "id": "b"}), "restart"),
    "line separator in text": (session(message("user", content="é\u2028\x85")), "continue"),
    "CRLF and a mark": ("\ufeff" + session(USER, STOP).replace("\n", "\r\n") + "\r\n", "finished"),
}


@pytest.mark.parametrize(("text", "verdict"), TABLE.values(), ids=TABLE)
def test_the_last_message_decides(tmp_path, text, verdict):
    path = tmp_path / "s.jsonl"
    path.write_bytes(text.encode())
    assert transcript.judge(str(path), None).verdict == verdict


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        ("", "restart"),
        (chain(OTHER, parent="end"), "restart"),
        (chain(OTHER, parent="start"), "restart"),
        (chain(USER, parent="end"), "continue"),
        (chain(USER, CALL, OTHER, parent="start"), "park"),
    ],
    ids=["nothing", "no message", "no message, on a branch", "a message", "messages on a branch"],
)
def test_only_what_was_added_since_the_mark_counts(tmp_path, added, verdict):
    path = tmp_path / "s.jsonl"
    earlier = session({**USER, "id": "start"}, {**STOP, "id": "end"})
    path.write_text(earlier)
    mark = transcript.mark(str(path))
    path.write_text(earlier + added)
    assert transcript.judge(str(path), mark).verdict == verdict


def test_a_transcript_that_cannot_be_read_parks(tmp_path):
    assert transcript.mark(str(tmp_path)) is None
    assert transcript.judge(str(tmp_path), None) == (
        "park",
        "its transcript cannot be read (Is a directory)",
    )


# It hangs the first time, having appended the file `writes` to its transcript.
STEP = {
    "command": "[ -e up ] && exit; [ -e writes ] && cat writes >> s.jsonl; echo > up; await never",
    "on_interrupt": "continue",
    "continue_with": ["note", "log"],
    "transcript": "s.jsonl",
    "verify": "true",
}


def lose(harness, job):
    """Cut the power while the step runs, then resume."""
    wait_until(lambda: harness.sandbox.read("up"), "the step to be under way")
    harness.sandbox.end_processes()
    return job.run.resume()


@pytest.mark.parametrize(
    ("written", "state", "attempts"),
    [
        (None, "done", ["command", "command", "verify"]),
        (session(USER, CALL, RESULT), "done", ["command", "continue", "verify"]),
        (session(USER, STOP, OTHER), "done", ["command", "verify"]),
        (session(USER, CALL), "parked", ["command"]),
        (session(USER, STOP)[:-9], "parked", ["command"]),
    ],
    ids=["no file", "tool result", "stop", "tool call", "cut off"],
)
def test_a_lost_step_is_treated_as_its_transcript_says(harness, written, state, attempts):
    if written:
        harness.sandbox.write("writes", written)
    job = harness.drive_job(STEP)
    assert lose(harness, job).state == state
    assert kinds(job) == attempts
    assert harness.logged() == ["continue"] * attempts.count("continue")
    assert harness.sandbox.read("s.jsonl") == (written or "")
    assert state == "done" or "transcript" in job.status().reason


def test_with_no_transcript_a_lost_step_continues(harness):
    job = harness.drive_job({key: value for key, value in STEP.items() if key != "transcript"})
    assert lose(harness, job).state == "done"
    assert kinds(job) == ["command", "continue", "verify"]


def test_a_step_that_dies_before_writing_to_a_shared_transcript_restarts(harness):
    harness.sandbox.write("first", session(USER, STOP))
    job = harness.drive_job({"command": "cat first >> s.jsonl", "transcript": "s.jsonl"}, STEP)
    assert lose(harness, job).state == "done"
    assert kinds(job) == ["command", "command", "command", "verify"]


def test_a_clean_reboot_is_a_loss_and_spends_no_retry(harness):
    harness.sandbox.write("writes", session(USER))
    harness.sandbox.python_script(
        "agent",
        "import shutil, signal, sys\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))\n"
        "shutil.copy('writes', 's.jsonl'); print('up', flush=True); signal.pause()",
    )
    job = harness.drive_job({**STEP, "command": ["agent"]})
    wait_until(lambda: "up" in job.capture().split(), "the step to be under way")
    command = psutil.Process(job.launch().status().pid)
    for pid in (job.run.status().owner, command.ppid(), command.pid):
        os.kill(pid, signal.SIGTERM)
    job.run.wait(60)
    harness.sandbox.end_processes()
    assert job.run.resume().state == "done"
    attempts = job.status().attempts
    assert [(a.kind, a.state) for a in attempts[:2]] == [
        ("command", "lost"),
        ("continue", "exited"),
    ]


def test_a_follow_up_lost_before_it_wrote_is_not_taken_for_finished(harness):
    harness.sandbox.write("writes", session(USER, STOP))
    changes = {
        "command": "cat writes >> s.jsonl; await go",
        "continue_with": "echo > up; await never",
    }
    job = harness.drive_job({**STEP, **changes})
    job.send("one more thing")
    harness.allow("go")
    assert lose(harness, job).state == "parked"
    assert "lost a follow-up" in job.status().reason
