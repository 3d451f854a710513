"""`muxcore doctor`: what it finds, what it says, and that it leaves nothing."""

import json
import os
import shutil

import pytest
from support.harness import ending, files_under
from support.no_agents import hide_real_agents
from support.plans import job

from muxcore.testing import require, wait_until

SECRET = "sk-made-up-4f9c2d7e81"


@pytest.fixture(autouse=True)
def no_real_agents(sandbox):
    hide_real_agents(sandbox)


def doctor(harness, *words):
    done = harness.cli("doctor", "--json", *words)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1), done.stderr
    assert SECRET not in done.stdout + done.stderr
    for check in report["checks"]:
        assert check["remedy"] or check["status"] in ("ok", "absent"), check
    return report, {check["name"]: check for check in report["checks"]}


def files(directory):
    return {path: data for path, data in files_under(directory).items() if "-shm" not in path.name}


@pytest.mark.sample("tmux", "pty")
@pytest.mark.parametrize("backend", ["tmux", "pty", "zellij"])
def test_healthy_machine_passes_and_is_left_as_it_was(harness, backend):
    require(*{backend} - {"pty"})
    harness.sandbox.use_shell("bash", "echo read >> ~/started")
    report, checks = doctor(harness, "--backend", backend)
    assert report["ok"] and report["launches"] == []
    assert {"muxcore", "python", "state", "backend tmux", "agent claude"} <= checks.keys()
    assert f"private {backend} server" in checks["trial launch"]["detail"]
    assert "read" in harness.sandbox.read("started")
    wait_until(lambda: not harness.sandbox.processes(), "the trial's processes to end")
    assert not harness.sandbox.state_dir.exists() and not list(harness.home.rglob("trial*"))


def test_callers_own_server_and_journal_are_untouched(harness):
    harness.enter_tmux()
    launch = harness.launch()
    before = harness.tmux("display", "-p", "#{next_session_id}"), harness.panes(), harness.dump()
    done = harness.cli("doctor")
    assert done.returncode == 0 and "A launch should work" in done.stdout
    after = harness.tmux("display", "-p", "#{next_session_id}"), harness.panes(), harness.dump()
    assert after == before
    assert harness.tmux("new-window", "-dPF#{pane_id}", "true") == "%2"
    harness.finish(launch)
    harness.assert_quiet()


@pytest.mark.sample("question", "exit")
@pytest.mark.parametrize(
    ("startup", "said"),
    [
        ("read -sp 'Enter passphrase: '", "Enter passphrase"),
        (f"echo token {SECRET}; sleep 300", "start-up runs sleep"),
        (f"read -p 'Is {SECRET} right? '", "Is (hidden) right?"),
        (f"echo {SECRET}; exit 1", "start-up files"),
        ("TMUX= tmux new -A -s mine", "start-up runs tmux"),
    ],
    ids=["passphrase", "slow", "question", "exit", "tmux"],
)
def test_start_up_that_stops_a_launch_is_explained_without_its_secrets(harness, startup, said):
    harness.sandbox.use_shell("bash", startup)
    report, checks = doctor(harness, "--timeout", "4")
    trial = checks["trial launch"]
    assert (report["ok"], trial["status"]) == (False, "problem")
    assert said in f"{trial['detail']} {trial['remedy']}"
    wait_until(lambda: not harness.sandbox.processes(), "the trial's processes to end")


def test_value_that_a_program_repeats_is_not_shown(harness):
    os.environ["API_TOKEN"] = SECRET
    harness.sandbox.script("tmux", f'[ "$1" = -V ] && echo tmux 3.4 || ! echo "bad {SECRET}" >&2')
    _, checks = doctor(harness)
    assert "$API_TOKEN" in checks["trial launch"]["detail"]


def test_default_backend_that_cannot_be_used_is_a_problem(harness):
    os.environ["MUXCORE_BACKEND"] = "nonesuch"
    report, checks = doctor(harness)
    assert not report["ok"] and "nonesuch" in checks["trial launch"]["detail"]


def test_state_directory_that_cannot_be_made_is_a_problem(harness):
    os.environ["MUXCORE_STATE_DIR"] = str(harness.sandbox.write("file", "") / "state")
    report, checks = doctor(harness)
    assert not report["ok"] and "MUXCORE_STATE_DIR" in checks["trial launch"]["remedy"]


@pytest.mark.sample("deleted", "one page")
@pytest.mark.parametrize("damage", ["overwritten", "emptied", "deleted", "one page"])
def test_damaged_journal_is_left_alone_and_the_directories_say_what_ran(harness, damage):
    steps = [{"name": "one", "command": "true"}, {"name": "two", "command": "exit 3"}]
    assert harness.cli("run", harness.plan(job("build", *steps))).returncode == 1
    assert harness.cli("launch", "--name", "nap", "--", "sh", "-c", "cat", SECRET).returncode == 0
    harness.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    journal = harness.sandbox.state_dir / "journal.db"
    whole = journal.read_bytes()
    if damage == "deleted":
        journal.unlink()
    else:
        broken = {"overwritten": b"x" * len(whole), "one page": whole[:-4096] + b"x" * 4096}
        journal.write_bytes(broken.get(damage, b""))
    before = files(harness.sandbox.state_dir)

    report, checks = doctor(harness)
    assert (report["ok"], checks["state"]["status"]) == (False, "problem")
    assert "aside" in checks["state"]["remedy"]
    seen = [(each["step"] or each["name"], each["outcome"]) for each in report["launches"]]
    assert seen == [("one", "exited 0"), ("two", "exited 3"), ("nap", "running")]
    after = files(harness.sandbox.state_dir)
    assert {path: after.get(path) for path in before} == before
    assert ":build:two" in harness.cli("doctor").stdout

    shutil.move(harness.sandbox.state_dir, harness.home / "aside")
    assert doctor(harness)[0]["ok"]
    assert ending(harness.launch("true")) == ("exited", 0)
