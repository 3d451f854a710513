"""What a launch and a long history cost, beside the last release."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from statistics import median

from release import RELEASE, VERSIONS, python, result_of
from stage import compared, cost, run, stage

_WAIT = """
import json, sys, time, muxcore
muxcore.launch(["true"])  # a launcher that is past its imports
cpu, began = time.process_time(), time.time()
muxcore.launch(sys.argv[1:])
print(json.dumps(100 * (time.process_time() - cpu) / (time.time() - began)))
"""

_COUNT = """
import contextlib, io, json, sys
calls, loaded = [], []

def note(event, arguments):
    if event == "subprocess.Popen" and str(arguments[0]).endswith("tmux"):
        calls.append(arguments[1])
        if "paste-buffer" in arguments[1]:
            loaded[:] = sys.modules

sys.addaudithook(note)
import muxcore.cli
with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
    assert muxcore.cli.main(["launch", "--", "sleep", "99"]) == 0
print(json.dumps([len(calls), len(loaded), len(sys.modules)]))
"""


def waiting() -> Iterator[str]:
    def one_round(version: str, seconds: float) -> tuple[float, float]:
        # The first launch waits too, as a process reads its own code once it has waited for 1 s.
        startup = f"if [ -e ~/ready ]; then sleep {seconds}; else sleep 1.5; fi"
        with stage(startup=startup) as here:
            share = result_of(version, _WAIT, here.witness)
            return share, (here.await_times("starts")[0] - here.times("ready")[0]) * 1e3

    rounds = [[one_round(version, 4 + 0.037 * n) for version in VERSIONS] for n in range(3)]
    ours, theirs = ([*map(median, zip(*each, strict=True))] for each in zip(*rounds, strict=True))
    what = "a launcher's CPU while a shell takes 4 s to start"
    yield compared(what, ours[0], RELEASE, theirs[0], "% of a core")
    yield compared("from that shell's prompt to the command", ours[1], RELEASE, theirs[1])


def calls() -> Iterator[str]:
    with stage(startup="sleep 0.1"):
        ours, theirs = (result_of(version, _COUNT) for version in VERSIONS)
    counted = ("calls to tmux", "modules loaded before the line is typed", "modules loaded in all")
    for what, now, then in zip(counted, ours, theirs, strict=True):
        yield f"{what}, for one cold launch: {now}; {RELEASE}: {then}"


def backlog() -> Iterator[str]:
    """The release writes the journal, and this version then upgrades it."""
    ours, theirs = ([*python(version), "-m", "muxcore"] for version in VERSIONS)
    with stage() as here:
        run(*theirs, "launch", "--wait", "--", "true")
        [path] = here.sandbox.state_dir.glob("*.db")
        with contextlib.closing(sqlite3.connect(path)) as journal, journal:
            sql = "INSERT INTO events (time, type, ref, launch, facts) VALUES (?1, ?2, ?3, ?3, ?4)"
            journal.executemany(sql, map(_event, range(1_000_000)))
        then, _ = cost(*theirs, "events", "--json")
        run(*ours, "status")
        now, _ = cost(*ours, "events", "--json")
    yield compared("events --json on a million events", now, RELEASE, then, "s")


def _event(number: int) -> tuple[float, str, str, str]:
    """Each launch has three. One launch in four has a name, and no two have the same."""
    launch, state = divmod(number, 3)
    facts = [f'"name": "task-{launch}"'] * (launch % 4 == 0) + ['"exit_code": 0'] * (state == 2)
    kind = ("launch.pending", "launch.running", "launch.exited")[state]
    return time.time(), kind, f"{launch:08x}", f"{{{', '.join(facts)}}}"
