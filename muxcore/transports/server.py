"""The far end of `--host`: performs the requests that arrive on standard input.

A request that changes something is seen through even if the connection breaks, and its reply is
kept under its key. The client then asks again with that key, and gets the reply and no repeat.
Meanwhile the new server passes the client's Ctrl-C on to the one that is still at work.

A reply may hold a secret, so it is erased as soon as the client says that it has received it.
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
from muxcore.errors import BadInput, MuxcoreError, StorageError, Unreachable
from muxcore.journal import replies
from muxcore.model import wire
from muxcore.system import code
from muxcore.system.locks import file_lock, is_locked
from muxcore.system.paths import state_dir, storage_errors
from muxcore.system.processes import ProcessId
from muxcore.threads import in_thread
from muxcore.transports import frames
from muxcore.transports.frames import Frame
from muxcore.transports.local import LocalTransport
from muxcore.verbs.request import Request

_REPLIES_KEPT_FOR = 24 * 3600
_CANCEL, _DRAIN = signal.SIGUSR1, signal.SIGTERM


class Server:
    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[tuple[Frame, threading.Event] | None] = (
            queue.SimpleQueue()
        )
        self._client_of = functools.cache(LocalTransport)
        self._writing = threading.Lock()
        self._busy = self._only_reading = False
        self._cancel = threading.Event()  # of the newest request
        self._output = os.dup(1)
        os.dup2(2, 1)  # so that nothing else can print into the middle of a frame

    def serve(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: None)
        signal.signal(_CANCEL, lambda *_: self._cancel.set())
        self._say({"format": frames.FORMAT, "version": __version__})
        for work in (self._listen, self._show_life, _hold_code):
            in_thread(work)
        while asked := self._requests.get():
            self._busy = True
            reply = _reply_of(functools.partial(self._answer, *asked))
            self._busy = False
            self._say(reply)

    def _answer(self, frame: Frame, cancel: threading.Event) -> Frame:
        request, client = frames.to_request(frame), self._client_of(frame.get("state_dir"))
        self._only_reading = request.only_reads
        # No shell of this machine has seen these paths. A `~` in a REF is left to `refs.py`.
        for field in ("cwd", "plan", "run"):
            if isinstance(path := vars(request).get(field), str) and "\0" not in path:
                vars(request)[field] = os.path.expanduser(path)

        def perform() -> Frame:
            result = client.call(request, cancel=cancel, progress=self._report)
            return {"result": wire.to_plain(result)}

        if request.only_reads:
            return perform()
        if _earlier_server(frame):
            self._report("reconnected; the host is still at work, and only its result will follow")
        try:
            return _once(_record_of(frame), request, perform)
        except StorageError:
            if request.makes_room:  # it is the way out of a full disk, and a repeat does no harm
                return perform()
            raise

    def _listen(self) -> None:
        asked: Frame = {}
        with open(os.dup(0), "rb") as lines:
            for frame in filter(None, map(frames.unpack, lines)):
                if "cancel" in frame:
                    self._cancel.set()
                    if earlier := _earlier_server(asked):
                        earlier.signal(_CANCEL)
                elif "drain" in frame:
                    (_earlier_server(asked) or ProcessId.of(os.getpid())).signal(_DRAIN)
                elif "received" in frame:
                    with contextlib.suppress(BadInput):
                        replies.erase(_record_of({**asked, "key": frame["received"]}))
                else:
                    asked, self._cancel = frame, threading.Event()
                    self._requests.put((asked, self._cancel))
        self._requests.put(None)
        while not self._only_reading:  # a request may have arrived, and not yet been looked at
            time.sleep(0.1)
        self._cancel.set()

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


def serve_one(encoded: str) -> None:
    """A request that needs the terminal, as `attach` does, comes on the command line."""
    try:
        frame = dict(json.loads(bytes.fromhex(encoded)))
    except (ValueError, TypeError):
        raise BadInput("that is no request. `serve` is for --host to run, not people.") from None
    LocalTransport(frame.get("state_dir")).call(frames.to_request(frame))


def _hold_code() -> None:
    time.sleep(1)  # most connections end sooner, and are spared the cost
    code.hold()


def _reply_of(perform: Callable[[], Frame]) -> Frame:
    try:
        return perform()
    except MuxcoreError as error:
        return frames.of_error(error)
    except OSError as error:
        return frames.of_error(MuxcoreError(f"{error}. Put that right, then try again."))


def _record_of(frame: Frame) -> Path:
    """A request's files have this path, with the suffixes .lock, .begun and .reply."""
    key = str(frame.get("key"))
    if not (key.isascii() and key.isalnum()):
        raise BadInput("the request's key is not a word. Upgrade muxcore on both machines.")
    return state_dir(frame.get("state_dir")) / "requests" / key


def _earlier_server(frame: Frame) -> ProcessId | None:
    """That of a broken connection, if it is still at work on the request."""
    with contextlib.suppress(OSError, BadInput):
        began = ProcessId.parse(os.readlink(_record_of(frame).with_suffix(".begun")))
        if began.pid != os.getpid() and began.find():
            return began
    return None


def _once(record: Path, request: Request[Any], perform: Callable[[], Frame]) -> Frame:
    """A `StorageError` means that it was not performed."""
    folder, begun, kept = record.parent, record.with_suffix(".begun"), record.with_suffix(".reply")
    with storage_errors():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    with file_lock(record.with_suffix(".lock"), math.inf):
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(kept.read_bytes()))
        if not begun.is_symlink():
            with storage_errors():
                begun.symlink_to(str(ProcessId.of(os.getpid())))  # a link is written in one step
        elif not getattr(request, "key", None):
            raise Unreachable(
                "muxcore was ended on the host in the middle of the request, or its reply was "
                "pruned, so it is not known whether that was done. Look with `muxcore status`."
            )
        reply = _reply_of(perform)
        with contextlib.suppress(OSError):
            kept.write_text(json.dumps(reply))
            _forget_old(folder)
        return reply


def _forget_old(folder: Path) -> None:
    """A request that is still being performed, such as a long run, is never forgotten."""
    for path in folder.iterdir():
        is_old = path.lstat().st_mtime < time.time() - _REPLIES_KEPT_FOR
        if is_old and not is_locked(path.with_suffix(".lock")):
            path.unlink()
