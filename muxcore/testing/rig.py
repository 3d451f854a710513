"""Opens panes whose program notes all that it is sent, and attaches a person's terminal to them."""

import contextlib
import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import pexpect

from muxcore import load_backend
from muxcore.errors import PaneGone
from muxcore.plugins import Plugins
from muxcore.plugins.backends import BACKEND
from muxcore.protocol import (
    BackendSpec,
    Captures,
    EntersLines,
    Pane,
    ReadsScreen,
    ReportsCommand,
    SplitRequest,
)
from muxcore.relay import outside_environment
from muxcore.testing.isolation import PATIENCE, Sandbox, wait_until
from muxcore.threads import in_thread

# Only the first shell with a given KIT_PANE becomes a recorder, in case a server passes it on.
_BECOME_RECORDER = '[ -z "$KIT_PANE" ] || [ -e ~/"$KIT_PANE.facts" ] || exec recorder'
_RECORDER = """
import json, os, signal, sys, threading, tty
base = os.path.join(os.environ["HOME"], os.environ.pop("KIT_PANE"))
def run_errands():  # a handler can miss a signal that comes just before a blocking read
    while signal.sigwait([signal.SIGUSR1]):
        os.posix_spawnp("sh", ["sh", base + ".errand"], os.environ, setsigmask=[])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
threading.Thread(target=run_errands, daemon=True).start()
sys.stdout.buffer.write(open(base + ".output", "rb").read())
sys.stdout.flush()
tty.setraw(0, tty.TCSANOW)
with open(base + ".input", "ab", buffering=0) as received:
    with open(base + ".draft", "w") as draft:
        facts = {"pid": os.getpid(), "cwd": os.getcwd(), "tty": os.ttyname(0)}
        json.dump({**facts, "env": dict(os.environ)}, draft)
    os.rename(base + ".draft", base + ".facts")
    while data := os.read(0, 4096):
        received.write(data)
"""
# Typed after the text under test. Its arrival shows that nothing more is on the way.
FULL_STOP = "7319"
HOLD = ": > ~/holding; until [ -e ~/go ]; do sleep 0.05; done"


@dataclass
class Recorder:
    """A pane, as its program sees it."""

    rig: "Rig"
    name: str
    pane: Pane
    _taken: int = 0

    def facts(self) -> dict[str, Any]:
        """The program's pid, cwd, tty and env. Waits until it has started."""
        what = f"pane {self.pane.id} to start $SHELL as an interactive shell, with request.env"
        return dict(
            json.loads(wait_until(lambda: self.rig.sandbox.read(f"{self.name}.facts"), what))
        )

    def received(self) -> str:
        """What has arrived since the last `take`."""
        return self.rig.sandbox.read(f"{self.name}.input")[self._taken :]

    def take(self) -> str:
        """All that was sent since the last `take`, including what was still on its way."""
        self.facts()
        self.rig.backend.send_keys(self.pane, FULL_STOP)
        wait_until(lambda: FULL_STOP in self.received(), f"keys to reach pane {self.pane.id}")
        text = self.received().partition(FULL_STOP)[0]
        self._taken += len(text + FULL_STOP)
        return text

    def echo(self, text: str, *, paste: bool = False) -> str:
        """Send `text`, and return what the program got."""
        self.rig.backend.send_keys(self.pane, text, paste=paste)
        return self.take()

    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        with open(os.open(self.facts()["tty"], os.O_RDONLY | os.O_NOCTTY), "rb") as terminal:
            columns, rows = os.get_terminal_size(terminal.fileno())
        return columns, rows

    def run(self, script: str) -> None:
        """Start a shell script inside this pane."""
        self.rig.sandbox.write(f"{self.name}.errand", script)
        os.kill(self.facts()["pid"], signal.SIGUSR1)

    def split(self, **options: str | None) -> "Recorder":
        """Open another recorder, by calling the backend from inside this pane."""
        sandbox, name = self.rig.sandbox, self.rig.prepare_recorder()
        python = self.rig.python(self.rig.code_to_split(name, **options))
        # The pane has its server's environment, which may not lead to the plugin.
        path = [f"{key}={os.environ.get(key, '')}" for key in ("PYTHONPATH", "PYTHONUSERBASE")]
        command = shlex.join(["env", *path, *python])
        self.run(f"cd; {command} </dev/null >{name}.pane 2>{name}.errors; echo $? >{name}.status")
        status = wait_until(lambda: sandbox.read(f"{name}.status"), "a split from inside a pane")
        assert status == "0\n", f"split failed inside a pane:\n{sandbox.read(f'{name}.errors')}"
        opened = Recorder(self.rig, name, Pane(**json.loads(sandbox.read(f"{name}.pane"))))
        opened.facts()
        return opened


class Rig:
    """The backend under test, in its sandbox."""

    def __init__(self, sandbox: Sandbox, name: str, properties: list[tuple[str, object]]) -> None:
        self.sandbox, self.name = sandbox, name
        self.properties = properties  # of the test's report
        self.backend = load_backend(name)
        self.spec: BackendSpec = Plugins().spec(BACKEND, name)
        self._numbers = itertools.count()
        sandbox.python_script("recorder", _RECORDER)
        self.use_startup("")

    def use_startup(self, startup: str) -> None:
        """Set what the shell runs first, in panes that are not recorders."""
        shell = os.path.basename(os.environ["SHELL"])
        self.sandbox.use_shell(shell, f"{_BECOME_RECORDER}\n{startup}")

    def request(self, **fields: Any) -> SplitRequest:
        deadline = time.monotonic() + PATIENCE
        return replace(SplitRequest(str(self.sandbox.home), {}, "-a #{b} 'c';", deadline), **fields)

    def shell(self, **fields: Any) -> Pane:
        return self.backend.split(self.request(**fields))

    def recorder(
        self, output: str = "", *, env: dict[str, str] | None = None, **fields: Any
    ) -> Recorder:
        """Open a pane that prints `output` and then records."""
        name = self.prepare_recorder(output)
        recorder = Recorder(self, name, self.shell(env={"KIT_PANE": name, **(env or {})}, **fields))
        recorder.facts()
        return recorder

    def code_to_split(self, name: str, **options: str | None) -> str:
        """For `python`: open the prepared recorder, and print its handle as JSON."""
        fields = f"'/', dict(KIT_PANE={name!r}), 'kit', time.monotonic() + 60, **{options!r}"
        pane = f"backend.split(muxcore.SplitRequest({fields}))"
        return f"print(json.dumps(dataclasses.asdict({pane})))"

    def prepare_recorder(self, output: str = "") -> str:
        """The value of KIT_PANE that turns a new pane into a recorder."""
        name = f"pane{next(self._numbers)}"
        self.sandbox.write(f"{name}.output", output)
        return name

    def wait_for_file(self, name: str, what: str) -> None:
        wait_until((self.sandbox.home / name).exists, what)

    def sees_commands_in(self, pane: Pane) -> bool:
        backend = self.backend
        return isinstance(backend, ReportsCommand) and backend.current_command(pane) is not None

    def calls_on(self, pane: Pane) -> dict[str, Callable[[], object]]:
        """Each method that must raise PaneGone for a pane that has gone, ready to be called."""
        backend = self.backend
        calls: dict[str, Callable[[], object]] = {
            "send_keys": lambda: backend.send_keys(pane, "stray")
        }
        if isinstance(backend, ReportsCommand):
            calls["current_command"] = lambda: backend.current_command(pane)
        if isinstance(backend, Captures):
            calls["capture"] = lambda: backend.capture(pane)
        if isinstance(backend, ReadsScreen):
            calls["screen"] = lambda: backend.screen(pane)
        if isinstance(backend, EntersLines):
            calls["enter_line"] = lambda: backend.enter_line(pane, "stray")
        return calls

    def methods_that_accept(self, pane: Pane) -> list[str]:
        """The methods that do not treat the pane as gone."""
        accepting = [name for name, call in self.calls_on(pane).items() if not raises_gone(call)]
        return [*accepting, "exists"] if self.backend.exists(pane) else accepting

    def python(self, code: str, pane: Pane | None = None) -> list[str]:
        """The argv of a new Python that runs `code`, given `backend` and a `pane` from JSON."""
        lines = ["import dataclasses, json, time, muxcore"]
        lines.append(f"backend = muxcore.load_backend({self.name!r})")
        if pane:
            stored = json.dumps({"id": pane.id, "server": pane.server, "details": {**pane.details}})
            lines.append(f"pane = muxcore.Pane(**json.loads({stored!r}))")
        return [sys.executable, "-c", "\n".join([*lines, code])]

    def elsewhere(self, code: str, pane: Pane | None = None) -> str:
        """Run `python` to its end, and return what it printed."""
        done = subprocess.run(
            self.python(code, pane),
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, f"the other process failed:\n{done.stderr}"
        return done.stdout.strip()


def raises_gone(call: Callable[[], object]) -> bool:
    try:
        call()
    except PaneGone:
        return True
    return False


class Viewer:
    """Runs `attach` on a terminal of 200x50 that is outside every multiplexer."""

    def __init__(self, rig: Rig, pane: Pane) -> None:
        program, *arguments = rig.python("backend.attach(pane)", pane)
        self._terminal: pexpect.spawn[bytes] = pexpect.spawn(
            program, arguments, env=outside_environment(), dimensions=(50, 200)
        )
        self._shown = bytearray()
        self._leaving = threading.Event()

    def __enter__(self) -> Self:
        self._reader = in_thread(self._read)
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._reader.result()
        self._terminal.close()

    def shown(self) -> bytes:
        shown = bytes(self._shown)
        assert self._reader.running(), f"attach ended by itself, after printing {shown[-2000:]!r}"
        return shown

    def type(self, keys: str) -> None:
        self.shown()
        self._terminal.send(keys)

    def type_until_heard(self, *recorders: Recorder) -> None:
        """Type "k" again and again, since a client may drop keys while it starts."""

        def heard() -> bool:
            self.type("k")
            return any("k" in recorder.received() for recorder in recorders)

        wait_until(heard, "a key to reach the attached pane")

    def _read(self) -> None:
        with contextlib.suppress(pexpect.EOF):
            while not self._leaving.is_set():
                with contextlib.suppress(pexpect.TIMEOUT):
                    self._shown += self._terminal.read_nonblocking(65536, timeout=0.05)
