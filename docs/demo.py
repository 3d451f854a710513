"""A launch, a message that waits at a dialog, and a run that survives a kill, in a private home."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import muxcore
from muxcore.testing import Sandbox, wait_until

STARTUP = "echo 'loading plugins...'; sleep 1; discard-input; export PROJECT=ready"
DISCARD = "import termios; termios.tcflush(0, termios.TCIFLUSH)"
PLAN = """
[[job]]
name = "release"
step = [
  { name = "build", command = "echo built >> steps; until [ -e go ]; do sleep 0.1; done" },
  { name = "ship", command = "echo shipped >> steps" },
]
"""


def say(text: str) -> None:
    print(f"\n# {text}", flush=True)


def show(line: str) -> None:
    print(f"$ {line}", flush=True)
    subprocess.run(line, shell=True, check=True, stderr=subprocess.STDOUT)


def install_parrot(sandbox: Sandbox) -> None:
    """The toy agent of the tutorial, and its plugin."""
    tutorial = Path(__file__).with_name("writing-an-agent-plugin.md").read_text()
    for name, body in re.findall(r"```\w+ file=(\S+)\n(.*?)```", tutorial, re.DOTALL):
        sandbox.write(f"bin/{name}", body).chmod(0o755)
    info = "bin/parrot-0.dist-info"
    sandbox.write(f"{info}/METADATA", "Name: muxcore-parrot\nVersion: 0\n")
    sandbox.write(f"{info}/entry_points.txt", "[muxcore.agents]\nparrot = muxcore_parrot\n")
    os.environ["PYTHONPATH"] = str(sandbox.home / "bin")


def launch(sandbox: Sandbox) -> None:
    sandbox.python_script("discard-input", DISCARD)
    sandbox.use_shell("bash", STARTUP)
    say(f"This shell starts slowly, and throws away what was typed meanwhile:\n#   {STARTUP}")
    show("muxcore launch --wait --close -- sh -c 'echo project is $PROJECT'")
    sandbox.use_shell("bash")


def message(sandbox: Sandbox) -> None:
    install_parrot(sandbox)
    say("A toy agent, with no model behind it. It asks before it repeats a long prompt.")
    show("muxcore launch --name polly -- parrot")
    show("muxcore ask polly 'Who is a pretty bird, then?' || echo status $?")
    say("Typed now, a message would answer the question. So it is held back.")
    show("muxcore send polly y --timeout 1s || echo status $?")
    say("Only `keys` answers a dialog.")
    show("muxcore keys polly n Enter --expect 'Repeat all that?'")
    show("muxcore ask polly Hello")


def run(sandbox: Sandbox) -> None:
    sandbox.write("plan.toml", PLAN)
    say("A run of two steps, whose driver is killed in the middle of the first.")
    show("muxcore up plan.toml")
    wait_until(lambda: sandbox.read("steps"), "the first step")
    show(f"kill -9 {muxcore.index().runs[0].owner}")
    show("muxcore wait plan.toml || echo status $?")
    say("The next driver takes over the step that is still running. Nothing runs twice.")
    show("touch go; muxcore resume plan.toml")
    show("cat steps")


if __name__ == "__main__":
    with Sandbox() as private:
        os.chdir(private.home)
        os.environ["MUXCORE_BACKEND"] = "tmux" if shutil.which("tmux") else "pty"
        for part in (launch, message, run):
            part(private)
