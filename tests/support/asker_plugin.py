"""The plugin for the stand-in in `asker.py`."""

import muxcore
from muxcore import agent_toolkit as toolkit
from muxcore.agent_protocol import AgentSpec, Observation
from muxcore.dialog_toolkit import with_choices
from muxcore.entries import ToolCall, ToolResult


class Plugin:
    def recognises(self, argv):
        return toolkit.is_program(argv, "asker")

    def observe(self, process, screen):
        if screen.rows[0] == "box:":
            return Observation("idle", box="empty", takes_prompt=True)
        if screen.rows[0] == "Stand-in":
            return with_choices(toolkit.dialog(screen.rows[1:]), screen, marker=">")
        return toolkit.unrecognised(process)

    def transcript(self, process):
        return f"{process.cwd}/asker.jsonl"

    def read(self, transcript, since):
        def entries_of(line, _):
            if line["kind"] == "call":
                return [ToolCall("run", line["text"], line["time"], line["id"])]
            return [ToolResult("", line["time"], line["id"])]

        return toolkit.read_lines(transcript, since, entries_of)


@muxcore.hookimpl
def muxcore_agent():
    return AgentSpec("asker", protocol=1, create=Plugin, program="asker")
