"""What sleep saves, and what waking costs. The agents are real, and talk to the mock model."""

import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import psutil
from stage import compared, run
from talking import AGENT_ROUNDS, AGENTS, real_agent

import muxcore

SLEEPERS = 10
_PATIENCE = 120  # seconds


def sleepers() -> Iterator[str]:
    for name in AGENTS:
        with real_agent(name) as agent:
            launches = [agent.launch, *(agent.start() for _ in range(SLEEPERS - 1))]
            for number, launch in enumerate(launches):
                launch.ask(f"Hello {number}")
            server = psutil.Process(int(run("tmux", "display", "-p", "#{pid}")))
            held = server.children(recursive=True)
            memory = sum(each.memory_full_info().pss for each in held) / 1e6
            asleep = len(muxcore.sleep())
            _, left = psutil.wait_procs(held, timeout=10)
            left = [each for each in left if each.status() != psutil.STATUS_ZOMBIE]
            panes = run("tmux", "list-panes", "-a", check=False).splitlines()
        remains = f"{len(left)} processes and {len(panes)} panes are left"
        yield f"{asleep} sleeping, {name}: {memory:.0f} MB saved; {remains}"


def waking() -> Iterator[str]:
    for name in AGENTS:
        with real_agent(name) as agent:
            run("tmux", "new-session", "-d", "-s", "bystander", "sleep 9999")
            agent.launch.ask("Hello")
            ours, own = [], []
            for number in range(AGENT_ROUNDS):
                agent.launch.sleep()
                ours.append(_ask(agent, f"Woken {number}"))
                command = agent.launch.sleep().command
                own.append(_resume_by_hand(agent, command, f"Bare {number}"))
        yield compared(f"ask a sleeping {name}", median(ours), "its own resume", median(own))


def _ask(agent: Any, text: str) -> float:
    """From the command line's start, until the model has the prompt."""
    began = time.perf_counter()
    with subprocess.Popen(["muxcore", "ask", agent.launch.id, text], stdout=subprocess.DEVNULL):
        while text not in agent.heard:
            time.sleep(0.002)
        return (time.perf_counter() - began) * 1e3


def _resume_by_hand(agent: Any, command: str, text: str) -> float:
    """The same in a bare pane, typing as soon as the earlier conversation shows."""

    def await_shown(words: str) -> None:
        while words not in run("tmux", "capture-pane", "-pt", pane):
            time.sleep(0.02)

    variables = [f"{name}={value}" for name, value in os.environ.items() if name != "TERM"]
    began, last = time.perf_counter(), agent.heard[-1]
    where = ("-dPF", "#{pane_id}", "-x200", "-y50", "-c", str(agent.work))
    pane = run("tmux", "new-session", *where, "env", *variables, *shlex.split(command))
    await_shown(f"Echo: {last}")
    run("tmux", "set-buffer", text, ";", "paste-buffer", "-pdt", pane)
    await_shown(text)
    while text not in agent.heard:  # it may not take an Enter yet
        assert time.perf_counter() < began + _PATIENCE, run("tmux", "capture-pane", "-pt", pane)
        run("tmux", "send-keys", "-t", pane, "Enter")
        patience = time.perf_counter() + 0.25
        while text not in agent.heard and time.perf_counter() < patience:
            time.sleep(0.002)
    spent = time.perf_counter() - began
    await_shown(f"Echo: {text}")
    time.sleep(1)  # for it to record the answer
    process = psutil.Process(int(run("tmux", "display", "-pt", pane, "#{pane_pid}")))
    family = [process, *process.children(recursive=True)]
    run("tmux", "kill-pane", "-t", pane)
    psutil.wait_procs(family, timeout=10)
    return spent * 1e3
