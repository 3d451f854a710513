"""Plans whose steps write a log, and ways to drive them from outside."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil

import muxcore
from muxcore.testing import require, wait_until

FULL = os.environ.get("MUXCORE_TEST_FULL") == "1"
MUXCORE = (sys.executable, "-m", "muxcore")
FAULTY = (sys.executable, str(Path(__file__).with_name("runs") / "faulty_driver.py"))


def step(name, command=None, **keys):
    """By default, it logs its name."""
    return {"name": name, "command": command or ["note", name], **keys}


def held(name, **keys):
    """It logs its name, and runs until it is released."""
    return step(name, ["hold", name], **keys)


def job(name, *steps, **keys):
    return {"name": name, **keys, "step": steps or [step(name)]}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def states(run):
    return {job.name: job.state for job in run.jobs}


def history(run):
    """Each attempt of the first job, as its step or kind and what became of its launch."""
    return [
        (attempt.step if attempt.kind == "command" else attempt.kind, attempt.state)
        for attempt in run.jobs[0].attempts
    ]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Rig:
    def __init__(self, sandbox):
        require("tmux")
        self.sandbox = sandbox
        self.path = str(sandbox.home / "plan.toml")
        sandbox.script("note", 'echo "$1" >> ~/log; echo "output of $1"')
        sandbox.script(
            "hold",
            'echo $$ > ~/"pid-$1"; note "$1"\n'
            'until [ -s ~/"release-$1" ]; do sleep 0.05; done; exit "$(cat ~/"release-$1")"',
        )

    def plan(self, *jobs, file="plan.toml", **keys):
        lines = [f"{key} = {toml(value)}\n" for key, value in {**keys, "job": jobs}.items()]
        self.path = str(self.sandbox.write(file, "".join(lines)))
        return self.path

    def start(self, *words, program=MUXCORE):
        """In a session of its own, with its output going to `printed()`."""
        with open(self.sandbox.home / "printed", "a") as file:
            return subprocess.Popen(
                [*program, *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    def drive(self, *words, until, program=MUXCORE):
        """Start a driver, and return once it has seen the step `until` running."""
        driver = self.start(*(words or ("run", self.path)), program=program)
        self.await_step(until)
        return driver

    def crash_in(self, name):
        """Leave the step running with no driver."""
        driver = self.drive(until=name)
        driver.kill()
        driver.wait()

    def cli(self, *words):
        return subprocess.run(
            [*MUXCORE, *map(str, words)], capture_output=True, text=True, timeout=120
        )

    def printed(self):
        return self.sandbox.read("printed")

    def await_printed(self, text):
        wait_until(lambda: text in self.printed(), f"a driver to print {text!r}")

    def log(self):
        return self.sandbox.read("log").split()

    def await_step(self, name, times=1):
        wait_until(lambda: self.log().count(name) >= times, f"step {name} to start")
        pending = "SELECT 1 FROM launches WHERE state = 'pending'"
        wait_until(lambda: not self.sql(pending), "its start to be recorded")

    def release(self, name, status=0):
        self.sandbox.write(f"release-{name}", str(status))

    def pid(self, name):
        return int(self.sandbox.read(f"pid-{name}"))

    def run(self):
        return muxcore.get(self.path)

    def status(self):
        return self.run().status()

    def launch(self, job=None):
        return self.run().job(job).launch()

    def panes(self):
        return self.tmux("list-panes", "-a", "-F", "#{pane_id}").split()

    def kill_pane(self, job=None):
        self.tmux("kill-pane", "-t", self.launch(job).status().pane)

    def tmux(self, *words):
        return subprocess.run(["tmux", *words], capture_output=True, text=True, timeout=60).stdout

    def sql(self, statement):
        with closing(self._connect()) as connection, connection:
            return connection.execute(statement).fetchall()

    def dump(self):
        with closing(self._connect()) as connection:
            return list(connection.iterdump())

    def _connect(self):
        return sqlite3.connect(self.sandbox.state_dir / "journal.db", timeout=60)
