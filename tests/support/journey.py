"""A person at an installed muxcore, with a shell and a terminal. It never imports the product.

def test_a_launch_is_listed(user):
    user.run("muxcore launch --name nap -- sleep 600")
    terminal = user.watch()
    terminal.sees("nap", "running")
"""

import json
import os
import re
import shutil
import subprocess
import tempfile

from support import real_agents

from muxcore.testing import require, wait_until

_LONGEST_SCRIPT = 300  # seconds


class User:
    def __init__(self, sandbox, programs):
        """`programs` is the folder that holds the installed `muxcore`."""
        require("tmux")
        self.sandbox, self.folder = sandbox, real_agents.workdir(sandbox)
        first, *rest = os.get_exec_path()  # the sandbox's own programs stay first
        os.environ["PATH"] = os.pathsep.join([first, str(programs), *rest])
        os.environ.pop("PYTHONPATH", None)
        sandbox.use_shell("bash")  # again, so that a login shell gets this PATH
        assert shutil.which("muxcore") == str(programs / "muxcore")

    def run(self, script, status=0):
        """Run lines of shell in `folder`, and return what they printed."""
        with tempfile.TemporaryFile("w+") as file:  # a background job would hold a pipe open
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            argv = ["sh", "-ec", script]
            done = subprocess.run(argv, cwd=self.folder, timeout=_LONGEST_SCRIPT, **streams)
            file.seek(0)
            printed = file.read()
        assert done.returncode == status, f"{script}\n{printed}"
        return printed

    def status(self, ref):
        return json.loads(self.run(f"muxcore status --json {ref}"))

    def set_up_agent(self, name, model):
        """Point a real agent at the mock model, with `folder` trusted."""
        require(name)
        real_agents.load(name).configure(self.sandbox, model)
        if name == "claude":  # so that it asks before it runs a command
            settings = {"permissions": {"defaultMode": "default"}}
            self.sandbox.write(".claude/settings.json", json.dumps(settings))

    def watch(self, line="muxcore watch"):
        """Open a terminal, and start the dashboard at its prompt."""
        terminal = Terminal(self.folder)
        terminal.enter(f'{line}; echo "watch left with $?"')
        terminal.sees("q quit")
        return terminal


class Terminal:
    """A real 80x24 terminal with a shell: a pane of a tmux server that muxcore is not told of."""

    def __init__(self, folder):
        self.pressed = set()
        self._server = f"terminal-{os.urandom(4).hex()}"
        shell = ["env", "-u", "TMUX", "-u", "TMUX_PANE", "PS1=ready> ", "sh"]
        self._tmux("set", "-g", "status", "off", ";", "new", "-dx80", "-y24", "-c", folder, *shell)
        self.sees("ready>")
        assert self._tmux("display", "-p", "#{pane_width}x#{pane_height}") == "80x24\n"

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p")

    @property
    def highlighted(self):
        """The lines that hold reversed text, as the selected row does."""
        styled = self._tmux("capture-pane", "-pe").split("\n")
        lines = [line for line in styled if re.search(r"\x1b\[(\d;)*7m", line)]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))

    def press(self, *keys):
        """Keys have tmux's names, such as x, Enter, PageDown and C-c."""
        self.pressed.update(keys)
        self._tmux("send-keys", "--", *keys)

    def type(self, text):
        self._tmux("send-keys", "-H", *(f"{byte:x}" for byte in text.encode()))

    def enter(self, text):
        self.type(f"{text}\r")

    def shows(self, text):
        """Whether the text is on the screen now, even if it is wrapped or in a box."""
        return _unwrapped(text) in _unwrapped(self.screen)

    def sees(self, *texts):
        __tracebackhide__ = True
        self.until(lambda: all(map(self.shows, texts)), f"the screen to show {texts}")

    def until(self, condition, what):
        __tracebackhide__ = True
        try:
            wait_until(condition, what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.screen}") from None

    def _tmux(self, *words):
        argv = ["tmux", "-u", "-L", self._server, "-f", os.devnull, *words]
        return subprocess.check_output(argv, encoding="utf-8")


def _unwrapped(text):
    return re.sub(r"[\s\u2500-\u259f]", "", text)  # spaces, borders and scroll bars
