"""The far end of `--host`: performs the requests that arrive on standard input.

A request that changes something is seen through even if the connection breaks. The client then
sends it again, to a new server. The new server waits for the earlier server, and passes the
client's Ctrl-C on to it. It then performs the request too, which repeats nothing: the request has
a key, or is safe to repeat.
"""

import contextlib
import functools
import json
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from muxcore import __version__
from muxcore.errors import BadInput, MuxcoreError, StorageError, Unreachable
from muxcore.hints import Reader, worded_for
from muxcore.journal import requests
from muxcore.model import wire
from muxcore.model.keys import RequestKey
from muxcore.system import code
from muxcore.system.deadline import Deadline
from muxcore.system.paths import state_dir
from muxcore.system.processes import ProcessId
from muxcore.threads import in_thread
from muxcore.transports import frames
from muxcore.transports.frames import Frame
from muxcore.transports.local import LocalTransport
from muxcore.verbs.request import Request

_CANCEL, _DRAIN = signal.SIGUSR1, signal.SIGTERM


class Server:
    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[tuple[Frame, threading.Event] | None] = (
            queue.SimpleQueue()
        )
        self._transport_for = functools.cache(LocalTransport)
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
        request = frames.to_request(frame).with_home_expanded()
        self._only_reading = request.only_reads
        arrived = time.monotonic()
        reader = Reader(frame.get("host"), frame.get("state_dir"))
        with worded_for(reader), contextlib.ExitStack() as held:
            if not request.only_reads:
                try:
                    self._await_turn(frame, held)
                except StorageError:
                    if not request.makes_room:  # the way out of a full disk needs no file
                        raise
            if frame.get("attempt"):
                request = request.resent_after(time.monotonic() - arrived)
            return {"result": wire.to_plain(self._perform(frame, request, cancel))}

    def _await_turn(self, frame: Frame, held: contextlib.ExitStack) -> None:
        root, call = state_dir(frame.get("state_dir")), _call_of(frame)
        if _earlier_server(frame):
            self._report("reconnected; the host is still at work, and only its result will follow")
        held.enter_context(requests.turn(root, call, Deadline()))
        if requests.is_overtaken(root, call, frame.get("attempt", 0)):
            raise Unreachable("the request arrived after its client had sent it again.")

    def _perform(self, frame: Frame, request: Request[Any], cancel: threading.Event) -> object:
        local = self._transport_for(frame.get("state_dir"))
        if frame.get("attempt"):  # even if it is cancelled, it must say what was done before
            return local.carry(request, Deadline(cancel=cancel), self._report)
        return local.call(request, cancel=cancel, progress=self._report)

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
    """Perform a request from the command line. `attach` comes so, as it needs the terminal."""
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


def _call_of(frame: Frame) -> RequestKey:
    """What all attempts at one request share."""
    return RequestKey("ssh", str(frame.get("call")), {})


def _earlier_server(frame: Frame) -> ProcessId | None:
    """The server of a broken connection, if it is still at work on the request."""
    holder = requests.holder(state_dir(frame.get("state_dir")), _call_of(frame))
    return holder if holder and holder.pid != os.getpid() else None
