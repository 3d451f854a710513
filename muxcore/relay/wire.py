"""What goes over a relay's sockets: one JSON object a line."""

import json
import os
import socket
import time
from typing import Any

Message = dict[str, Any]
CHUNK = 65536
HEADLESS_SIZE = (50, 200)  # rows, columns


def pack(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def to_text(data: bytes) -> str:
    """Any bytes, in a form that JSON can carry."""
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def receive(connection: socket.socket, deadline: float) -> Message:
    """The one message that the other side owes. Raises `OSError` if it does not come."""
    line = bytearray()
    while not line.endswith(b"\n"):
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (data := connection.recv(CHUNK)):
            raise ConnectionResetError("the connection was closed")
        line += data
    message: Message = json.loads(line)
    return message


class Channel:
    """A terminal or socket that is read and written without ever blocking."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.unsent = bytearray()
        self.ended = False
        self._received = bytearray()

    def fileno(self) -> int:
        return self.descriptor

    def read(self) -> bytes:
        try:
            data = os.read(self.descriptor, CHUNK)
        except BlockingIOError:
            return b""
        except OSError:
            data = b""
        self.ended |= not data
        return data

    def read_all(self) -> bytes:
        """What is there, up to about one chunk. A terminal gives only 4 KB at a time."""
        parts, size = [], 0
        while size < CHUNK and (data := self.read()):
            parts.append(data)
            size += len(data)
        return b"".join(parts)

    def messages(self) -> list[Message]:
        """Those that have arrived whole. It reads to the end, to learn if the sender has left."""
        while data := self.read():
            self._received += data
        *lines, self._received = self._received.split(b"\n")
        return [json.loads(line) for line in lines]

    def write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self.descriptor, data[:CHUNK])
        except BlockingIOError:
            return 0
        except OSError:
            self.ended = True
            return 0

    def flush(self) -> None:
        if self.unsent:
            del self.unsent[: self.write(self.unsent)]
