"""The SDK's own client, over a real pipe to `muxcore mcp`, for tests that are not async."""

import contextlib
import json
import os
from functools import partial

import anyio.from_thread
import mcp
import psutil
from support.harness import PATIENCE


class Connection:
    def __init__(self, sandbox, portal, client):
        self.portal, self.client = portal, client
        self.server = psutil.Process(int(sandbox.read("server-pid")))

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def begin(self, tool, /, progress=None, **arguments):
        """A future. Cancelling it cancels the call."""
        call = partial(self.client.call_tool, tool, arguments, progress_callback=progress)
        return self.portal.start_task_soon(call)

    def call(self, tool, /, **arguments):
        return document(self.begin(tool, **arguments))

    def error(self, tool, /, **arguments):
        return document(self.begin(tool, **arguments), is_error=True)["error"]

    def follow(self, tool, /, **arguments):
        """The result, and those of all the calls that it leads to."""
        yield (found := self.call(tool, **arguments))
        while following := found.get("next"):
            yield (found := self.call(following["tool"], **following["arguments"]))


def document(future, is_error=False):
    result = future.result(2 * PATIENCE)
    assert result.is_error == is_error, result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


@contextlib.contextmanager
def connect(sandbox, *flags, copy_to=None):
    """With `copy_to`, the server's standard output also goes to that file."""
    serve = f'muxcore mcp "$@" | tee {copy_to}' if copy_to else 'exec muxcore mcp "$@"'
    parameters = mcp.StdioServerParameters(
        command="sh",
        args=["-c", f"echo $$ > server-pid; exec 2>> server-errors; {serve}", "sh", *flags],
        env=dict(os.environ),
        cwd=sandbox.home,
    )
    with anyio.from_thread.start_blocking_portal() as portal:
        stack = contextlib.ExitStack()
        client = stack.enter_context(portal.wrap_async_context_manager(mcp.Client(parameters)))
        try:
            yield Connection(sandbox, portal, client)
        finally:
            stack.close()  # not told of a failure, which it would wrap in an exception group
    assert sandbox.read("server-errors") == ""
