"""A night of agent work in miniature, in a private home that is removed afterwards."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import muxcore
from muxcore.testing import Sandbox, wait_until

MANIFEST = """\
programs = ["stand-in"]
commands = { one_shot = ["--prompt={prompt}"], new = ["--new", "{id}"] }
resuming = { words = ["--resume", "{id}"], dropped = ["--new"], one_shot = ["--prompt"] }
rule = [{ activity = "working", options = ["--prompt"] }]

[record]
path = "~/{id}.jsonl"
id_options = ["--new", "--resume"]
entry = [
  { kind = "prompt", text = "prompt" },
  { kind = "usage", input = "words", output = "none", cost = "none" },
  { kind = "limited", text = "limit", until = "until" },
  { kind = "done", text = "answer" },
]
"""
PLAN = """\
parallel = 4

[[job]]
each = ["apples", "bread", "cheese", "dates"]
name = "{item}"
worktree = "add/{item}"
merge = "main"

[[job.step]]
name = "add"
agent = "stand-in"
prompt = "Add {item} to the shop"
verify = "! grep -x price: shop/*"    # every item needs a price
retries = 1
on_fail = "continue"
"""
FIRST_COMMIT = """\
git init -q -b main
git config user.name Demo
git config user.email demo@example.com
git add .
git commit -qm 'Open the shop'
"""


def say(*lines: str) -> None:
    print("", *(f"# {line}" for line in lines), sep="\n", flush=True)


def show(command: str) -> None:
    print(f"$ {command}", flush=True)
    subprocess.run(command, shell=True, check=True, stderr=subprocess.STDOUT)


def set_up(sandbox: Sandbox) -> None:
    os.environ["MUXCORE_BACKEND"] = "tmux" if shutil.which("tmux") else "pty"
    os.environ["GIT_PAGER"] = "cat"
    sandbox.python_script("stand-in", Path(__file__).with_name("demo_agent.py").read_text())
    sandbox.write(".config/muxcore/agents/stand-in.toml", MANIFEST)
    sandbox.write("project/shop/tea.txt", "price: 2\n")
    os.chdir(sandbox.write("project/plan.toml", PLAN).parent)
    subprocess.run(["sh", "-ec", FIRST_COMMIT], check=True)


def night(sandbox: Sandbox) -> None:
    say(
        "The agent in this demo is a stand-in: a script with no model, whose tokens are made up.",
        "Everything else is real. This plan gives the stand-in four tasks in a new repository.",
    )
    show("cat plan.toml")
    say(
        "The stand-in will get apples right, forget the price of bread, meet a usage limit",
        "on cheese, and ask a question about dates.",
    )
    show("muxcore up plan.toml")
    wait_until(lambda: list(sandbox.home.glob("*.jsonl")), "an agent to start")
    say("Now the process that drives the run is killed. Repeating `up` carries on the work.")
    show(f"kill -9 {muxcore.index().runs[0].owner}")
    muxcore.get("plan.toml").wait()
    show("muxcore up plan.toml")
    muxcore.get("plan.toml").wait()


def morning() -> None:
    say("In the morning, three jobs are merged, and one needs you.")
    show("muxcore report")
    say("The failed check went back to the conversation that wrote the work.")
    show("muxcore transcript bread")
    say("A reply continues the parked job. Its work is then checked and merged too.")
    show("muxcore send dates 'Dried, please'")
    muxcore.get("plan.toml").wait()
    show("git log --first-parent --oneline")
    show("muxcore clean")
    show("muxcore report")


if __name__ == "__main__":
    if not shutil.which("git"):
        sys.exit("The demo needs git. Install it, and run `make demo` again.")
    with Sandbox() as private:
        set_up(private)
        night(private)
        morning()
