"""A STAND-IN for the cmux macOS app's control socket, written from the app's source.

Arguments: the socket's path, and the access mode (cmuxOnly, automation or password).
It notes each request in ~/requests. Its terminals are ptys that nobody reads but itself.
"""

import contextlib
import json
import os
import pty
import signal
import socketserver
import struct
import sys
import termios
import threading
import uuid
from pathlib import Path
from socket import SO_PEERCRED, SOL_SOCKET

import psutil

PATH, MODE = sys.argv[1:]
CAPABILITY, PASSWORD = "made-up-capability", "made-up-password"
surfaces = {}


def open_surface(command):
    surface = str(uuid.uuid4()).upper()
    env = os.environ | {"CMUX_SURFACE_ID": surface, "CMUX_SOCKET_PATH": PATH}
    pid, terminal = pty.fork()
    if not pid:
        termios.tcsetwinsize(0, (50, 200))
        os.execvpe("sh", ["sh", "-c", f"exec {command}"], env)
    surfaces[surface] = pid
    threading.Thread(target=drain, args=[terminal], daemon=True).start()
    return surface


def drain(terminal):
    with contextlib.suppress(OSError):
        while os.read(terminal, 65536):
            pass


def perform(method, params):
    with open(Path.home() / "requests", "a") as log:
        print(json.dumps([method, params]), file=log)
    if method == "system.ping":
        return {"pong": True}
    if method == "surface.close":
        os.kill(surfaces.pop(params["surface_id"]), signal.SIGHUP)
        return {}
    if method == "surface.split" and (Path.home() / "out-of-sight").exists():
        return {"surface_id": open_surface("sleep 600")}  # its command waits until it is shown
    assert method in ("surface.split", "workspace.create")
    return {"surface_id": open_surface(params["initial_command"])}


class Client(socketserver.StreamRequestHandler):
    def handle(self):
        self.authenticated = MODE != "password"
        for line in self.rfile:
            self.wfile.write(self.answer(line.decode().strip()).encode() + b"\n")

    def answer(self, line):
        request = line.removeprefix(f"_cmux_capability_v1 {CAPABILITY} ")
        if MODE == "cmuxOnly" and request == line and not self.is_descendant():
            return "ERROR: Access denied - only processes started inside cmux can connect"
        if request.startswith("auth "):
            self.authenticated = request == f"auth {PASSWORD}"
            return "OK: Authenticated" if self.authenticated else "ERROR: Invalid password"
        if not self.authenticated:
            return failure("auth_required", "Authentication required")
        request = json.loads(request)
        try:
            return json.dumps({"ok": True, "result": perform(request["method"], request["params"])})
        except KeyError:
            return failure("not_found", "Surface not found")

    def is_descendant(self):
        pid, _, _ = struct.unpack("3i", self.request.getsockopt(SOL_SOCKET, SO_PEERCRED, 12))
        return psutil.Process() in psutil.Process(pid).parents()


def failure(code, message):
    return json.dumps({"ok": False, "error": {"code": code, "message": message}})


server = socketserver.ThreadingUnixStreamServer(PATH, Client)
print("listening", flush=True)
server.serve_forever()
