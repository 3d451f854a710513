"""A STAND-IN for `wezterm-mux-server`, not the real program. Its terminals and shells are real.

It copies as much of WezTerm 20250223 as the backend meets. test_wezterm_replies.py holds both to
the same replies. Any domain but "local" stands for another server: its panes show no terminal.
"""

import argparse
import contextlib
import fcntl
import itertools
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import termios
from pathlib import Path

import pyte

from muxcore.terminal.grid import restyled, sequence

BRACKETED_PASTE = 2004 << 5  # pyte's number for that mode
MISSING = {"split-pane": "pane_id {} invalid", "activate-pane": "pane {} not found"}


class Failure(Exception):
    pass


def refusal(why):
    response = f'ErrorResponse(ErrorResponse {{ reason: "Error: {why}" }})'
    return Failure(f"unexpected response Ok({response})")


class Pane(pyte.Screen):
    def __init__(self, order, env, size, *, window, tab, remote):
        super().__init__(*size)
        self.window, self.tab, self.scrollback = window, tab, []
        self.stream = pyte.ByteStream(self)
        self.master, terminal = os.openpty()
        self.tty = None if remote else os.ttyname(terminal)
        termios.tcsetwinsize(terminal, (self.lines, self.columns))
        self.process = subprocess.Popen(
            order.program,
            cwd=order.cwd if os.path.isdir(order.cwd) else env["HOME"],
            env=env | {"SHELL": "/bin/sh", "TERM": "xterm-256color"},  # never the caller's SHELL
            preexec_fn=lambda: os.login_tty(terminal),
        )
        os.close(terminal)

    def fileno(self):
        return self.master

    def write_process_input(self, text):
        with contextlib.suppress(OSError), open(self.master, "wb", closefd=False) as terminal:
            terminal.write(text.encode())

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()

    def styled_row(self, y):
        cells = (self.buffer[y][x] for x in range(max(self.buffer[y], default=-1) + 1))
        runs = itertools.groupby(cells, sequence)
        return "".join(f"\x1b(B{sgr}{''.join(cell.data for cell in run)}" for sgr, run in runs)

    def select_graphic_rendition(self, *arguments):
        self.cursor.attrs = restyled(self.cursor.attrs, ";".join(map(str, arguments)))


class Mux:
    def __init__(self, holds_ended_panes):
        self.holds_ended_panes = holds_ended_panes
        self.panes, self.tabs, self.workspaces = {}, {}, {}
        # The server's own first pane has taken each number 0.
        self.pane_ids, self.tab_ids, self.window_ids = (itertools.count(1) for _ in range(3))

    def answer(self, argv, env, text):
        order = parse(argv)
        pane = self.panes.get(order.pane_id)
        if order.pane_id is not None and pane is None:
            if order.verb == "set-tab-title":
                raise Failure("unable to resolve current tab")
            raise refusal(MISSING.get(order.verb, "no such pane {}").format(order.pane_id))
        match order.verb:
            case "list":
                return json.dumps([self.describe(*entry) for entry in reversed(self.panes.items())])
            case "list-clients":
                return "[]"
            case "spawn":
                return self.spawn(order, env)
            case "split-pane":
                return self.split(order, env, pane)
            case "get-text" if order.escapes:
                lines = pane.scrollback[-2:] if order.end_line is None else []
                lines += map(pane.styled_row, range(pane.lines))
                return "".join(f"{line}\r\n" for line in lines) + "\x1b[0m\n"
            case "get-text":
                lines = pane.scrollback[order.start_line :] if order.start_line else []
                return "\n".join([*lines, *map(pane.row, range(pane.lines))]) + "\n"
            case "send-text":
                pane.write_process_input(text if order.no_paste else self.as_paste(pane, text))
            case "kill-pane":
                self.remove(order.pane_id)
            case "activate-pane":
                self.tabs[pane.tab]["active"] = order.pane_id
            case "zoom-pane":
                self.tabs[pane.tab]["zoomed"] = order.pane_id
            case "set-tab-title":
                self.tabs[pane.tab]["title"] = order.program[0]
            case "activate-tab":
                pass  # no reply tells which tab is shown
            case _:
                raise Failure(f"the stand-in has no {order.verb}")
        return ""

    def as_paste(self, pane, text):
        if BRACKETED_PASTE in pane.mode:
            return f"\x1b[200~{text}\x1b[201~"
        return re.sub("\r?\n", "\r", text)

    def spawn(self, order, env):
        if order.new_window:
            settings = dict(setting.split("=") for setting in order.config)
            size = int(settings.get("initial_cols", 80)), int(settings.get("initial_rows", 24))
            self.workspaces[window := next(self.window_ids)] = order.workspace
        elif sibling := next((p for p in self.panes.values() if p.window == order.window_id), None):
            size, window = self.tabs[sibling.tab]["size"], sibling.window
        else:
            raise refusal(f"window_id {order.window_id} not found on this server")
        self.tabs[tab := next(self.tab_ids)] = {"size": size, "title": "", "zoomed": None}
        remote = order.domain_name != "local"
        return self.open(order, env, size, window=window, tab=tab, remote=remote)

    def split(self, order, env, old):
        columns, rows = old.columns, old.lines
        if order.right:
            old.resize(rows, columns - columns // 2 - 1)
        else:
            old.resize(rows - rows // 2 - 1, columns)
        termios.tcsetwinsize(old.master, (old.lines, old.columns))
        size = (columns // 2, rows) if order.right else (columns, rows // 2)
        return self.open(order, env, size, window=old.window, tab=old.tab, remote=not old.tty)

    def open(self, order, env, size, **place):
        number = next(self.pane_ids)
        self.panes[number] = Pane(order, env | {"WEZTERM_PANE": str(number)}, size, **place)
        self.tabs[place["tab"]]["active"] = number
        return f"{number}\n"

    def remove(self, number):
        pane = self.panes.pop(number)
        pane.process.send_signal(signal.SIGHUP)
        if pane.process.returncode is not None:  # like the real one, never under a live shell
            os.close(pane.master)

    def describe(self, number, pane):
        tab = self.tabs[pane.tab]
        return {
            "window_id": pane.window,
            "workspace": self.workspaces[pane.window],
            "tab_id": pane.tab,
            "pane_id": number,
            "size": {"rows": pane.lines, "cols": pane.columns},
            "cursor_x": pane.cursor.x,
            "cursor_y": pane.cursor.y,
            "cursor_visibility": "Hidden" if pane.cursor.hidden else "Visible",
            "title": pane.title,
            "tab_title": tab["title"],
            "is_active": tab["active"] == number,
            "is_zoomed": tab["zoomed"] == number,
            "tty_name": pane.tty,
        }

    def serve(self, listener):
        while True:
            running = [pane for pane in self.panes.values() if pane.process.returncode is None]
            for ready in select.select([*running, listener], [], [], 0.05)[0]:
                # pyte raises TypeError for the escapes that it does not know.
                with contextlib.suppress(OSError, TypeError):
                    if ready is listener:
                        self.reply(listener.accept()[0])
                    else:
                        ready.stream.feed(os.read(ready.master, 65536))
            for number, pane in list(self.panes.items()):
                if pane.process.poll() is not None and not self.holds_ended_panes:
                    self.remove(number)

    def reply(self, client):
        with client, client.makefile() as requests:
            if request := requests.readline():
                try:
                    reply = {"output": self.answer(*json.loads(request))}
                except Failure as failure:
                    reply = {"error": str(failure)}
                client.sendall(json.dumps(reply).encode())


def parse(argv):
    parser = argparse.ArgumentParser()
    parser.add_argument("cli", choices=["cli"])
    parser.add_argument("verb")
    parser.add_argument("--config", action="append", default=[])
    for flag in (
        "skip-config",
        "no-auto-start",
        "new-window",
        "no-paste",
        "right",
        "bottom",
        "escapes",
    ):
        parser.add_argument(f"--{flag}", action="store_true")
    for number in ("pane-id", "tab-id", "window-id", "start-line", "end-line"):
        parser.add_argument(f"--{number}", type=int)
    words = {"cwd": "", "domain-name": "local", "format": "", "workspace": "default"}
    for word, default in words.items():
        parser.add_argument(f"--{word}", default=default)
    end = argv.index("--") if "--" in argv else len(argv)
    return parser.parse_args(argv[:end], argparse.Namespace(program=argv[end + 1 :]))


def main():
    config = Path(sys.argv[sys.argv.index("--config-file") + 1]).read_text()
    settings = dict(re.findall(r'(\w+) = "([^"]*)"', config))  # of a repeated name, the last
    pid_file = os.open(settings["pid_file"], os.O_WRONLY | os.O_CREAT)
    try:
        fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        cause = f"unable to lock pid file {settings['pid_file']}: {error.strerror}"
        sys.exit(f"00:00:00.000  ERROR  wezterm_mux_server > {cause} (os error {error.errno})")
    if os.fork():
        os._exit(0)  # before it listens, as the real one does
    os.setsid()
    os.ftruncate(pid_file, 0)
    os.write(pid_file, b"%d\n" % os.getpid())
    log = os.open(settings["stderr"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream, file in enumerate((os.open(os.devnull, os.O_RDONLY), log, log)):
        os.dup2(file, stream)
    Path(settings["socket_path"]).unlink(missing_ok=True)
    with socket.create_server(settings["socket_path"], family=socket.AF_UNIX) as listener:
        Mux(settings.get("exit_behavior") == "Hold").serve(listener)


if __name__ == "__main__":
    main()
