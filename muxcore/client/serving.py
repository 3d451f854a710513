"""The far end of `--host`: performs the requests that arrive on standard input.

A request that changes something is seen through even if the connection breaks, and its reply is
kept under its key. The client then asks again with that key, and gets the reply and no repeat.
"""

import contextlib
import functools
import json
import math
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from muxcore import __version__
from muxcore.client import frames
from muxcore.client.client import Client
from muxcore.client.frames import Frame
from muxcore.client.request import Request
from muxcore.errors import BadInput, MuxcoreError, Unreachable
from muxcore.model import wire
from muxcore.system.locks import file_lock
from muxcore.system.paths import storage_errors

_REPLIES_KEPT_FOR = 24 * 3600


class Server:
    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[tuple[Frame, threading.Event] | None] = (
            queue.SimpleQueue()
        )
        self._client_of = functools.cache(Client)
        self._writing = threading.Lock()
        self._busy = self._only_reading = False
        self._output = os.dup(1)
        os.dup2(2, 1)  # so that nothing else can print into the middle of a frame

    def serve(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: None)
        self._say({"format": frames.FORMAT, "version": __version__})
        for work in (self._listen, self._show_life):
            threading.Thread(target=work, daemon=True).start()
        while asked := self._requests.get():
            self._busy = True
            reply = _reply_of(functools.partial(self._answer, *asked))
            self._busy = False
            self._say(reply)

    def _answer(self, frame: Frame, cancel: threading.Event) -> Frame:
        request, client = Request.from_json(frame), self._client_of(frame.get("state_dir"))
        self._only_reading = request.only_reads

        def perform() -> Frame:
            result = client.call(request, cancel=cancel, progress=self._report)
            return {"result": wire.to_plain(result)}

        if request.only_reads:
            return perform()
        return _once(client.state_dir / "requests", str(frame.get("key")), request, perform)

    def _listen(self) -> None:
        cancel = threading.Event()
        with open(os.dup(0), "rb") as lines:
            for frame in filter(None, map(frames.unpack, lines)):
                if "cancel" in frame:
                    cancel.set()
                elif "drain" in frame:
                    os.kill(os.getpid(), signal.SIGTERM)
                else:
                    self._requests.put((frame, cancel := threading.Event()))
        self._requests.put(None)
        while not self._only_reading:  # a request may have arrived, and not yet been looked at
            time.sleep(0.1)
        cancel.set()

    def _show_life(self) -> None:
        while True:
            time.sleep(frames.HEARTBEAT)
            if self._busy:
                self._say({"alive": True})

    def _report(self, text: str) -> None:
        self._say({"progress": text})

    def _say(self, frame: Frame) -> None:
        with (
            self._writing,
            contextlib.suppress(OSError),
            open(os.dup(self._output), "wb") as output,
        ):
            output.write(frames.pack(frame))


def _reply_of(perform: Callable[[], Frame]) -> Frame:
    try:
        return perform()
    except MuxcoreError as error:
        return frames.of_error(error)
    except OSError as error:
        return frames.of_error(MuxcoreError(f"{error}. Put that right, then try again."))


def _once(folder: Path, key: str, request: Request[Any], perform: Callable[[], Frame]) -> Frame:
    if not (key.isascii() and key.isalnum()):
        raise BadInput("the request's key is not a word. Upgrade muxcore on both machines.")
    begun, kept = folder / f"{key}.begun", folder / f"{key}.reply"
    with storage_errors():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    with file_lock(folder / f"{key}.lock", math.inf):
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(kept.read_bytes()))
        if begun.exists() and not getattr(request, "key", None):
            raise Unreachable(
                "muxcore was ended on the host in the middle of the request, so it is not known "
                "whether that was done. Look with `muxcore status`."
            )
        with storage_errors():
            begun.touch()
        reply = _reply_of(perform)
        with contextlib.suppress(OSError):
            kept.write_text(json.dumps(reply))
            for path in folder.iterdir():
                if path.stat().st_mtime < time.time() - _REPLIES_KEPT_FOR:
                    path.unlink()
        return reply
