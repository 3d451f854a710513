"""The one harness: a sandbox with test programs, a real backend, and ways to run muxcore in it."""

import json
import os
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
from support.plans import job, toml
from support.programs import PYTHON_PROGRAMS, SHELL_PROGRAMS

import muxcore
from muxcore.journal import Journal, messages
from muxcore.system import tty
from muxcore.system.paths import state_dir
from muxcore.system.processes import kernel
from muxcore.testing import require, wait_until

PATIENCE = 60
FULL = os.environ.get("MUXCORE_TEST_FULL") == "1"
MUXCORE = (sys.executable, "-m", "muxcore")
FAULTY = (sys.executable, str(Path(__file__).with_name("faulty_driver.py")))
HOLD = "until [ -e ~/go ]; do sleep 0.05; done"  # a start-up that lasts until the test ends it


class Harness:
    def __init__(self, sandbox, backend="tmux"):
        if backend != "pty":
            require(backend)
        self.sandbox, self.home = sandbox, sandbox.home
        self.backend_name, self.backend = backend, muxcore.load_backend(backend)
        for name, source in PYTHON_PROGRAMS.items():
            sandbox.python_script(name, source)
        for name, source in SHELL_PROGRAMS.items():
            sandbox.script(name, source)
        self.witness = str(self.home / "bin/witness")
        self.path = str(self.home / "plan.toml")  # of the plan that was written last

    # The command line

    def start_cli(self, *words, preamble=""):
        """With pipes, in a process that first runs the Python in `preamble`."""
        code = f"{preamble}\nimport sys, muxcore.cli\nsys.exit(muxcore.cli.main())"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        argv = [sys.executable, "-c", code, *map(str, words)]
        return subprocess.Popen(argv, cwd=self.home, errors="surrogateescape", **pipes)

    def cli(self, *words, preamble="", stdin=b""):
        return finish(self.start_cli(*words, preamble=preamble), stdin)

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

    def printed(self):
        return self.sandbox.read("printed")

    def await_printed(self, text):
        wait_until(lambda: text in self.printed(), f"a driver to print {text!r}")

    # tmux

    def tmux(self, *words, check=True):
        argv = ["tmux", "-u", *words]
        done = subprocess.run(argv, capture_output=True, text=True, check=check, timeout=PATIENCE)
        return done.stdout.strip()

    def enter_tmux(self, columns=200, rows=50):
        """Act as a caller in pane %0 of the session `work`. Keys that reach it go to ~/harm."""
        size = (f"-x{columns}", f"-y{rows}")
        facts = "#{socket_path},#{pid},0"
        server = self.tmux("new-session", "-dPF", facts, "-swork", *size, "env", "bystander")
        if self.tmux("-V") == "tmux 3.2a":  # which gives every detached session 80x24
            self.tmux("resize-window", "-t%0", *size)
        os.environ.update(TMUX=server, TMUX_PANE="%0")

    def server(self):
        return psutil.Process(int(self.tmux("list-sessions", "-F#{pid}").split()[0]))

    def panes(self, facts="#{pane_id}"):
        listing = ["tmux", "-u", "list-panes", "-aF", facts]
        return subprocess.run(listing, capture_output=True, text=True).stdout.splitlines()

    def kill_pane(self, job=None):
        self.tmux("kill-pane", "-t", self.job_launch(job).status().pane)

    # Launches

    def launch(self, *argv, **options):
        """Launch `argv`, or else the witness, and wait until that has noted its start."""
        options = {"backend": self.backend_name, "cwd": self.home, **options}
        launch = muxcore.launch(argv or [self.witness], **options)
        if not argv or argv[0] == self.witness:
            noted = f"start{launch.status().pid}-*"
            wait_until(lambda: any(self.home.glob(noted)), "the witness to note its start")
        return launch

    def starts(self):
        return [pickle.loads(path.read_bytes()) for path in self.home.glob("start[0-9]*")]

    def type(self, launch, keys):
        self.backend.send_keys(launch.pane_handle(), keys)

    def finish(self, launch):
        """End a witness. By then it has noted all that was typed at it before."""
        self.type(launch, "!")
        assert ending(launch) == ("exited", 0), launch.status()

    def await_prompt(self, launch):
        pane = launch.pane_handle()
        wait_until(lambda: self.backend.current_command(pane).idle_shell, "the prompt")

    def await_file(self, name):
        return wait_until((self.home / name).exists, f"~/{name} to exist")

    def retype(self, launch):
        """Run the launch's line at the pane's POSIX shell, and wait until that is past it."""
        self.await_prompt(launch)
        self.type(launch, f" {launch.status().script}; : > ~/retyped-{launch.id}\r")
        self.await_file(f"retyped-{launch.id}")

    def assert_quiet(self):
        keys = {name: self.sandbox.read(name) for name in ("harm", "stray")}
        assert not any(keys.values()), f"keys went astray: {keys}"

    def launches(self):
        """Every launch, as a new `muxcore status` sees it."""
        return json.loads(self.cli("status", "--json").stdout)["launches"]

    # Messages

    def editor(self, *holds, log="log"):
        """`holds` name the points at which it waits for `allow`: start, read, read-on."""
        launch = self.launch("editor", log, *holds)
        if "start" not in holds:
            wait_until(lambda: "editor is up" in launch.capture(), "the editor")
        return launch

    def allow(self, name):
        self.sandbox.write(name, "")

    def logged(self, log="log"):
        return [json.loads(line) for line in self.sandbox.read(log).split("\n")[:-1]]

    def await_log(self, count, log="log"):
        wait_until(lambda: len(self.logged(log)) >= count, f"{count} line(s) in {log}")
        return self.logged(log)

    def assert_shell_ran_nothing(self, launch):
        """The shell runs its input in order, so a leak would come before this probe."""

        def probed():  # again and again, since the runner may discard a probe too
            self.type(launch, "\rtouch probed\r")
            return (self.home / "probed").exists()

        wait_until(probed, "the shell to run a probe")
        assert not list(self.home.glob("leaked*"))

    # Runs

    def plan(self, *jobs, file="plan.toml", **keys):
        lines = [f"{key} = {toml(value)}\n" for key, value in {**keys, "job": jobs}.items()]
        self.path = str(self.sandbox.write(file, "".join(lines)))
        return self.path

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

    def write_job(self, *steps):
        """A plan of one job, `job`. Each step is a dict of its keys."""
        named = [{"name": f"step-{number}", **keys} for number, keys in enumerate(steps, 1)]
        return self.plan(job("job", *named), backend=self.backend_name)

    def drive_job(self, *steps):
        """Start a detached driver, and return the job once its first command has started."""
        driven = muxcore.run(self.write_job(*steps), detach=True).job("job")
        wait_until(lambda: any(a.started_at for a in driven.status().attempts), "the first command")
        return driven

    def kill_driver(self, job):
        psutil.Process(job.run.status().owner).kill()
        job.run.wait(60)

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

    def job_launch(self, job=None):
        return self.run().job(job).launch()

    def sql(self, statement):
        with closing(self._connect()) as connection, connection:
            return connection.execute(statement).fetchall()

    def dump(self):
        with closing(self._connect()) as connection:
            return list(connection.iterdump())

    def _connect(self):
        return sqlite3.connect(self.sandbox.state_dir / "journal.db", timeout=60)


def finish(process, stdin=b""):
    output = process.communicate(os.fsdecode(stdin), timeout=2 * PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def cli(*words, **options):
    done = subprocess.run(["muxcore", *map(str, words)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr
    return done


def cli_json(verb, *words):
    done = cli(verb, "--json", *words)
    return done.returncode, json.loads(done.stdout)


def until_released(sandbox, name="go", status=0):
    """A command that ends, with `status`, once the test writes the file `name`."""
    return ["sh", "-c", f"until [ -e {sandbox.home / name} ]; do sleep 0.02; done; exit {status}"]


def files_under(directory):
    """Each file's content, by path. Unlike `Path.rglob`, this lets a live program delete things."""
    found = {}
    for folder, _, names in os.walk(directory):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                if path.is_file():
                    found[path] = path.read_bytes()
    return found


def open_journal():
    return Journal(state_dir())


def stored(target):
    """The states of the messages that the journal holds for a launch or a job."""
    return [message.state for message in messages.accepted(open_journal(), target.ref)]


def unread(launch):
    """How many bytes wait in the launch's terminal."""
    return tty.read_modes(kernel.describe(launch.status().pid).terminal).unread


def ending(launch):
    status = launch.wait(timeout=PATIENCE)
    return status.state, status.exit_code


def command_of(launch):
    return psutil.Process(launch.status().pid)


def is_alive(process):
    """Takes a psutil process, or a pid."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def await_end(*processes):
    wait_until(lambda: not any(map(is_alive, processes)), f"{processes} to end")


def await_stop(process):
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, f"{process} to stop")
