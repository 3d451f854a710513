"""Whatever happens to a state file, a run resumes rightly or halts. No step runs twice."""

import os
import random
import subprocess

import pytest
from support.harness import FULL, HOLD, await_end, command_of, finish, is_alive
from support.plans import held, job, step

from muxcore.testing import wait_until

STEPS = ["a", "b", "c", "d"]
FILES = ["journal.db", "journal.db-wal", "journal.db-shm", "journal.mark", "drivers/*.lock"]
FILES += [f"launches/*/{name}" for name in ("events", ".started", "alive", "log", "runner.00")]


def cut(path, chance):
    os.truncate(path, chance.randrange(path.stat().st_size + 1))


def empty(path, chance):
    os.truncate(path, 0)


def overwrite(path, chance):
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(chance.choice([0, chance.randrange(size + 1)]))
        file.write(chance.choice([chance.randbytes, bytes])(min(size - file.tell(), 6000)))


def delete(path, chance):
    path.unlink()


def cases():
    chance = random.Random(13)
    every = [
        (f, harm, alive)
        for f in FILES
        for harm in (cut, empty, overwrite, delete)
        for alive in (0, 1)
    ]
    every = [case for case in every if case[1] is delete or not case[0].endswith("alive")]  # a FIFO
    always = ("journal.db-wal", delete, 0)
    return [
        (*case, chance.randrange(1 << 16))
        for case in (every * 3 if FULL else [*chance.sample(every, 9), always])
    ]


def contents(path):
    """Through cat, as closing the journal in this process would drop SQLite's locks."""
    return subprocess.run(["cat", path], capture_output=True).stdout if path.is_file() else None


def drive_to(harness, name):
    """Leaves that step running under its driver. Nothing but the driver has opened the journal."""
    plan = harness.plan(job("j", *(held(s) if s == name else step(s) for s in STEPS)))
    driver = harness.start("run", plan)
    harness.await_printed(f"j/{name}: started")
    wait_until(lambda: name in harness.log(), "the step to log itself")
    return driver


@pytest.mark.parametrize(("pattern", "harm", "driver_lives", "seed"), cases())
def test_a_run_resumes_rightly_or_halts(harness, pattern, harm, driver_lives, seed):
    chance = random.Random(seed)
    driver = drive_to(harness, name := chance.choice(STEPS))

    def finish_the_step():
        harness.release(name)
        wait_until(lambda: not is_alive(harness.pid(name)), "the step to end")

    if not driver_lives:
        driver.kill()
        driver.wait()
        if chance.random() < 0.5:
            finish_the_step()
    for path in (damaged := sorted(harness.sandbox.state_dir.glob(pattern))):
        harm(path, chance)
    assert damaged
    journal, log_file = (harness.sandbox.state_dir / f"journal.db{end}" for end in ("", "-wal"))
    watched = [journal, log_file] if pattern.startswith("journal.db") else damaged
    before = {path: contents(path) for path in watched}
    finish_the_step()
    status = driver.wait(120) if driver_lives else harness.cli("run", harness.path).returncode
    assert status in (0, 4), harness.printed()
    assert harness.log() == (STEPS if status == 0 else STEPS[: len(harness.log())])
    if status == 4 and not driver_lives:  # -shm is not watched, as SQLite rebuilds it
        after = {path: contents(path) for path in watched}
        if before.get(log_file, b"") is None and after[log_file] == b"":
            after[log_file] = None  # SQLite cannot read a journal without making its log
        assert after == before
    log = harness.log()
    assert harness.cli("run", harness.path).returncode in (0, 4)
    assert harness.log() in (log, STEPS)


@pytest.mark.parametrize("harmed", ["journal.db-wal", "journal.db"])
def test_a_journal_that_has_lost_history_halts_every_verb_and_is_left_alone(harness, harmed):
    driver = drive_to(harness, "d")
    driver.kill()
    driver.wait()
    files = [harness.sandbox.state_dir / name for name in ("journal.db", "journal.db-wal")]
    path = harness.sandbox.state_dir / harmed
    os.truncate(path, path.stat().st_size * 2 // 3 if harmed.endswith("wal") else 0)
    before = list(map(contents, files))
    for words in (["run", harness.path], ["resume"], ["status"], ["prune"], ["launch", "true"]):
        done = harness.cli(*words)
        assert (done.returncode, "muxcore doctor" in done.stderr) == (4, True)
    assert (list(map(contents, files)), harness.log()) == (before, STEPS)


def test_the_launch_directories_show_a_loss_of_history_when_the_mark_is_gone_too(harness):
    driver = drive_to(harness, "d")
    driver.kill()
    driver.wait()
    (harness.sandbox.state_dir / "journal.mark").unlink()
    log = harness.sandbox.state_dir / "journal.db-wal"
    os.truncate(log, log.stat().st_size * 2 // 3)
    harness.release("d")
    assert (harness.cli("run", harness.path).returncode, harness.log()) == (4, STEPS)


@pytest.mark.parametrize("index", ["runs_by_plan", "events_by_run"])
def test_a_page_that_is_read_late_or_is_believed_halts_a_driver_before_it_writes(harness, index):
    plan = harness.plan(job("j", step("a"), step("b", ["false"])))
    harness.cli("run", plan)
    [(page,)] = harness.sql(f"SELECT rootpage FROM sqlite_master WHERE name = '{index}'")
    [(size,)] = harness.sql("PRAGMA page_size")
    journal = harness.sandbox.state_dir / "journal.db"
    data, place = bytearray(journal.read_bytes()), slice((page - 1) * size, page * size)
    is_believed = index == "runs_by_plan"  # it then says that the plan has never run
    data[place] = data[place].replace(b"plan.toml", b"plan.tomm") if is_believed else bytes(size)
    journal.write_bytes(data)
    assert (harness.cli("run", plan).returncode, harness.log()) == (4, ["a"])
    assert contents(journal) == data


@pytest.mark.parametrize("rubbish", ["", "5", "x" * 500], ids=["empty", "number", "long"])
def test_a_driver_stays_reachable_whatever_is_written_to_its_files(harness, rubbish):
    driver = drive_to(harness, "a")
    [lock] = harness.sandbox.state_dir.glob("drivers/*.lock")
    for suffix in (".lock", ".drain", ".stop"):
        lock.with_suffix(suffix).write_text(rubbish)
    assert harness.cli("add", harness.path, "--name", "e", "--", "log", "e").returncode == 0
    harness.release("a")
    assert (driver.wait(120), harness.log()) == (0, [*STEPS, "e"])


def test_an_abort_does_not_undo_an_ending_that_nobody_had_seen(harness):
    launch = harness.launch()
    runner = command_of(launch).parent()
    harness.type(launch, "!")
    await_end(runner)
    assert (launch.abort().state, launch.status().exit_code) == ("exited", 0)


def test_a_jump_of_the_wall_clock_revokes_no_launch(harness):
    harness.sandbox.use_shell("bash", HOLD)
    launcher = harness.start_cli("launch", "--", "true")
    wait_until(harness.panes, "the pane")
    later = "import time; real = time.time; time.time = lambda: real() + 3600"
    assert "pending" in harness.cli("status", preamble=later).stdout
    harness.allow("go")
    assert finish(launcher).returncode == 0


def test_prune_leaves_a_run_alone_until_its_driver_has_its_summary(harness):
    prune_first = """
import subprocess, muxcore.runs.admission as driving
real = driving.run_status
driving.run_status = lambda *given: (subprocess.run(["muxcore", "prune"]), real(*given))[1]
"""
    done = harness.cli("run", harness.plan(job("a")), preamble=prune_first)
    assert (done.returncode, "forgot 0" in done.stdout, "1 done" in done.stdout) == (0, True, True)
