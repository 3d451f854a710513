"""Checks of the four methods that every backend has: what they do, where a pane opens, and that
they end in time. Each docstring is shown when its check fails.
"""

import contextlib
import functools
import json
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait

import psutil
import pytest

from muxcore.errors import BackendError, MuxcoreError, PaneGone
from muxcore.protocol import Attaches, Pane, Place, ReportsCommand, ReportsViewers
from muxcore.system.deadline import Deadline
from muxcore.system.processes import LAUNCH_VARIABLE, ProcessId
from muxcore.testing.isolation import PATIENCE, wait_until
from muxcore.testing.report import rule
from muxcore.testing.rig import HOLD, Recorder, Rig, Viewer, raises_gone
from muxcore.threads import in_thread, side_by_side

BRACKETS_ON, BRACKETS_OFF = "\x1b[?2004h", "\x1b[?2004l"
TEXTS = [
    *("a;", ";", "-x", "--", "Enter", "C-c", "^C", "#{x}", "%n", "$HOME", "~", "$(x) `y` !"),
    *("\\", "a\\\\b \\n \\101", "it's", '"quoted"', " padded ", "", "naïve 日本語 🙂"),
    *("tab\there", "one\ntwo\n", "one\r\ntwo\r"),
    "".join(f"{number:03}é, " for number in range(800)),
]
CONTROL_KEYS = ["".join(map(chr, [*range(1, 32), 127])), "\x1b[A", "\x1b"]


def bracketed(text: str) -> str:
    return f"\x1b[200~{text}\x1b[201~"


def wait_for_brackets(recorder: Recorder) -> None:
    """The program has asked for them, but its terminal may not have read that yet."""
    wait_until(lambda: recorder.echo("x", paste=True) == bracketed("x"), "a bracketed paste")


def assert_each_gets_its_own_keys(rig: Rig, recorders: list[Recorder]) -> None:
    panes = [recorder.pane for recorder in recorders]
    assert len(set(panes)) == len(panes), f"two panes have equal handles: {panes}"
    texts = [f"<for {recorder.name}>" for recorder in recorders]
    side_by_side(lambda pair: rig.backend.send_keys(*pair), zip(panes, texts, strict=True))

    def arrived() -> list[str]:
        return [recorder.received() for recorder in recorders]

    wait_until(lambda: len("".join(arrived())) >= len("".join(texts)), "the keys to arrive")
    assert arrived() == texts, "keys reached the wrong pane"
    assert [recorder.take() for recorder in recorders] == texts, "a pane got more than its own keys"


class ProtocolChecks:
    @rule("Opening a pane")
    def test_split_honours_cwd_and_env(self, rig: Rig) -> None:
        """`split` must start the shell in `request.cwd`, with `request.env`, both taken as text.

        The variables are for that pane alone: keep them out of the server and the session.
        """
        rig.recorder(env={"KIT_EARLIER": "1"})
        cwd = rig.sandbox.home / 'it\'s #{a} $HOME "é" %n;'
        cwd.mkdir()
        env = {"KIT_VALUE": "-a 'b' \"c\" #{d} $HOME \\ é=;", "KIT_EMPTY": ""}
        facts = rig.recorder(cwd=str(cwd), env=env).facts()
        assert facts["cwd"] == str(cwd)
        assert {name: facts["env"].get(name) for name in env} == env
        assert facts["env"].get("KIT_EARLIER") is None, "an earlier pane's variable was passed on"

    @rule("Typing")
    @pytest.mark.parametrize("paste", [False, True], ids=["typed", "pasted"])
    def test_text_arrives_exactly(self, rig: Rig, paste: bool) -> None:
        """`send_keys` must deliver exactly the text: no key names, escapes or added Enter.

        A program that has not asked for bracketed paste must get no brackets.
        """
        recorder = rig.recorder()
        for text in TEXTS if paste else TEXTS + CONTROL_KEYS:
            assert recorder.echo(text, paste=paste) == text

    @rule("Typing")
    def test_paste_is_bracketed_on_request(self, rig: Rig) -> None:
        """`send_keys` must bracket a paste, and only a paste, while the program asks for that."""
        asking = rig.recorder(BRACKETS_ON)
        wait_for_brackets(asking)
        assert asking.echo("one\ntwo", paste=True) == bracketed("one\ntwo")
        assert asking.echo("typed") == "typed"
        done_asking = rig.recorder(BRACKETS_ON + BRACKETS_OFF)
        wait_until(lambda: done_asking.echo("x", paste=True) == "x", "a paste without brackets")

    @rule("Focus")
    def test_panes_are_isolated(self, rig: Rig) -> None:
        """`send_keys` and `close` must act on the given pane alone, whichever has focus."""
        first, second, third = (rig.recorder() for _ in range(3))
        assert_each_gets_its_own_keys(rig, [first, second, third])
        rig.backend.close(second.pane)
        alive = [rig.backend.exists(recorder.pane) for recorder in (first, second, third)]
        assert alive == [True, False, True]
        assert_each_gets_its_own_keys(rig, [first, third])

    @rule("Concurrency")
    def test_parallel_splits(self, rig: Rig) -> None:
        """`split` must give each of many callers its own pane, even with no server running yet."""
        recorders = side_by_side(lambda _: rig.recorder(), range(8))
        assert_each_gets_its_own_keys(rig, recorders)

    @rule("Placement")
    def test_no_room(self, rig: Rig) -> None:
        """`split` must open a window or tab when there is no room for another pane."""
        assert_each_gets_its_own_keys(rig, [rig.recorder() for _ in range(16)])

    @rule("Panes that have gone")
    def test_closed_pane_is_gone(self, rig: Rig) -> None:
        """`close` must end the pane's program, and be no error the second time.

        From then on `exists` must be False, and the other methods must raise PaneGone.
        """
        recorder = rig.recorder()
        program = ProcessId.of(recorder.facts()["pid"])
        assert rig.backend.exists(recorder.pane)
        rig.backend.close(recorder.pane)
        assert rig.methods_that_accept(recorder.pane) == []
        rig.backend.close(recorder.pane)
        wait_until(lambda: not program.find(), "the closed pane's program to end")

    @rule("Panes that have gone")
    def test_closed_pane_is_gone_though_its_shell_resists(self, rig: Rig) -> None:
        """A pane must be gone for every method once `close` returns, however slow its shell.

        If you use `inspect_terminal`, end `close` with `muxcore.toolkit.complete_hang_up`.
        """
        rig.use_startup(f"trap '' HUP; {HOLD}")
        pane = rig.shell()
        rig.wait_for_file("holding", "the shell to run its start-up file")
        rig.backend.close(pane)
        assert rig.methods_that_accept(pane) == []

    @rule("Panes that have gone")
    def test_used_pane_goes_with_its_shell(self, rig: Rig) -> None:
        """Once a pane has been typed at and its shell has exited, `exists` must turn False."""
        recorder = rig.recorder()
        recorder.echo("used")
        os.kill(recorder.facts()["pid"], signal.SIGTERM)
        wait_until(lambda: not rig.backend.exists(recorder.pane), "the pane to go")
        assert rig.methods_that_accept(recorder.pane) == []

    @rule("Panes that have gone")
    def test_unused_pane_refuses_keys_after_its_shell(self, rig: Rig) -> None:
        """`send_keys` and `current_command` must raise PaneGone once the shell has exited.

        If nothing was typed, the dead pane may be kept for `capture`, until `close`.
        """
        backend, recorder = rig.backend, rig.recorder()
        pane, program = recorder.pane, ProcessId.of(recorder.facts()["pid"])
        watched = rig.sees_commands_in(pane)
        program.signal(signal.SIGTERM)
        wait_until(lambda: not program.find(), "the pane's program to end")
        if watched and isinstance(backend, ReportsCommand):
            wait_until(lambda: raises_gone(lambda: backend.current_command(pane)), "PaneGone")
        wait_until(lambda: raises_gone(lambda: backend.send_keys(pane, "x")), "PaneGone")
        backend.close(pane)
        assert rig.methods_that_accept(pane) == []

    @rule("Handles")
    @pytest.mark.parametrize("ending", ["close", "crash"])
    def test_stale_handle(self, rig: Rig, ending: str) -> None:
        """An old handle must never reach a new pane that has the same id.

        Put the server's identity in `Pane.server`, and compare it in every method. After a crash,
        `split` must start a new server in spite of the files that the old one left.
        """
        old = rig.recorder().pane
        if ending == "crash":
            rig.sandbox.end_processes()
            assert rig.methods_that_accept(old) == [], "its server is dead"
        else:
            rig.backend.close(old)
        successors = [rig.recorder(), rig.recorder()]
        assert rig.methods_that_accept(old) == [], "the old handle was taken for a new pane"
        rig.backend.close(old)
        assert_each_gets_its_own_keys(rig, successors)

    @rule("Handles")
    def test_handle_works_in_other_processes(self, rig: Rig) -> None:
        """A pane must outlive the process that opened it, and hold none of its pipes open.

        Its handle must survive JSON, and be all that another process needs.
        """
        name = rig.prepare_recorder()
        stored = rig.elsewhere(rig.code_to_split(name))
        recorder = Recorder(rig, name, Pane(**json.loads(stored)))
        assert recorder.echo("from here") == "from here"
        rig.elsewhere("backend.send_keys(pane, 'from there')", recorder.pane)
        assert recorder.take() == "from there"
        rig.elsewhere("backend.close(pane)", recorder.pane)
        assert not rig.backend.exists(recorder.pane)


_REPORT_FOCUS, _FOCUS_LOST = "\x1b[?1004h", "\x1b[O"


def require_place(rig: Rig, place: Place) -> None:
    rig.properties.append(("muxcore_capability", "places"))
    if place not in rig.spec.places:
        pytest.skip(f"{rig.name} declares no such place")


@contextlib.contextmanager
def watching(rig: Rig, caller: Recorder) -> Iterator[Viewer | None]:
    """Someone who is attached to the pane, if the backend can attach."""
    if not isinstance(rig.backend, Attaches):
        yield None
        return
    with Viewer(rig, caller.pane) as viewer:
        viewer.type_until_heard(caller)
        yield viewer


def is_on_show(rig: Rig, caller: Recorder) -> bool:
    return not isinstance(rig.backend, ReportsViewers) or rig.backend.is_viewed(caller.pane)


def was_split(pane: Recorder, before: tuple[int, int]) -> bool:
    """A tab bar or a border may take a little of it without that."""
    return math.prod(pane.size()) < 0.8 * math.prod(before)


def assert_leaves_the_caller_whole(rig: Rig, **options: str) -> None:
    caller = rig.recorder()
    before = caller.size()
    assert caller.split(**options).echo("hello") == "hello"
    assert not was_split(caller, before), "the caller's pane was split"


class PlacementChecks:
    def shown_title(self, pane: Pane) -> str:
        """Override this to give the title that the multiplexer shows for the pane."""
        pytest.skip("the suite does not define shown_title")

    @rule("Focus")
    @pytest.mark.parametrize("place", [None, "split", "window"], ids=str)
    def test_split_leaves_the_focus(self, rig: Rig, place: Place | None) -> None:
        """`split` must leave the focus where it is, or a person's typing goes to the new shell."""
        if place:
            require_place(rig, place)
        caller = rig.recorder(_REPORT_FOCUS)
        with watching(rig, caller) as viewer:
            if place == "split" and not is_on_show(rig, caller):
                pytest.skip("the caller's pane is on nobody's screen")
            opened = caller.split(place=place)
            if viewer:
                viewer.type("j")
                wait_until(lambda: "j" in caller.received() + opened.received(), "a key to arrive")
                assert "j" not in opened.received(), "the new pane took the focus, and got a key"
            reports = re.findall(r"\x1b\[[IO]", caller.take())
        assert reports[-1:] != [_FOCUS_LOST], "the new pane took the focus, as the terminal reports"

    @rule("Placement")
    def test_place_split_opens_beside_the_caller(self, rig: Rig) -> None:
        """With `place="split"`, the new pane must share the room of a caller that is on show."""
        require_place(rig, "split")
        caller = rig.recorder()
        # Attach only if need be: a relay's viewer sets the pane's size.
        with contextlib.nullcontext() if is_on_show(rig, caller) else watching(rig, caller):
            if not is_on_show(rig, caller):
                pytest.skip("the caller's pane is on nobody's screen")
            before = caller.size()
            caller.split(place="split")
            wait_until(lambda: was_split(caller, before), "the caller's pane to give up some room")

    @rule("Placement")
    def test_place_split_needs_a_pane_to_split(self, rig: Rig) -> None:
        """With `place="split"` and a caller who is in no pane, `split` must raise BackendError."""
        require_place(rig, "split")
        if rig.spec.inside():
            pytest.skip(f"the caller is inside {rig.name}")
        with pytest.raises(BackendError):
            rig.shell(place="split")

    @rule("Placement")
    @pytest.mark.parametrize("place", ["window", "background"])
    def test_place_elsewhere_leaves_the_caller_whole(self, rig: Rig, place: Place) -> None:
        """With `place="window"` or `"background"`, the caller's pane must keep its size."""
        require_place(rig, place)
        assert_leaves_the_caller_whole(rig, place=place)

    @rule("Placement")
    def test_session_is_made_on_demand(self, rig: Rig) -> None:
        """With `session`, the pane must open there, whether or not that session exists yet."""
        require_place(rig, "window")  # a backend with no windows has no sessions either
        assert_leaves_the_caller_whole(rig, session="kit-1")
        assert rig.recorder(session="kit-1").echo("again") == "again"

    @rule("Placement")
    def test_default_place_leaves_room(self, rig: Rig) -> None:
        """With no `place`, a pane must be split only while both halves stay at least 80x20."""
        require_place(rig, "split")
        caller = rig.recorder()
        whole = caller.size()
        for _ in range(3):
            opened = caller.split()
            if was_split(caller, whole):
                sizes = [caller.size(), opened.size()]
                roomy = all(columns >= 80 and rows >= 20 for columns, rows in sizes)
                assert roomy, f"a split left too little room: {sizes}"

    @rule("Titles")
    def test_title_is_only_text(self, rig: Rig) -> None:
        """`request.title` may hold anything. It must never be run or typed, or fail the split."""
        harm = rig.sandbox.home / "title-ran"
        command = f"touch {harm}"
        recorder = rig.recorder(title=f"--x '\"; $({command}) #({command}) \x1b[6n\a\n{command}\n")
        assert recorder.take() == "", "the title was typed into the pane"
        assert not harm.exists(), "the title was run as a command"

    @rule("Titles")
    def test_title_is_shown(self, rig: Rig) -> None:
        """The multiplexer must show `request.title` for the pane, as it was given."""
        title = "-fix #{it} é;"
        pane = rig.recorder(title=title).pane
        assert self.shown_title(pane) == title, "another title is shown"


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

    def attempt(call: Callable[[], object]) -> object:
        with Deadline().within(1).for_plugins():
            return call()

    begun = {name: in_thread(functools.partial(attempt, call)) for name, call in calls.items()}
    wait(begun.values(), seconds)
    return {name: call.exception() or call.result() for name, call in begun.items() if call.done()}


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
