"""Programs that receive messages, and ways to start them, for the tests in `messages/`."""

import json
import subprocess
import sys

import psutil

import muxcore
from muxcore import plugins, processes
from muxcore.engine import terminal
from muxcore.journal import messages, open_journal
from muxcore.testing import require, wait_until

# A stand-in for an agent's full-screen editor. It logs each submitted text as a line of JSON.
EDITOR = r"""
import codecs, json, os, sys, time, tty

log, *options = sys.argv[1:]
def hold(option):
    while option in options and not os.path.exists(os.path.expanduser(f"~/{option}")):
        time.sleep(0.01)

hold("start")
tty.setraw(0)  # which discards what was typed before
os.write(1, b"\x1b[?2004heditor is up\r\n")
hold("read")
decode = codecs.getincrementaldecoder("utf-8")().decode
pending = draft = ""
pasted_at = 0
while data := os.read(0, 65536):
    with open(log + ".raw", "ab") as file:
        file.write(data)
    hold("read-on")
    pending += decode(data)
    while pending:
        if pending.startswith("\x1b"):
            if "\x1b[201~" not in pending:
                break
            pasted, _, pending = pending.removeprefix("\x1b[200~").partition("\x1b[201~")
            draft, pasted_at = draft + pasted, time.monotonic()
            continue
        key, pending = pending[0], pending[1:]
        if key == "\x15":
            draft = ""
        elif key != "\r":
            draft += f"<key {key}>"
        elif time.monotonic() - pasted_at < 0.12:
            draft += "\n"
        else:
            with open(log, "a") as file:
                print(json.dumps(draft), file=file)
            if draft == "quit":
                os.write(1, b"\x1b[?2004l")
                sys.exit()
            draft = ""
"""

# A stand-in for an agent's one-shot mode: it logs its last argument.
NOTE = r"""
import json, sys

with open(sys.argv[1], "a") as file:
    print(json.dumps(sys.argv[-1]), file=file)
"""


class Rig:
    def __init__(self, sandbox, backend):
        if backend == "tmux":
            require("tmux")
        self.sandbox, self.backend, self.home = sandbox, backend, sandbox.home
        self.plan = str(self.home / "plan.toml")
        sandbox.python_script("editor", EDITOR)
        sandbox.python_script("note", NOTE)
        sandbox.script("await", 'until [ -e "$HOME/$1" ]; do sleep 0.02; done')

    def launch(self, *argv, **options):
        return muxcore.launch(argv, backend=self.backend, cwd=self.home, **options)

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

    def start(self, *words):
        argv = [sys.executable, "-m", "muxcore", *words]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(argv, cwd=self.home, **pipes)

    def cli(self, *words, stdin=b""):
        return finish(self.start(*words), stdin)

    def write_plan(self, *steps):
        """One job, `job`. Each step is a dict of its keys."""
        lines = [f'backend = "{self.backend}"', "[[job]]", 'name = "job"']
        for number, step in enumerate(steps, 1):
            lines += ["[[job.step]]", f'name = "step-{number}"']
            lines += [f"{key} = {json.dumps(value)}" for key, value in step.items()]
        self.sandbox.write("plan.toml", "\n".join(lines))

    def drive(self, *steps):
        """Start a detached driver, and return the job once its first command has started."""
        self.write_plan(*steps)
        job = muxcore.run(self.plan, detach=True).job("job")
        wait_until(lambda: any(a.started_at for a in job.status().attempts), "the first command")
        return job

    def kill_driver(self, job):
        psutil.Process(job.run.status().owner).kill()
        job.run.wait(60)

    def press(self, launch, keys):
        """As a person at the pane would."""
        plugins.load_backend(self.backend).send_keys(launch.pane_handle(), keys)

    def assert_shell_ran_nothing(self, launch):
        """The shell runs its input in order, so a leak would come before this probe."""

        def probed():  # again and again, since the runner may discard a probe too
            self.press(launch, "\rtouch probed\r")
            return (self.home / "probed").exists()

        wait_until(probed, "the shell to run a probe")
        assert not list(self.home.glob("leaked*"))


def finish(process, stdin=b""):
    out, err = process.communicate(stdin, timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, out.decode(), err.decode())


def stored(target):
    """The states of the messages that the journal holds for a launch or a job."""
    return [state for _, state, _ in messages.states(open_journal(), target.ref)]


def kinds(job):
    return [attempt.kind for attempt in job.status().attempts]


def unread(launch):
    """How many bytes wait in the launch's terminal."""
    return terminal.read_modes(processes.describe(launch.status().pid).terminal).unread
