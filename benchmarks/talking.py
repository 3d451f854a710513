"""The waits that people feel. The agents are real, and talk to the tests' mock model."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

import psutil
from release import RELEASE, VERSIONS, result_of
from stage import ROUNDS, compared, cpu_percents, milliseconds, run, stage
from support import agent_stage, real_agents
from support.offline import offline_model

import muxcore
from muxcore.agent_protocol import ShapesText
from muxcore.plugins import Plugins, agents
from muxcore.testing import Sandbox
from muxcore.testing.mock_model import Run

AGENT_ROUNDS = 3
AGENTS = list(filter(shutil.which, os.environ.get("AGENTS", "").split() or real_agents.NAMES))
_RELEASED_AGENTS = ("claude", "codex", "gemini", "opencode", "pi")

_SEND = """
import json, sys, time, muxcore
launch, times = muxcore.launch(sys.argv[3:], cwd=sys.argv[2]), []
for number in range(int(sys.argv[1]) + 1):
    limit = time.monotonic() + 120
    while launch.status().activity != "idle":
        assert time.monotonic() < limit, launch.capture()
        time.sleep(0.1)
    time.sleep(0.7)  # for it to come to rest
    began = time.perf_counter()
    assert launch.send(f"Message {number}").state == "delivered"
    times.append((time.perf_counter() - began) * 1e3)
launch.abort()
print(json.dumps(times[1:]))  # the first has imports in it
"""


@contextlib.contextmanager
def real_agent(name: str) -> Iterator[Any]:
    with Sandbox() as sandbox, offline_model(sandbox) as model:
        agent = agent_stage.Stage(sandbox, model, name)
        agent.start()
        yield agent


def time_to_deliver(launch: muxcore.Launch, text: str) -> float:
    time.sleep(1)  # for it to come to rest
    began = time.perf_counter()
    assert launch.send(text).state == "delivered"
    return (time.perf_counter() - began) * 1e3


def send() -> Iterator[str]:
    with stage():
        editor = muxcore.launch([sys.executable, "-q"])
        ours = median(time_to_deliver(editor, "6 * 7") for _ in range(ROUNDS))
        keys = functools.partial(run, "tmux", "send-keys", "-t", editor.pane_handle().id, "Enter")
        bare = median(map(milliseconds, [keys] * ROUNDS))
    yield compared("send to Python's line editor", ours, "bare tmux send-keys", bare)
    for name in AGENTS:
        with real_agent(name) as agent:
            own = median(_agents_own_time(agent, f"Bare {n}") for n in range(AGENT_ROUNDS))
            agent.launch.abort()
            versions = VERSIONS if name in _RELEASED_AGENTS else VERSIONS[:1]
            words = (str(AGENT_ROUNDS), str(agent.work), *agent.program.COMMAND)
            ours, *theirs = (median(result_of(version, _SEND, *words)) for version in versions)
            pause = _pause_of(name)
        yield f"send to {name}: {ours:.0f} ms, with its own {own:.0f} and a pause of {pause:.0f}"
        for then in theirs:
            yield compared("  beyond those", ours - own - pause, RELEASE, then - own - pause)


def _pause_of(name: str) -> float:
    plugin = agents.load(Plugins(), name)
    if not isinstance(plugin, ShapesText):
        return 0
    return plugin.keystrokes("Message", literal=False).pause * 1e3


def _agents_own_time(agent: Any, text: str) -> float:
    """From a bare Enter in its filled box, until the model has the prompt."""
    backend, pane = muxcore.load_backend("tmux"), agent.launch.pane_handle()
    backend.send_keys(pane, text, paste=True)
    time.sleep(1)
    began = time.perf_counter()
    backend.send_keys(pane, "\r")
    while text not in agent.heard:
        time.sleep(0.002)
    spent = time.perf_counter() - began
    time.sleep(0.5)
    agent.reach("idle")
    return spent * 1e3


def dialog() -> Iterator[str]:
    for name in AGENTS:
        with real_agent(name) as agent:
            lags = [dialog_lag(agent, number) for number in range(AGENT_ROUNDS)]
        yield f"{name}'s dialog, to wait's return: {median(lags):.0f} ms, at worst {max(lags):.0f}"


def dialog_lag(agent: Any, number: int) -> float:
    waiting = ["muxcore", "wait", agent.launch.id, "--until", "blocked"]
    with bring_up_dialog(agent, number) as show, ThreadPoolExecutor() as pool:
        returned = pool.submit(lambda: (run(*waiting), time.time())[1])
        appeared = show()
    return (returned.result() - appeared) * 1e3


@contextlib.contextmanager
def bring_up_dialog(agent: Any, number: int) -> Iterator[Callable[[], float]]:
    """Gives a function that lets a dialog open, and returns the time at which it appeared."""
    permission, launch = agent.program.DIALOGS["permission"], agent.launch
    reply = agent.model.script(Run(f"touch approved-{number}", hold=True))
    launch.send(f"Bring up dialog {number}")

    def show() -> float:
        time.sleep(1 + 0.023 * number)  # out of step with its observer's polling
        reply.release()
        screen = ["tmux", "capture-pane", "-p", "-t", launch.pane_handle().id]
        while permission.shows not in run(*screen):
            time.sleep(0.01)
        return time.time()

    yield show
    agent.answer(permission.dismiss)
    agent.reach("idle")


def exits() -> Iterator[str]:
    follow = ["muxcore", "events", "--follow", "--only", "launch.exited", "--json"]
    with stage() as here, subprocess.Popen(follow, stdout=subprocess.PIPE) as follower:
        assert follower.stdout
        lags = []
        for number in range(ROUNDS):
            last_act = f"sleep {0.5 + 0.007 * number}; exec {here.stamp} exits"
            launch = muxcore.launch(["sh", "-c", last_act])
            assert json.loads(follower.stdout.readline())["ref"] == launch.id
            lags.append((time.time() - here.times("exits")[-1]) * 1e3)
        follower.terminate()
    yield f"an exit, until a follower has it: {median(lags):.0f} ms, at worst {max(lags):.0f}"


def crowd() -> Iterator[str]:
    """Fifty idle copies of pi, which is the lightest of the agents."""

    def status_time(everyone_has_printed: bool) -> float:
        for window in run("tmux", "list-panes", "-aF", "#{pane_id}").split() * everyone_has_printed:
            run("tmux", "send-keys", "-t", window, "x", "BSpace")
        time.sleep(1.5)
        return milliseconds(lambda: run("muxcore", "status"))

    def status_times() -> list[float]:
        return [median(map(status_time, [printed] * 5)) for printed in (True, False)]

    with real_agent("pi") as agent:
        one = status_times()
        for _ in range(49):
            agent.start()
        cases = ("which have all printed since the last look", "at rest")
        for case, few, many in zip(cases, one, status_times(), strict=True):
            yield compared(f"status with 50 agents, {case}", many, "with one", few)
        follower = psutil.Popen(["muxcore", "events", "--follow"], stdout=subprocess.DEVNULL)
        yield _at_rest("events --follow", follower)
        follower.terminate()
        watch = ["tmux", "new-window", "-dPF", "#{pane_pid}", "muxcore", "watch"]
        watch[4:4] = ["-e", f"MUXCORE_STATE_DIR={agent.sandbox.state_dir}"]
        yield _at_rest("watch", psutil.Process(int(run(*watch))))


def _at_rest(name: str, process: psutil.Process) -> str:
    [share] = cpu_percents({name: process}, 15).values()
    return f"CPU of {name} with 50 idle agents: {share:.2f}% of a core"
