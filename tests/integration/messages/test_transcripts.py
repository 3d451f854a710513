"""What a transcript says should become of a lost step."""

import os
import signal

import psutil
import pytest
from support.pi_sessions import CALL, OTHER, RESULT, STOP, USER, session
from support.plans import kinds

from muxcore.testing import wait_until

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
