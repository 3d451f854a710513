"""The `wezterm` fixture: the real programs if they are on PATH, and otherwise a stand-in."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from muxcore.testing import wait_until

HERE = Path(__file__).parent
IS_REAL = all(map(shutil.which, ("wezterm", "wezterm-mux-server")))


class WezTerm:
    """A person's own WezTerm, played by a mux server, and driven without the backend's help."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.socket = str(sandbox.home / "own.sock")

    def start(self, name="own", settings="", domains=""):
        base = self.sandbox.home / name
        config = self.sandbox.write(
            f"{name}.lua",
            f"""return {{
              unix_domains = {{ {domains} {{ name = "{name}", socket_path = "{base}.sock" }} }},
              daemon_options = {{
                pid_file = "{base}.pid", stdout = "{base}.log", stderr = "{base}.log",
              }},
              {settings}
            }}""",
        )
        argv = ["wezterm-mux-server", "--config-file", config, "--daemonize", "--", "true"]
        subprocess.run(argv, check=True)

        def is_empty():
            self.run("kill-pane", "--pane-id", 0, socket=f"{base}.sock")  # it may be held
            return self.run("list", "--format", "json", socket=f"{base}.sock").stdout == b"[]"

        wait_until(is_empty, "the server to answer, and its first pane to go")

    def start_with_remote_domain(self):
        """Panes in the domain "far" belong to a second server, also in the sandbox."""
        self.start("far")
        far = self.sandbox.home / "far"
        proxy = f'"env", "WEZTERM_UNIX_SOCKET={far}.sock", "wezterm", "cli", "--no-auto-start"'
        domain = f'name = "far", socket_path = "{far}.unused", proxy_command = {{{proxy}, "proxy"}}'
        self.start(domains=f"{{ {domain} }},")

    def run(self, *words, text=b"", socket=None, settings=()):
        options = [f"--config={setting}" for setting in settings]
        argv = ["wezterm", "--skip-config", *options, "cli", "--no-auto-start", *map(str, words)]
        env = os.environ | {"WEZTERM_UNIX_SOCKET": socket or self.socket}
        return subprocess.run(argv, input=text, env=env, capture_output=True, timeout=60)

    def ask(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def panes(self):
        return {pane["pane_id"]: pane for pane in json.loads(self.ask("list", "--format", "json"))}

    def window(self, columns=80, rows=24, domain="local", program=("cat",)):
        size = (f"initial_cols={columns}", f"initial_rows={rows}")
        words = ("spawn", "--new-window", "--domain-name", domain, "--", *program)
        return int(self.ask(*words, settings=size))

    def enter(self, pane):
        """Make the test a program in that pane."""
        os.environ.update(WEZTERM_UNIX_SOCKET=self.socket, WEZTERM_PANE=str(pane))
        return pane


@pytest.fixture(params=["real" if IS_REAL else "stand-in"])
def wezterm(request, sandbox):
    if request.param == "stand-in":
        sandbox.python_script("wezterm", (HERE / "wezterm_stand_in_cli.py").read_text())
        server = (HERE / "wezterm_stand_in_server.py").read_text()
        sandbox.script("wezterm-mux-server", server, sys.executable)
        warnings.warn("WezTerm is not on PATH: these tests ran on a STAND-IN", stacklevel=1)
    return WezTerm(sandbox)
