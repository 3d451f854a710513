"""A real tmux server, and a command that notes how it was started, for the tests of launching."""

import json
import os
import pickle
import subprocess
import sys

import psutil
import pytest

import muxcore
from muxcore.testing import require, wait_until

PATIENCE = 60
PROGRAMS = {
    "flush": "import termios\ntermios.tcflush(open('/dev/tty'), termios.TCIFLUSH)",
    # A full-screen program, which no key should ever reach.
    "bystander": """
import os, tty
tty.setraw(0, tty.TCSANOW)
with open(os.path.expanduser("~/harm"), "ab", buffering=0) as harm:
    while data := os.read(0, 99):
        harm.write(data)
""",
    # Notes its start, then every key up to a "!", on which it exits with status 0.
    "witness": """
import os, pickle, signal, sys, tty
signal.signal(signal.SIGINT, signal.SIG_DFL)
tty.setcbreak(0, tty.TCSANOW)
home, pid = os.path.expanduser("~"), os.getpid()
facts = {"argv": list(map(os.fsencode, sys.argv[1:])), "cwd": os.getcwd(), "env": dict(os.environ)}
with open(f"{home}/draft{pid}", "wb") as draft:
    pickle.dump(facts, draft)
os.rename(draft.name, f"{home}/start{pid}-{os.urandom(4).hex()}")
with open(f"{home}/stray", "ab", buffering=0) as stray:
    while (key := os.read(0, 1)) not in (b"!", b""):
        stray.write(key)
""",
}
HOLD = "until [ -e ~/go ]; do sleep 0.05; done"  # a start-up that lasts until the test ends it


class Stage:
    def __init__(self, sandbox):
        self.sandbox, self.home = sandbox, sandbox.home
        self.backend = muxcore.load_backend("tmux")
        for name, source in PROGRAMS.items():
            sandbox.python_script(name, source)
        self.witness = str(self.home / "bin/witness")

    def tmux(self, *words):
        return subprocess.check_output(["tmux", "-u", *words], text=True).strip()

    def enter_tmux(self, columns=200, rows=50):
        """Act as a caller in pane %0 of the session `work`. Keys that reach it go to ~/harm."""
        size = (f"-x{columns}", f"-y{rows}")
        facts = "#{socket_path},#{pid},0"
        server = self.tmux("new-session", "-dPF", facts, "-swork", *size, "env", "bystander")
        os.environ.update(TMUX=server, TMUX_PANE="%0")

    def server(self):
        return psutil.Process(int(self.tmux("list-sessions", "-F#{pid}").split()[0]))

    def panes(self, facts="#{pane_id}"):
        listing = ["tmux", "-u", "list-panes", "-aF", facts]
        return subprocess.run(listing, capture_output=True, text=True).stdout.splitlines()

    def launch(self, *argv, **options):
        """Launch `argv`, or else the witness, and wait until that has noted its start."""
        options = {"backend": "tmux", "cwd": self.home, **options}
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

    def start_cli(self, *words, preamble=""):
        """The command line, in a process that first runs the Python in `preamble`."""
        code = f"{preamble}\nimport sys, muxcore.cli\nsys.exit(muxcore.cli.main())"
        return subprocess.Popen(
            [sys.executable, "-c", code, *words],
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def cli(self, *words, preamble=""):
        process = self.start_cli(*words, preamble=preamble)
        output = process.communicate(timeout=2 * PATIENCE)
        return subprocess.CompletedProcess(words, process.returncode, *output)

    def status(self):
        """Every launch, as a new `muxcore status` sees it."""
        return json.loads(self.cli("status", "--json").stdout)["launches"]


@pytest.fixture
def stage(sandbox):
    require("tmux")
    return Stage(sandbox)


def ending(launch):
    status = launch.wait(timeout=PATIENCE)
    return status.state, status.exit_code


def command_of(launch):
    return psutil.Process(launch.status().pid)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def await_end(*processes):
    wait_until(lambda: not any(map(is_alive, processes)), f"{processes} to end")


def await_stop(process):
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, f"{process} to stop")
