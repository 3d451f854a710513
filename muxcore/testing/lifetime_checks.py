"""Checks that a backend's calls end in time, and that its servers do not end with their caller."""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping

import psutil
import pytest

from muxcore.errors import MuxcoreError, PaneGone
from muxcore.protocol import Pane
from muxcore.system.deadline import Deadline
from muxcore.system.processes import LAUNCH_VARIABLE
from muxcore.testing.conditions import PATIENCE
from muxcore.testing.report import rule
from muxcore.testing.rig import Recorder, Rig

_LATE = 6.0  # seconds past a deadline that a busy machine may explain; `time_limit` allows ten


@contextlib.contextmanager
def suspended(rig: Rig, *spared: Recorder) -> Iterator[None]:
    """Stop everything in the sandbox but those panes' programs, which a server may wake again."""
    pids = {recorder.facts()["pid"] for recorder in spared}
    servers = [process for process in rig.sandbox.processes() if process.pid not in pids]

    def tell_each(act: Callable[[psutil.Process], None]) -> None:
        for process in servers:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)

    tell_each(psutil.Process.suspend)
    try:
        yield
    finally:
        tell_each(psutil.Process.resume)


def outcomes(calls: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, object]:
    """Make the calls at once, as a caller with a second to spare. Each result or error by name.

    A call that has not ended after `seconds` is left out.
    """
    results: dict[str, object] = {}

    def attempt(name: str) -> None:
        try:
            with Deadline().within(1).for_plugins():
                results[name] = calls[name]()
        except Exception as error:
            results[name] = error

    threads = [threading.Thread(target=attempt, args=[name], daemon=True) for name in calls]
    limit = Deadline().within(seconds)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(limit.left)
    return dict(results)


def split_in_a_hurry(rig: Rig) -> object:
    """Its result or its error."""
    request = rig.request(deadline=time.monotonic() + 1)
    ended = outcomes({"split": lambda: rig.backend.split(request)}, 1 + _LATE)
    assert ended, f"split was still at work {_LATE:g} s after its deadline"
    return ended["split"]


def open_from_another_process(rig: Rig, **variables: str) -> tuple[Recorder, int]:
    """The pane, and the pid of the process group's leader that opened it and has exited."""
    name = rig.prepare_recorder()
    caller = subprocess.Popen(
        rig.python(rig.code_to_split(name)),
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    stored = caller.communicate(timeout=PATIENCE)[0]
    assert caller.returncode == 0, "split failed in another process"
    recorder = Recorder(rig, name, Pane(**json.loads(stored)))
    recorder.facts()
    return recorder, caller.pid


def processes_with(rig: Rig, trait: Callable[[psutil.Process], bool]) -> list[str]:
    names = []
    for process in rig.sandbox.processes():
        with contextlib.suppress(psutil.Error, OSError):
            if trait(process):
                names.append(process.name())
    return names


class LifetimeChecks:
    @rule("Time")
    def test_calls_end_while_the_server_is_suspended(self, rig: Rig) -> None:
        """Every call must end though the server does not answer: use `toolkit.time_limit()`.

        A time-out is a BackendError. It must not be taken for a pane that has gone.
        """
        kept, closed = rig.recorder(), rig.recorder()
        calls = rig.calls_on(kept.pane)
        calls["exists"] = lambda: rig.backend.exists(kept.pane)
        calls["close"] = lambda: rig.backend.close(closed.pane)
        with suspended(rig, kept, closed):
            ended = outcomes(calls, PATIENCE / 2)
        assert not (stuck := sorted(calls.keys() - ended.keys())), f"no time limit in: {stuck}"
        gone = [name for name, end in ended.items() if isinstance(end, PaneGone) or end is False]
        assert not gone, f"a time-out was reported as a pane that has gone by: {sorted(gone)}"
        errors = [end for end in ended.values() if isinstance(end, Exception)]
        foreign = [error for error in errors if not isinstance(error, MuxcoreError)]
        assert not foreign, f"a time-out was not reported as a BackendError: {foreign}"
        assert rig.backend.exists(kept.pane), "the pane did not survive a pause of its server"

    @rule("Time")
    def test_split_keeps_its_deadline_at_a_suspended_server(self, rig: Rig) -> None:
        """`split` must return a pane, or raise BackendError, by `request.deadline`."""
        with suspended(rig, rig.recorder()):
            end = split_in_a_hurry(rig)
        assert isinstance(end, Pane | MuxcoreError), f"split gave {end!r}"

    @rule("Time")
    @pytest.mark.parametrize("script", ["exec sleep 600", "exit 0"], ids=["hangs", "does-nothing"])
    def test_split_keeps_its_deadline_if_no_server_comes(self, rig: Rig, script: str) -> None:
        """`split` must give up by `request.deadline`, though its program never starts a server."""
        if not (program := rig.spec.program):
            pytest.skip(f"{rig.name} runs no program")
        rig.sandbox.script(os.path.basename(program), script)
        split_in_a_hurry(rig)

    @rule("Servers")
    def test_server_is_no_part_of_the_callers_launch(self, rig: Rig) -> None:
        """A server must be started with `toolkit.server_environment()`, and not `os.environ`.

        If its caller is itself a launch, aborting that would otherwise end every pane.
        """
        open_from_another_process(rig, **{LAUNCH_VARIABLE: "kit"})
        marked = processes_with(rig, lambda each: each.environ().get(LAUNCH_VARIABLE) == "kit")
        assert not marked, f"these inherited the caller's {LAUNCH_VARIABLE}: {marked}"

    @rule("Servers")
    def test_server_is_detached_from_its_caller(self, rig: Rig) -> None:
        """A server must leave its caller's process group, as with `start_new_session=True`.

        Ctrl-C at the caller, or closing its terminal, would otherwise end every pane.
        """
        _, caller = open_from_another_process(rig)
        attached = processes_with(rig, lambda each: os.getpgid(each.pid) == caller)
        assert not attached, f"these are still in the caller's process group: {attached}"

    @rule("Servers")
    def test_pane_can_reach_the_display(self, rig: Rig) -> None:
        """A pane must get DISPLAY, so that its command can open a browser or use the clipboard."""
        if rig.sandbox.processes() and "DISPLAY" not in os.environ:
            pytest.skip(f"{rig.name} was started with no display")
        os.environ.setdefault("DISPLAY", f"{rig.sandbox.home}/no-display:0")
        assert rig.recorder().facts()["env"].get("DISPLAY"), "the pane has no DISPLAY"
