"""The pure tables: when the gate opens, and what state a launch is in."""

import pytest

from muxcore.launches.panes import cut_output
from muxcore.model.launches import Evidence, Notes, judge
from muxcore.system.processes import ProcessId
from muxcore.system.tty import Modes, Shell, is_idle

READING = Shell(sleeping=True, waiting_for="terminal", child_reads_terminal=False)
EDITOR = Modes(line_mode=False, echo=False, literal_next=False, unread=0)
LINES = Modes(line_mode=True, echo=True, literal_next=True, unread=0)
GATE = {
    "line editor": (READING, EDITOR, None, True),
    "line editor that polls": (Shell(True, "poll", False), EDITOR, None, True),
    "background job": (Shell(True, "terminal", True), EDITOR, None, True),
    "wait unknown": (Shell(True, "unknown", False), EDITOR, None, True),
    "wait unknown, and a child may be reading": (Shell(True, "unknown", True), EDITOR, None, False),
    "computing": (Shell(False, "unknown", False), EDITOR, None, False),
    "waiting for a child": (Shell(True, "other", False), EDITOR, None, False),
    "unread input": (READING, EDITOR._replace(unread=1), None, False),
    "one-key question": (READING, LINES._replace(line_mode=False), None, False),
    "passphrase": (READING, LINES._replace(echo=False), None, False),
    "user's prompt": (READING, LINES, "me:~$ ", True),
    "root's prompt": (READING, LINES, "#", True),
    "csh prompt": (READING, LINES, "host% ", True),
    "question": (READING, LINES, "Pay $5? ", False),
    "blank line": (READING, LINES, "", False),
}


@pytest.mark.parametrize("case", GATE)
def test_gate(case):
    shell, modes, text, idle = GATE[case]

    def screen():
        assert text is not None, "the screen was read needlessly"
        return text

    assert is_idle(shell, modes, screen) is idle


FORKED = Notes(process=ProcessId(2, 1.0, "boot"))
STARTED = FORKED._replace(started_at=10)
EXITED = STARTED._replace(exit_code=1, ended_at=20)
ABORT = {"stop_reason": "abort"}
STATES = {
    "unclaimed": (Evidence("open"), "pending"),
    "claimed": (Evidence("runner", runner_lives=True), "pending"),
    "before exec": (Evidence("runner", FORKED, True, True), "pending"),
    "started": (Evidence("runner", STARTED, True, True), "running"),
    "runner alone": (Evidence("runner", STARTED, runner_lives=True), "running"),
    "command alone": (Evidence("runner", STARTED, command_lives=True), "running"),
    "command without its directory": (Evidence("missing", FORKED, command_lives=True), "running"),
    "abort under way": (Evidence("runner", STARTED, True, True, **ABORT), "running"),
    "revoked": (Evidence("revoked"), "failed"),
    "revoked, as a loser runs": (Evidence("revoked", runner_lives=True), "failed"),
    "exec failed": (Evidence("runner", FORKED._replace(failure="no"), True, **ABORT), "failed"),
    "ended": (Evidence("runner", EXITED, runner_lives=True), "exited"),
    "ended before a reboot": (Evidence("runner", EXITED, rebooted=True), "exited"),
    "ended on an abort": (Evidence("runner", EXITED, **ABORT), "aborted"),
    "aborted without a status": (Evidence("runner", STARTED, **ABORT), "aborted"),
    "aborted while pending": (Evidence("revoked", **ABORT), "aborted"),
    "hung up": (Evidence("runner", EXITED._replace(cut_off=True)), "lost"),
    "both gone": (Evidence("runner", STARTED), "lost"),
    "runner died after its claim": (Evidence("runner"), "lost"),
    "directory gone": (Evidence("missing"), "lost"),
    "unclaimed before a reboot": (Evidence("open", rebooted=True), "lost"),
    "revoked after a reboot": (Evidence("revoked", rebooted=True), "lost"),
}


@pytest.mark.parametrize("case", STATES)
def test_state(case):
    evidence, state = STATES[case]
    verdict = judge(evidence)
    assert verdict.state == state
    assert bool(verdict.error) == (state in ("failed", "lost"))


@pytest.mark.parametrize(
    ("screen", "output"),
    [
        ("$ x\n[muxcore ab starting]\n one\n5$\n\n[muxcore ab exited 0]\n$\n", (" one\n5$", True)),
        ("[muxcore\nab sta\nrting]\none\n[muxcore\nab exi\nted 1]\n12:00 >\n", ("one", True)),
        ("[muxcore ab starting]\n\n[muxcore ab exited 0]\n$\n", ("", True)),
        ("[muxcore ab starting]\n[muxcore ab starting]\n", ("[muxcore ab starting]", False)),
        ("the rest\n[muxcore ab exited 0]\n$\n", ("the rest", True)),
    ],
)
def test_cut_output(screen, output):
    assert cut_output(screen, "ab") == output
