"""A private home for one test, so that it meets none of the user's multiplexers or windows,
and what a test waits for and needs.
"""

import contextlib
import os
import secrets
import shlex
import shutil
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn, Self, TypeVar
from unittest import mock

import psutil
import pytest

from muxcore.system.installed import declared
from muxcore.system.processes import ProcessId, describes_terminal, kernel

T = TypeVar("T")

# Seconds. Only a failing test waits this long, so it can allow for a busy machine.
PATIENCE = float(os.environ.get("MUXCORE_TEST_PATIENCE", 60))


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Poll until `condition` gives something true, and return that. Fail the test otherwise."""
    __tracebackhide__ = True
    began = time.monotonic()
    while True:
        elapsed = time.monotonic() - began
        if value := condition():
            return value
        if elapsed >= timeout:
            raise AssertionError(f"waited {timeout:g} s in vain for: {what}")
        time.sleep(min(0.005 + elapsed / 20, 0.1))


def require(*programs: str) -> None:
    """Skip the test if a program is not on PATH; with MUXCORE_TEST_STRICT=1, fail it."""
    __tracebackhide__ = True
    if absent := [program for program in programs if not shutil.which(program)]:
        unavailable(f"not on PATH: {', '.join(absent)}")


def unavailable(reason: str) -> NoReturn:
    """Skip the test because something is not installed; with MUXCORE_TEST_STRICT=1, fail it."""
    __tracebackhide__ = True
    if os.environ.get("MUXCORE_TEST_STRICT") == "1":
        pytest.fail(f"{reason} (MUXCORE_TEST_STRICT=1 forbids skipping)", pytrace=False)
    pytest.skip(reason)


STARTUP_FILES = {
    "bash": ".bashrc",
    "dash": ".shrc",
    "elvish": ".config/elvish/rc.elv",
    "fish": ".config/fish/config.fish",
    "ksh": ".shrc",
    "nu": ".config/nushell/config.nu",
    "pwsh": ".config/powershell/Microsoft.PowerShell_profile.ps1",
    "tcsh": ".tcshrc",
    "zsh": ".zshrc",
}
_DIRECTORIES = {
    "TMPDIR": "tmp",
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_RUNTIME_DIR": "run",
    "XDG_STATE_HOME": ".local/state",
} | {name: name.lower() for name in declared("socket_directories")}
_DROPPED_PREFIXES = ("MUXCORE_", "DIRENV_", "LC_", *map(str.upper, declared("known_backends")))
_DROPPED_NAMES = {
    "BASH_ENV",
    "HISTFILE",
    "INPUTRC",
    "PROMPT_COMMAND",
    "PS1",
    "PYTEST_ADDOPTS",
    "ZDOTDIR",
}


class Sandbox:
    """While entered, `os.environ` points into `home`. Leaving ends all that was started in it."""

    home: Path
    state_dir: Path

    def __enter__(self) -> Self:
        tempfile.gettempdir()  # it is cached for good, so settle it before TMPDIR moves
        # A name of its own, so that a sandbox inside this one keeps it.
        self._marker = f"MUXCORE_TEST_SANDBOX_{secrets.token_hex(8)}"
        self._earlier_children = psutil.Process().children()
        with contextlib.ExitStack() as stack:
            # Not pytest's tmp_path: a socket's path must fit in about 100 bytes.
            self.home = Path(tempfile.mkdtemp(prefix="mx", dir="/tmp")).resolve()
            self.state_dir = self.home / "state"
            stack.callback(shutil.rmtree, self.home, ignore_errors=True)
            stack.enter_context(mock.patch.dict(os.environ, self._environment(), clear=True))
            stack.callback(self.end_processes)
            for name in ("bin", *_DIRECTORIES.values()):
                (self.home / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            self.use_shell("bash")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def write(self, name: str, text: str) -> Path:
        """Write a file under `home`, with the directories that lead to it."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def read(self, name: str) -> str:
        """A file under `home`, with its line ends untouched; "" if it does not exist yet."""
        path = self.home / name
        return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""

    def script(self, name: str, body: str, interpreter: str = "/bin/sh") -> Path:
        """Put a program on the sandbox's PATH."""
        path = self.write(f"bin/{name}", f"#!{interpreter}\n{body}\n")
        path.chmod(0o755)
        return path

    def python_script(self, name: str, body: str) -> Path:
        """Put a Python program on PATH. To start quickly, it sees only the standard library."""
        return self.script(name, body, f"{os.path.realpath(sys.executable)} -SI")

    def use_shell(self, shell: str, startup: str = "") -> None:
        """Make `shell` the user's, running `startup` whether or not it starts as a login shell.

        A multiplexer's server keeps the shell that it was started with, so choose first.
        """
        require(shell)
        os.environ["SHELL"] = str(shutil.which(shell))
        self.write(STARTUP_FILES[shell], startup + "\n")
        restore_path = f"export PATH={shlex.quote(os.environ['PATH'])}\n"  # /etc/profile resets it
        self.write(".profile", restore_path)
        self.write(".bash_profile", restore_path + ". ~/.bashrc\n")
        self.write(".zprofile", restore_path)
        self.write(".zshenv", "skip_global_compinit=1\n")
        self.write(".login", f"setenv PATH {shlex.quote(os.environ['PATH'])}\n")
        # Without this directory, fish indexes every manual page in the background.
        (self.home / ".local/share/fish/generated_completions").mkdir(parents=True, exist_ok=True)

    def processes(self) -> list[psutil.Process]:
        """The live processes that were started in the sandbox, daemons included."""
        me = psutil.Process()
        found = {child for child in me.children() if child not in self._earlier_children}
        everyone = (_attach(pid) for pid in psutil.pids() if pid != me.pid)
        found.update(process for process in everyone if process and self._is_marked(process))
        for process in list(found):
            with contextlib.suppress(psutil.Error):
                found.update(process.children(recursive=True))
        return sorted(filter(_is_alive, found), key=lambda process: process.pid)

    def end_processes(self) -> None:
        """Kill everything in the sandbox, as a power cut would. Its files stay."""
        killed: list[ProcessId] = []

        def none_left() -> bool:
            found = self.processes()
            killed.extend(ProcessId.of(process.pid) for process in found)
            # None may react to another's death, so all are stopped first. Children are killed
            # before parents, whose death would hang up on them and set them going again.
            found.sort(key=_depth)
            for act, order in ((psutil.Process.suspend, found), (psutil.Process.kill, found[::-1])):
                for process in order:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        act(process)
            # One that is no longer listed may still have threads, and so hold its locks.
            return not found and not any(process.find() for process in killed)

        wait_until(none_left, "the sandbox's processes to end")

    def _is_marked(self, process: psutil.Process) -> bool:
        try:
            return self._marker in process.environ()
        except (psutil.Error, OSError):
            return False

    def _environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if _is_kept(name)}
        path = [str(self.home / "bin"), os.path.dirname(sys.executable), *os.get_exec_path()]
        return {
            **inherited,
            **_way_to_the_display(),
            **{variable: str(self.home / name) for variable, name in _DIRECTORIES.items()},
            self._marker: "1",
            "ENV": str(self.home / ".shrc"),
            "HOME": str(self.home),
            "LANG": kernel.UTF8_LOCALE,
            "MUXCORE_STATE_DIR": str(self.state_dir),
            "PATH": os.pathsep.join(path),
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
            "PYTHONUSERBASE": site.getuserbase(),  # or `pip install --user` would move with HOME
            "TERM": "xterm-256color",
        }


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    """A private home, state directory and sockets, with bash as the shell."""
    with Sandbox() as entered:
        yield entered


def _way_to_the_display() -> dict[str, str]:
    """A graphical terminal finds these under HOME and XDG_RUNTIME_DIR, which the sandbox moves."""
    found = {}
    if os.path.exists(key := os.environ.get("XAUTHORITY") or os.path.expanduser("~/.Xauthority")):
        found["XAUTHORITY"] = key
    if socket := os.environ.get("WAYLAND_DISPLAY"):
        found["WAYLAND_DISPLAY"] = os.path.join(os.environ.get("XDG_RUNTIME_DIR", ""), socket)
    return found


def _is_kept(name: str) -> bool:
    dropped = (
        name in _DROPPED_NAMES or name.startswith(_DROPPED_PREFIXES) or describes_terminal(name)
    )
    return name.startswith("MUXCORE_TEST_") or not dropped


def _attach(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def _depth(process: psutil.Process) -> int:
    try:
        return len(process.parents())
    except psutil.Error:
        return 0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


@pytest.fixture(scope="module")
def display(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """An Xvfb that the tests of one file share, named in DISPLAY."""
    require("Xvfb")
    argv = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0"]
    with subprocess.Popen(
        [*argv, "1920x1200x24"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            number = server.stdout.readline().strip()
            assert number, "Xvfb did not start"
            # Or each sandbox, with its new home, would compile the terminal's shaders again.
            shaders = str(tmp_path_factory.getbasetemp() / "shaders")
            with mock.patch.dict(os.environ, DISPLAY=f":{number}", MESA_SHADER_CACHE_DIR=shaders):
                os.environ.pop("WAYLAND_DISPLAY", None)
                yield f":{number}"
        finally:
            server.terminate()
