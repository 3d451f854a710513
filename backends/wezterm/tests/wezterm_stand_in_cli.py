"""A STAND-IN for `wezterm`, not the real program. It hands its arguments to the stand-in server."""

import json
import os
import socket
import sys
import time


def fail(message):
    sys.exit(f"{time.strftime('%H:%M:%S')}.000  ERROR  wezterm > {message}; terminating")


if sys.argv[1:] == ["--version"]:
    print("wezterm stand-in")
    sys.exit()

path = os.environ["WEZTERM_UNIX_SOCKET"]
with socket.socket(socket.AF_UNIX) as server:
    try:
        server.connect(path)
    except OSError:
        fail(f'failed to connect to Socket("{path}"): connecting to {path}')
    try:
        text = sys.stdin.buffer.read().decode() if "send-text" in sys.argv else ""
    except UnicodeDecodeError:
        fail("reading stdin: stream did not contain valid UTF-8")
    server.sendall(json.dumps([sys.argv[1:], dict(os.environ), text]).encode() + b"\n")
    reply = json.load(server.makefile())
if "error" in reply:
    fail(reply["error"])
sys.stdout.buffer.write(reply["output"].encode())
