"""`status --line` and `attach --next`, with nobody else looking."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pexpect
import pytest
from support import plugins
from support.harness import PATIENCE, await_end, cli, cli_json, command_of
from support.plans import job, step

import muxcore
from muxcore.testing import wait_until

SUPPORT = Path(plugins.__file__).parent


def line():
    done = cli("status", "--line")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.fixture
def asker(harness):
    """Launches a stand-in agent, and gives a function that opens a dialog in it.

    Only new processes have its plugin, so a test looks at it through the command line.
    """
    harness.sandbox.python_script("asker", (SUPPORT / "asker.py").read_text())
    source = (SUPPORT / "asker_plugin.py").read_text()
    plugins.install(harness.sandbox, "asker", source, group="muxcore.agents")

    def start(name):
        (folder := harness.home / os.urandom(4).hex()).mkdir()
        os.mkfifo(folder / "orders")
        cli("launch", "--name", name, "--cwd", folder, "--place", "window", "--", "asker")
        assert cli("wait", name, "--until", "idle").returncode == 0

        def ask():
            (folder / "orders").write_text("0 open make\n")
            wait_until(lambda: "obeyed" in (folder / "asker.log").read_text(), "the dialog")

        return ask

    return start


def test_it_creates_and_migrates_nothing(harness):
    state = harness.sandbox.state_dir
    assert line() == "" and not list(state.glob("*"))
    cli("launch", "--", "sleep", "600")
    harness.sql("ALTER TABLE launches RENAME waiting_since TO other")  # as in an older journal
    before = {path: path.read_bytes() for path in state.glob("journal*")}
    assert line() == "" and {path: path.read_bytes() for path in state.glob("journal*")} == before
    (state / "journal.db").write_text("damaged" * 1000)
    assert line() == ""


def test_it_is_true_at_once_of_what_has_died_whatever_is_stuck(harness):
    first, second = (harness.launch("sleep", "600") for _ in range(2))
    commands = command_of(first), command_of(second)
    muxcore.run(harness.plan(job("j", step("a", ["false"]))))
    assert cli_json("status", "--line")[1].items() >= {"needs_you": 1, "running": 2}.items()
    server = harness.server()
    with closing(sqlite3.connect(harness.sandbox.state_dir / "journal.db")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        server.suspend()
        try:
            for command, expected in zip(commands, ["1 needs you, 1 running", ""], strict=True):
                runner = command.parent()
                runner.kill(), command.kill()
                await_end(runner, command)
                assert line() == expected
        finally:
            server.send_signal(signal.SIGCONT)


def test_a_dialog_shows_and_the_one_that_opened_first_is_next(harness, asker):
    harness.enter_tmux()
    later, sooner = asker("later"), asker("#[x]$(y)%")
    assert line() == "2 idle"
    assert cli("attach", "--next").returncode == 3
    sooner(), later()
    wait_until(lambda: line() == "2 need you (_x_y_)", "both dialogs")

    manual = (SUPPORT.parents[1] / "docs/status.md").read_text()
    pasted = re.search(r"(?s)(set -g status-.*?)```", manual)[1]
    harness.tmux("source-file", harness.sandbox.write("pasted", pasted))
    with pexpect.spawn("tmux attach", env=os.environ | {"TMUX": "", "TERM": "xterm"}) as client:
        client.expect_exact("2 need you (_x_y_)", timeout=PATIENCE)
        client.send("\x02N")
        pane = cli_json("status", "#[x]$(y)%")[1]["pane"]
        wait_until(lambda: pane in harness.panes("#{?window_active,#{pane_id},}"), "its pane")


def test_it_imports_next_to_nothing(harness):
    harness.launch("sleep", "600", agent="none")
    probe = "import sys, muxcore.cli; muxcore.cli.main(['status', '--line']); print(*sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", probe], text=True)
    assert said.startswith("1 running\n")
    assert not {"argparse", "dataclasses", "logging", "subprocess"} & set(said.split())
