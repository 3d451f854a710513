"""A stand-in for a coding agent, `scribe`, that runs as a real process; and the plugin for it.

Its turns for a job are shell commands that the test gives. What one prints is its answer.
"""

import json

from support.plugins import install

PROGRAM = """
import json, os, subprocess, sys

session, prompt = sys.argv[-2:]
home, job = os.path.expanduser("~"), os.environ["MUXCORE_JOB"]

def record(*entry):
    with open(f"{home}/scribe/{session}", "a") as file:
        print(json.dumps(entry), file=file)

with open(f"{home}/scribe/{job}.heard", "a+") as heard:
    print(json.dumps([session, prompt]), file=heard)
    heard.seek(0)
    turn = len(heard.readlines()) - 1
record("Prompt", prompt)
[command] = json.load(open(f"{home}/scribe/{job}.turns"))[turn:][:1] or ["echo Done"]
said = subprocess.run(command, shell=True, stdout=subprocess.PIPE, text=True).stdout.strip()
if said == "limit":
    sys.exit(record("Limit", said) or 1)
if said.startswith("May I "):
    record("Denial", said.removeprefix("May I "))
record("Text", said)
record("End", "done")
"""

PLUGIN = """
import json, os
import muxcore
from muxcore import entries
from muxcore.agent_protocol import AgentSpec, Grant, Observation

def record_of(session):
    path = os.path.expanduser(f"~/scribe/{session}")
    return path if os.path.exists(path) else None

class Scribe:
    def recognises(self, argv):
        return os.path.basename(argv[0]) == "scribe"
    def observe(self, process, screen):
        return Observation("working")
    def transcript(self, process):
        return record_of(process.argv[-2])
    def read(self, transcript, since):
        lines = [json.loads(line) for line in open(transcript) if line.endswith("\\n")]
        found = [getattr(entries, kind)(text) if kind != "Limit" else entries.Limit(text=text)
                 for kind, text in lines[int(since or 0):]]
        return [*found, entries.Mark(str(len(lines)))]
    def grant(self, permissions, conversation):
        return Grant([])
    def start(self, conversation, prompt):
        return ["scribe", conversation.id, prompt]
    def resume(self, conversation, prompt):
        return ["scribe", os.path.basename(conversation.transcript), prompt]
    def find_transcript(self, conversation, prompt, since):
        return record_of(conversation.id)

@muxcore.hookimpl
def muxcore_agent():
    return AgentSpec("scribe", 1, Scribe, "scribe")
"""


class Scribe:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        sandbox.python_script("scribe", PROGRAM)
        install(sandbox, "scribe", PLUGIN, group="muxcore.agents")

    def step(self, job, *turns, **keys):
        """An agent step for that job."""
        self._sandbox.write(f"scribe/{job}.turns", json.dumps(turns))
        return {"name": "work", "agent": "scribe", "prompt": f"Do {job}", **keys}

    def prompts(self, job):
        """They must all be of one conversation."""
        heard = list(map(json.loads, self._sandbox.read(f"scribe/{job}.heard").splitlines()))
        assert len({session for session, _ in heard}) <= 1, heard
        return [prompt for _, prompt in heard]
