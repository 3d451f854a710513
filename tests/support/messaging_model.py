"""A stand-in for a model: an OpenAI-compatible server on loopback that follows a script."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = None


def say(text):
    return {"content": text}


def run(command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    return {"tool_calls": [{"index": 0, "id": "call", "type": "function", "function": function}]}


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []  # the messages of each
        self.replies = queue.SimpleQueue()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, *replies):
        for reply in replies:
            self.replies.put(reply)

    def heard(self):
        """What the user has said, as the last request has it."""
        said = [message["content"] for message in self.requests[-1] if message["role"] == "user"]
        return [text if isinstance(text, str) else text[0]["text"] for text in said]

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request["messages"])
        reply = self.server.replies.get_nowait()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if reply is HANG:
            self._event({"role": "assistant", "content": "Let me think"})
            self.server.closing.wait()
            return
        self._event({"role": "assistant", **reply})
        self._event({}, "tool_calls" if "tool_calls" in reply else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, delta, finish=None):
        chunk = {"id": "1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass
