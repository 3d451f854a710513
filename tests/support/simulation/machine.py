"""A stand-in for the kernel's processes. A process here is a group of threads in the test.

When a process is killed, its threads never run again, so none of its `finally` blocks runs. Its
file locks are released and its open transaction is rolled back, as the kernel would see to.
"""

import contextlib
import fcntl
import itertools
import os
import signal
import sqlite3
import subprocess
import threading

from support.simulation.clock import Ended, JumpingClock

from muxcore.system import facts, tty
from muxcore.system.processes import kernel

FIRST_PID = 5_000_000  # higher than any real pid, so no signal can reach a real process


class Process:
    def __init__(self, machine, pid, argv, parent=None, terminal=None, env=None, cwd="/"):
        self.machine, self.pid, self.argv, self.parent = machine, pid, list(argv), parent
        self.terminal, self.env, self.cwd = terminal, env or {}, cwd
        self.born = machine.clock.now() if parent else 0.0
        self.is_alive, self.is_stopped, self.is_reading = True, False, False
        self.status = None  # as a shell reports it: 128 + N after signal N
        self.result = self.error = None
        self.ignored = set()  # signals
        self.at_exit = contextlib.ExitStack()
        self.effects_left = None  # it is killed in place of the effect that finds this at 0

    @property
    def may_run(self):
        return self.is_alive and not self.is_stopped

    def signal(self, number):
        if number in (signal.SIGSTOP, signal.SIGCONT):
            self.is_stopped = number == signal.SIGSTOP
        elif number not in self.ignored and number != 0:
            self.exit(128 + number)

    def kill(self):
        self.signal(signal.SIGKILL)

    def exit(self, status):
        if self.is_alive:
            self.is_alive, self.status = False, status
            self.at_exit.close()
            self.machine.release_locks(self)

    def wait(self):
        """What the process's function returned. What the function raised is raised here."""
        self.machine.clock.wait(lambda: not self.is_alive)
        error, self.error = self.error, None
        if error:
            raise error
        return self.result

    def describe(self):
        return facts.Process(
            pid=self.pid,
            name=os.path.basename(self.argv[0]),
            state="T" if self.is_stopped else "S",
            parent=self.parent.pid if self.parent else 1,
            group=self.pid,
            terminal=self.terminal.device if self.terminal else 0,
            born=self.born,
        )


class Machine:
    def __init__(self):
        self._pids = itertools.count(FIRST_PID)
        self.test = Process(self, next(self._pids), ["pytest"])
        self.processes = {self.test.pid: self.test}
        self.clock = JumpingClock(self.test)
        self.terminals = {}  # by device number
        self.boots = 1
        self._lockers = {}  # for each descriptor, the process that last locked it
        self._connections = []

    @property
    def current(self):
        return self.clock.task.process

    def spawn(self, argv, work, **traits):
        """Run `work(process)` in a new process, which leads its own group.

        If `work` returns a number, that is the exit status.
        """
        process = Process(self, next(self._pids), argv, self.current, **traits)
        self.processes[process.pid] = process

        def run():
            try:
                process.result = work(process)
            except Exception as error:
                process.error = None if self.clock.has_ended else error
            process.exit(process.result if isinstance(process.result, int) else 0)

        thread = threading.Thread(target=run, daemon=True)
        self.clock.adopt(thread, process)
        thread.start()
        return process

    def living(self):
        return [process for process in self.processes.values() if process.is_alive]

    def cut_power(self):
        for process in self.living():
            if process is not self.test:
                process.kill()

    def reboot(self):
        self.cut_power()
        self.boots += 1

    def before_effect(self):
        """An effect is whatever outlasts its process: a commit, a file, or a call to a backend."""
        process = self.current
        if process.effects_left == 0:
            process.kill()
            self.clock.wait(lambda: False)
        elif process.effects_left:
            process.effects_left -= 1

    def release_locks(self, process):
        for descriptor in [d for d, locker in self._lockers.items() if locker is process]:
            with contextlib.suppress(OSError):  # it has been closed since
                self._flock(descriptor, fcntl.LOCK_UN)
            del self._lockers[descriptor]

    def end(self):
        errors = [process.error for process in self.processes.values() if process.error]
        self.clock.end()
        for process in self.living():
            process.at_exit.close()
        for connection in self._connections:
            connection.close()
        if errors:
            raise ExceptionGroup("simulated processes failed, and nobody waited for them", errors)

    def install(self, patch):
        self.clock.install(patch)
        self._install_kernel(patch)
        self._install_files(patch)
        getpid = os.getpid
        patch.setattr(os, "getpid", lambda: self.current.pid if self.clock.task else getpid())
        patch.setattr(os, "kill", self._kill)
        patch.setattr(subprocess.Popen, "__init__", _refuse_real_process)

    def _kill(self, pid, number):
        if not (process := self._find(pid)):
            raise ProcessLookupError(pid)
        process.signal(number)

    def _find(self, pid):
        process = self.processes.get(pid)
        return process if process and process.is_alive else None

    def _install_kernel(self, patch):
        def answer(name, of_process, if_ended):
            def stand_in(pid):
                return of_process(found) if (found := self._find(pid)) else if_ended

            patch.setattr(kernel, name, stand_in)

        def children(parent):
            return [each.describe() for each in self.living() if each.parent is parent]

        answer("describe", Process.describe, None)
        answer("children", children, [])
        answer("arguments", lambda p: tuple(p.argv), ())
        answer("environment", lambda p: p.env, {})
        answer("directory", lambda p: p.cwd, "")
        answer("foreground_group", lambda p: p.terminal.foreground.pid if p.terminal else -1, -1)
        answer("waiting_for", lambda p: "terminal" if p.is_reading else "other", "unknown")
        answer("input_is_terminal", lambda p: p.terminal is not None, False)
        stand_ins = {
            "now": self.clock.now,
            "boot_id": lambda: f"boot-{self.boots}",
            "start_of": lambda _: 0,
            "is_same": lambda process, seen, _: process.born <= seen,
            "everyone": lambda: (process.describe() for process in self.living()),
            "variable": lambda pid, name: kernel.environment(pid).get(name),
            "watching": lambda fifo, *_: contextlib.nullcontext(fifo),
            "terminal_path": lambda device: str(self.terminals[device].path),
        }
        for name, stand_in in stand_ins.items():
            patch.setattr(kernel, name, stand_in)
        patch.setattr(tty, "read_modes", lambda device: self.terminals[device].modes())
        patch.setattr(tty.termios, "tcflush", self._flush)

    def _flush(self, descriptor, _queue):
        for terminal in self.terminals.values():
            if os.path.samestat(os.fstat(descriptor), terminal.path.stat()):
                terminal.unread = ""

    def _install_files(self, patch):
        machine, self._flock, connect = self, fcntl.flock, sqlite3.connect

        def flock(file, operation):
            self._flock(file, operation)
            if self.clock.task:
                self._lockers[file if isinstance(file, int) else file.fileno()] = self.current

        class Connection(sqlite3.Connection):
            def execute(self, sql, *values):
                if machine.clock.has_ended:
                    self.rollback()
                    raise Ended
                if sql == "COMMIT":
                    machine.before_effect()
                return super().execute(sql, *values)

        def connect_for_process(*arguments, **options):
            connection = connect(*arguments, **options, factory=Connection)
            self._connections.append(connection)
            self.current.at_exit.callback(_roll_back, connection)
            return connection

        patch.setattr(fcntl, "flock", flock)
        patch.setattr(sqlite3, "connect", connect_for_process)
        for name in ("mkdir", "chmod", "replace", "unlink", "ftruncate"):
            patch.setattr(os, name, self._as_effect(getattr(os, name)))

    def _as_effect(self, function):
        def counted(*arguments, **options):
            if self.clock.task:
                self.before_effect()
            return function(*arguments, **options)

        return counted


def _roll_back(connection):
    with contextlib.suppress(sqlite3.ProgrammingError):  # it has been closed already
        connection.rollback()


def _refuse_real_process(popen, argv, *_, **__):
    popen._child_created = False
    raise AssertionError(f"a simulated test cannot start a real process: {argv}")
