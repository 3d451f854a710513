"""Of two real terminals, one inside the other, muxcore chooses the inner."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from muxcore.testing import display, require, wait_until

__all__ = ["display"]

WEZTERM = "wezterm" if shutil.which("wezterm-mux-server") else "wezterm-stand-in"
WEZTERM_TESTS = Path(__file__).parents[3] / "backends/wezterm/tests"
# Each runs the shell script in its argument, in a first pane.
STARTERS = {
    "tmux": 'tmux new-session -d sh "$1"',
    "kitty": "kitty -o update_check_interval=0 -o allow_remote_control=socket-only"
    ' --listen-on="unix:$HOME/kitty" sh "$1"',
    "cmux": "cmux server ensure; cmux workspace create --empty;"
    ' cmux workspace current run -- sh "$1"',
    WEZTERM: "wezterm-mux-server --config-file ~/wezterm.lua --daemonize -- true;"
    " export WEZTERM_UNIX_SOCKET=~/wezterm.sock;"
    ' until wezterm cli --no-auto-start spawn --new-window -- sh "$1"; do sleep 0.1; done',
}
MARKS = {
    "tmux": "TMUX",
    "kitty": "KITTY_WINDOW_ID",
    "cmux": "CMUX_TUI_TERMINAL_ID",
    WEZTERM: "WEZTERM_PANE",
}


def install_wezterm(sandbox):
    if WEZTERM != "wezterm":
        sandbox.python_script("wezterm", (WEZTERM_TESTS / "wezterm_stand_in_cli.py").read_text())
        server = (WEZTERM_TESTS / "wezterm_stand_in_server.py").read_text()
        sandbox.script("wezterm-mux-server", server, sys.executable)
    base = sandbox.home / "wezterm"
    sandbox.write(
        "wezterm.lua",
        f"""return {{
          unix_domains = {{ {{ name = "own", socket_path = "{base}.sock" }} }},
          daemon_options = {{
            pid_file = "{base}.pid", stdout = "{base}.log", stderr = "{base}.log",
          }},
        }}""",
    )


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("kitty", "tmux"),
        ("tmux", "kitty"),
        ("tmux", WEZTERM),
        (WEZTERM, "tmux"),
        ("cmux", "tmux"),
        ("tmux", "cmux"),
    ],
)
def test_the_innermost_is_chosen(display, sandbox, inner, outer):
    require(*{inner, outer} - {WEZTERM})
    install_wezterm(sandbox)
    launch = "cd; env > variables; muxcore launch --json -- true > draft; mv draft launched"
    script = sandbox.write("launch.sh", f"{launch}; sleep 600")
    for name in (inner, outer):
        start = f"set -- {shlex.quote(str(script))}; {STARTERS[name]}; sleep 600"
        script = sandbox.write(f"{name}.sh", start)
    subprocess.Popen(["sh", script], stdin=subprocess.DEVNULL)

    launched = json.loads(wait_until(lambda: sandbox.read("launched"), "a launch"))
    assert all(f"\n{MARKS[name]}=" in f"\n{sandbox.read('variables')}" for name in (inner, outer))
    assert launched["backend"] == inner.removesuffix("-stand-in")
    assert launched["state"] in ("running", "exited")
