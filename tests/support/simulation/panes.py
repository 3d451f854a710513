"""Stand-ins for a multiplexer, its terminals, their shell, and the runner.

The runner here writes the files that the real runner writes, in the same order. It keeps no log,
has no job control, and does not close its pane after a success.
"""

import contextlib
import fcntl
import marshal
import os
import signal
from pathlib import Path

from muxcore.errors import PaneGone
from muxcore.protocol import CurrentCommand, Pane
from muxcore.screen import Screen
from muxcore.system.tty import Modes

CTRL_C, CTRL_U = "\x03", "\x15"


class Terminal:
    def __init__(self, machine, path, title):
        self.machine, self.path, self.title = machine, path, title
        self.device = len(machine.terminals) + 1
        machine.terminals[self.device] = self
        path.touch()  # for muxcore to open, when it discards what is unread
        self.text = self.unread = ""
        self.typed = ""  # every key that it ever got
        self.line_mode, self.is_closed = True, False
        self.shell = self.foreground = None

    def modes(self):
        unread = self.unread[: self.unread.rfind("\n") + 1] if self.line_mode else self.unread
        return Modes(self.line_mode, self.line_mode, self.line_mode, len(unread.encode()))

    def type(self, keys):
        self.typed += keys
        if keys == CTRL_C:
            self.unread = ""
            self.foreground.signal(signal.SIGINT)
        elif not self.line_mode:
            self.unread += keys
        elif keys == CTRL_U:
            self.unread = self.unread[: self.unread.rfind("\n") + 1]
        else:
            self.unread += keys.replace("\r", "\n")
            self.print(keys.replace("\r", "\n"))

    def read(self, seconds=None):
        """A line in line mode, and otherwise all that has been typed. "" if time runs out."""
        process = self.machine.current
        process.is_reading = True
        self.machine.clock.wait(lambda: self.modes().unread, seconds)
        process.is_reading = False
        length = self.unread.find("\n") + 1 if self.line_mode else len(self.unread)
        keys, self.unread = self.unread[:length], self.unread[length:]
        return keys

    def print(self, text):
        self.text += text

    def redraw_last_row(self, row):
        self.text = self.text[: self.text.rfind("\n") + 1] + row

    def close(self):
        self.is_closed = True
        for process in self.machine.living():
            if process.terminal is self:
                process.signal(signal.SIGHUP)


class MemoryBackend:
    def __init__(self, world):
        self._world, self._machine = world, world.machine

    def split(self, request):
        self._machine.before_effect()
        path = self._world.home / f"tty-{len(self._machine.terminals)}"
        terminal = Terminal(self._machine, path, request.title)
        terminal.shell = terminal.foreground = self._machine.spawn(
            ["sh"], self._shell, terminal=terminal, env=dict(request.env), cwd=request.cwd
        )
        self._machine.before_effect()
        return Pane(str(terminal.device), "memory")

    def send_keys(self, pane, text, *, paste=False):
        self._machine.before_effect()
        self._terminal(pane).type(text)

    def exists(self, pane):
        return self._machine.terminals[int(pane.id)].shell.is_alive

    def close(self, pane):
        self._machine.before_effect()
        self._machine.terminals[int(pane.id)].close()

    def current_command(self, pane):
        terminal = self._terminal(pane)
        is_idle = terminal.shell.is_reading and not terminal.unread
        return CurrentCommand(terminal.foreground.argv[0], is_idle)

    def capture(self, pane):
        return self._terminal(pane).text

    def screen(self, pane):
        rows = self.capture(pane).split("\n")[-24:]
        return Screen("\n".join(rows), (len(rows) - 1, len(rows[-1])))

    def _terminal(self, pane):
        if not self.exists(pane):
            raise PaneGone("the pane was closed")
        return self._machine.terminals[int(pane.id)]

    def _shell(self, shell):
        terminal = shell.terminal
        shell.ignored = {signal.SIGINT, signal.SIGTERM}
        if self._world.startup:
            self._world.execute(shell, ["sh", "-c", self._world.startup])
        while True:
            terminal.foreground, terminal.line_mode = shell, True
            terminal.print("$ ")
            line = terminal.read().strip()
            if os.path.isfile(line):
                runner = Runner(self._world, Path(line).resolve().parent)
                terminal.foreground = self._machine.spawn(["runner"], runner.run, terminal=terminal)
                terminal.foreground.wait()
            elif line:
                self._world.strays.append(line)


class Runner:
    def __init__(self, world, folder):
        self._world, self._clock, self._folder = world, world.clock, folder

    def run(self, runner):
        terminal, name = runner.terminal, self._folder.name
        runner.ignored = {signal.SIGHUP, signal.SIGINT}
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            argv, cwd, env, *_ = marshal.loads((self._folder / "command").read_bytes())
            alive = runner.at_exit.enter_context((self._folder / "alive").open("r+b", buffering=0))
            self._world.pass_point("claim")
            with self._discarding_input(terminal), open(self._folder / ".started", "x") as claim:
                claim.write(self._identity(runner))
            terminal.print(f"[muxcore {name} starting]\n")
            self._world.pass_point("fork")
            command = self._start(terminal, list(map(os.fsdecode, argv)), cwd, env)
            if command is None:
                return
            self._note(f"started {self._clock.wall_time()}")
            command.wait()
            kind = "interrupted" if command.status and terminal.is_closed else "exited"
            ending = f"{kind} {command.status} {self._clock.wall_time()}"
            (self._folder / "ending").write_text(f"{ending}\n")
            self._note(ending)
            alive.close()
            with self._discarding_input(terminal):
                terminal.print(f"\n[muxcore {name} exited {command.status}]\n")

    def _start(self, terminal, argv, cwd, env):
        """The command's process, or None if its exec has failed."""
        has_run_exec = False

        def become_command(command):
            nonlocal has_run_exec
            self._note(f"process {self._identity(command)}")
            self._world.pass_point("exec")
            if argv[0] not in self._world.programs:
                self._note(f"failed cannot run {argv[0]!r}: not found on the pane's PATH")
                return 127
            has_run_exec = True
            return self._world.execute(command, argv)

        env = terminal.shell.env | {os.fsdecode(k): os.fsdecode(v) for k, v in env.items()}
        terminal.foreground = command = self._world.machine.spawn(
            argv, become_command, terminal=terminal, env=env, cwd=os.fsdecode(cwd)
        )
        (self._folder / "command").unlink(missing_ok=True)
        self._clock.wait(lambda: has_run_exec or not command.is_alive)
        return command if has_run_exec else None

    @contextlib.contextmanager
    def _discarding_input(self, terminal):
        with open(self._folder / "input.lock", "a") as lock:
            while not _try_lock(lock):
                self._clock.sleep(0.01)
            yield
            terminal.unread = ""

    def _identity(self, process):
        return f"{process.pid}/{self._clock.now()}"

    def _note(self, line):
        with contextlib.suppress(FileNotFoundError), open(self._folder / "events", "a") as events:
            events.write(f"{line}\n")


def _try_lock(file):
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
