"""STAND-IN backends for testing the conformance kit. Each is real tmux or kitty, most with one
deliberate fault. The decorator of a fault says how the kit must catch it."""

import contextlib
import dataclasses
import os
import shlex
import subprocess
import time
import types
from typing import NamedTuple

import muxcore
from muxcore import toolkit

FAULTS = {}


class Fault(NamedTuple):
    check: str  # as for pytest's -k
    finding: str
    rule: str


def fails(check, finding, rule):
    def note(backend):
        FAULTS[backend.__name__] = Fault(check, finding, rule)
        return backend

    return note


def tmux(*words):
    return subprocess.run(["tmux", *words], capture_output=True, text=True).stdout.strip()


class Sound:
    """No fault, and only the required methods."""

    base = "tmux"

    def __init__(self):
        self.real = muxcore.load_backend(self.base)
        self.opened = []

    def split(self, request):
        self.opened.append(pane := self.real.split(self.altered(request)))
        return pane

    def send_keys(self, pane, text, *, paste=False):
        self.real.send_keys(self.target(pane), text, paste=paste)

    def exists(self, pane):
        return self.real.exists(self.target(pane))

    def close(self, pane):
        self.real.close(self.target(pane))

    def altered(self, request):
        return request

    def target(self, pane):
        return pane


class Complete(Sound):
    """No fault, and all the optional methods."""

    def current_command(self, pane):
        return self.real.current_command(pane)

    def capture(self, pane):
        return self.real.capture(pane)

    def screen(self, pane):
        return self.real.screen(pane)

    def record(self, pane, log):
        self.real.record(pane, log)

    def enter_line(self, pane, line):
        self.real.enter_line(pane, line)

    def attach(self, pane):
        self.real.attach(pane)


class CannotTell(Sound):
    """No fault: None is a lawful answer."""

    def current_command(self, pane):
        return None


@fails("honours", "== '/", "Opening a pane")
class IgnoresDirectory(Sound):
    def altered(self, request):
        return dataclasses.replace(request, cwd="/")


@fails("honours", "an earlier pane's variable", "Opening a pane")
class LeaksVariables(Sound):
    kept = types.MappingProxyType({})

    def altered(self, request):
        self.kept = {**self.kept, **request.env}
        return dataclasses.replace(request, env=self.kept)


@fails("exactly and typed", "== 'Enter'", "Typing")
class ReadsKeyNames(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, "\r" if text == "Enter" else text, paste=paste)


@fails("exactly and typed", "== '000é, 001é", "Typing")
class CutsLongText(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, text[:4096], paste=paste)


@fails("exactly and typed", r"== '\x01\x02", "Typing")
class DropsEscape(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, text.replace("\x1b", ""), paste=paste)


@fails("exactly and pasted", "[200~a;", "Typing")
class AlwaysBrackets(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, f"\x1b[200~{text}\x1b[201~" if paste else text)


@fails("bracketed_on_request", "in vain for: a bracketed paste", "Typing")
class NeverBrackets(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, text)


@fails("enter_line", "the line was not pasted", "Typing")
class TypesTheLine(Complete):
    def enter_line(self, pane, line):
        self.send_keys(pane, line + "\r")


@fails("isolated", "keys reached the wrong pane", "Focus")
class FollowsFocus(Sound):
    def target(self, pane):
        return self.opened[-1]


@fails("isolated", "keys reached the wrong pane", "Focus")
class TypesEverywhere(Sound):
    def send_keys(self, pane, text, *, paste=False):
        for each in self.opened:
            super().send_keys(each, text, paste=paste)


@fails("leaves_the_focus and None", "took the focus, and got a key", "Focus")
class TakesFocus(Complete):
    def split(self, request):
        pane = super().split(request)
        tmux("select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id)
        return pane


@fails("leaves_the_focus and None", "took the focus, as the terminal reports", "Focus")
class TakesFocusInKitty(Sound):
    base = "kitty"

    def split(self, request):
        pane = super().split(request)
        if os.environ.get("KITTY_WINDOW_ID"):
            self.real.attach(pane)
        return pane


@fails("stale and crash", "taken for a new pane", "Handles")
class TrustsIds(Sound):
    def target(self, pane):
        return next(newest for newest in reversed(self.opened) if newest.id == pane.id)


@fails("other_processes", "PaneGone", "Handles")
class KeepsHandlesInMemory(Sound):
    def target(self, pane):
        if pane not in self.opened:
            raise muxcore.PaneGone("no such pane")
        return pane


@fails("test_closed_pane_is_gone and not resists", "['send_keys'] == []", "Panes that have gone")
class TypesAtNothing(Sound):
    def send_keys(self, pane, text, *, paste=False):
        with contextlib.suppress(muxcore.PaneGone):
            super().send_keys(pane, text, paste=paste)


@fails("test_closed_pane_is_gone and not resists", "'exists'] == []", "Panes that have gone")
class NeverCloses(Sound):
    def close(self, pane):
        pass


@fails("no_room", "no room for a pane", "Placement")
class RunsOutOfRoom(Sound):
    def altered(self, request):
        if len(self.opened) == 4:
            raise muxcore.BackendError("no room for a pane")
        return request


@fails("elsewhere and window", "the caller's pane was split", "Placement")
class IgnoresPlace(Sound):
    def altered(self, request):
        return dataclasses.replace(request, place="split" if "TMUX" in os.environ else None)


@fails("default_place", "too little room", "Placement")
class SplitsTooSmall(IgnoresPlace):
    pass


@fails("only_text", "the title was run as a command", "Titles")
class RunsTheTitle(Sound):
    def altered(self, request):
        subprocess.run(f"echo {request.title.partition(';')[2]}", shell=True, capture_output=True)
        return request


@fails("title_is_shown", "another title is shown", "Titles")
class DropsTheTitle(Sound):
    def altered(self, request):
        return dataclasses.replace(request, title="muxcore")


@fails("calls_end", "no time limit in: ['exists']", "Time")
class HasNoTimeLimit(Sound):
    def exists(self, pane):
        return pane.id in tmux("list-panes", "-aF", "#{pane_id}").split()


@fails("calls_end", "as a pane that has gone by: ['send_keys']", "Time")
class TakesTimeOutForGone(Sound):
    def send_keys(self, pane, text, *, paste=False):
        try:
            super().send_keys(pane, text, paste=paste)
        except muxcore.BackendError as error:
            raise muxcore.PaneGone(str(error)) from error


@fails("calls_end", "not reported as a BackendError", "Time")
class LeaksItsTimeOut(Sound):
    def exists(self, pane):
        try:
            return super().exists(pane)
        except muxcore.BackendError as error:
            raise subprocess.TimeoutExpired("tmux", 1) from error


@fails("deadline and suspended", "after its deadline", "Time")
class IgnoresDeadline(Sound):
    def split(self, request):
        while True:
            with contextlib.suppress(muxcore.BackendError):
                return super().split(request)


@fails("deadline and nothing", "after its deadline", "Time")
class WaitsForeverForItsServer(Sound):
    def altered(self, request):
        while not tmux("new-session", "-dP", "sleep", "600"):
            time.sleep(0.2)
        return request


@fails("callers_launch", "inherited the caller's MUXCORE_LAUNCH_ID", "Servers")
class PassesOnItsEnvironment(Sound):
    def altered(self, request):
        tmux("new-session", "-d", "sleep", "600")
        return request


@fails("detached", "still in the caller's process group", "Servers")
class KeepsItsServerAttached(Sound):
    def altered(self, request):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.Popen(["tmux", "-D"], env=toolkit.server_environment(), **quiet)
        while not tmux("-N", "display-message", "-p", "#{pid}"):
            time.sleep(0.05)
        return request


@fails("display", "the pane has no DISPLAY", "Servers")
class HidesTheDisplay(Sound):
    def altered(self, request):
        return dataclasses.replace(request, env={**request.env, "DISPLAY": ""})


@fails("follows_the_shell", "still in its start-up file", "The idle shell")
class AlwaysIdle(Sound):
    def current_command(self, pane):
        return muxcore.CurrentCommand("bash", idle_shell=True)


@fails("cursor_line", "a question was taken for a prompt", "The idle shell")
class HasConstantCursorLine(Sound):
    line = "$ "

    def current_command(self, pane):
        shell = toolkit.ProcessId.of(int(tmux("display-message", "-pt", pane.id, "#{pane_pid}")))
        return toolkit.inspect_terminal(shell, lambda: self.line)


@fails("cursor_line", "in vain for: the prompt after the question", "The idle shell")
class HasEmptyCursorLine(HasConstantCursorLine):
    line = ""


@fails("test_capture", "'row 0 é日'", "Reading a pane")
class ForgetsScrollback(Complete):
    def capture(self, pane):
        return tmux("-u", "capture-pane", "-pt", pane.id)


@fails("test_screen", "styles were lost", "Reading a pane")
class LosesStyles(Complete):
    def screen(self, pane):
        screen = super().screen(pane)
        return dataclasses.replace(screen, styled="\n".join(screen.rows))


@fails("test_screen", "in vain for: the cursor at row 1", "Reading a pane")
class SwapsTheCursor(Complete):
    def screen(self, pane):
        screen = super().screen(pane)
        return dataclasses.replace(screen, cursor=screen.cursor[::-1])


@fails("test_screen", "not the title that the program set", "Reading a pane")
class LosesTheProgramsTitle(Complete):
    def screen(self, pane):
        return dataclasses.replace(super().screen(pane), title="")


@fails("cursor_and_modes", "has hidden the cursor", "Reading a pane")
class AlwaysShowsTheCursor(Complete):
    def screen(self, pane):
        return dataclasses.replace(super().screen(pane), cursor_visible=True)


@fails("cursor_and_modes", "the other form of the arrow keys", "Reading a pane")
class ForgetsTheArrowKeys(Complete):
    def screen(self, pane):
        return dataclasses.replace(super().screen(pane), application_keys=False)


@fails("test_record", "in vain for: the output's last row", "Logs")
class RecordsNothing(Complete):
    def record(self, pane, log):
        pass


@fails("test_record", "the log differs from what was printed", "Logs")
class RecordsInexactly(Complete):
    def record(self, pane, log):
        recorder = shlex.join(toolkit.recorder_command(log))
        tmux("pipe-pane", "-t", pane.id, f"stdbuf -o0 tr -d '\\r' | {recorder}")


def __getattr__(name):
    """`plugin_for_NAME`, for an entry point."""
    if not name.startswith("plugin_for_"):
        raise AttributeError(name)
    backend = globals()[name.removeprefix("plugin_for_")]

    @muxcore.hookimpl
    def muxcore_backend():
        places = ("split", "window", "background")
        return muxcore.BackendSpec(backend.__name__, 1, backend, backend.base, places=places)

    return types.SimpleNamespace(muxcore_backend=muxcore_backend)
