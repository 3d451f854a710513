"""A stand-in for a coding agent, `robot`, that follows a script; and the plugin for it.

robot [--once] [--session=ID] [PROMPT]

Each prompt takes the next `Reply` from `world.replies`. With none left, the robot answers at once.
"""

from typing import NamedTuple

from muxcore.agent_protocol import Grant, Observation, Resuming
from muxcore.entries import End, Mark, Prompt, Spent, Text


class Reply(NamedTuple):
    answer: str = "Done"
    seconds: float = 1.0  # of work, before the dialog or the answer
    dialog: str | None = None  # it is approved by any key
    fails: bool = False
    tokens: int = 100  # of input; it costs a dollar for each thousand
    # In place of the answer: entries to record, seconds to pause, and activities to show.
    script: tuple = ()
    does: object = None  # it is called with the robot's process, before the answer


def robot(world, process, *words):
    terminal = process.terminal
    terminal.line_mode, draft = False, ""
    entries = world.transcripts.setdefault(_session(process.pid, words), [])

    def record(entry):
        entries.append(entry._replace(time=entry.time or world.clock.wall_time()))

    def show(activity, last_row):
        terminal.text = f"robot is {activity}\n{last_row}"

    def take_turn(prompt):
        reply = world.replies.pop(0) if world.replies else Reply()
        world.heard.append(prompt)
        record(Prompt(prompt))
        show("working", "> ")
        world.clock.sleep(reply.seconds)
        if reply.dialog:
            show("blocked", reply.dialog)
            world.approvals.append(terminal.read())
        if reply.does:
            reply.does(process)
        spent = Spent(reply.tokens, 0, cost=reply.tokens / 1000)
        end = End("failed", reply.answer) if reply.fails else End("done")
        for item in reply.script or (spent, Text(reply.answer), end):
            if isinstance(item, str):
                show(item, "> ")
            elif isinstance(item, int | float):
                world.clock.sleep(item)
            else:
                record(item)
        last = next(entry for entry in reversed(entries) if isinstance(entry, End | Prompt))
        return int(isinstance(last, End) and last.state not in ("done", "interrupted"))

    show("starting", "")
    world.clock.sleep(0.5)
    if words and not words[-1].startswith("--"):
        status = take_turn(words[-1])
        if "--once" in words:
            return status
    while True:
        show("idle", f"> {draft}")
        for key in terminal.read():
            if key == "\r":
                take_turn(draft)
            draft = "" if key in "\r\x15" else draft + key


def _session(pid, words):
    named = (word.removeprefix("--session=") for word in words if word.startswith("--session="))
    return next(named, f"process-{pid}")


class RobotPlugin:
    resuming = Resuming(["--session={id}"], ["--session"], ["--once", "--quiet"], (), ["--once"])

    def __init__(self, world):
        self._transcripts, self._processes = world.transcripts, world.machine.processes

    def recognises(self, argv):
        return argv[0] == "robot"

    def observe(self, process, screen):
        activity, last_row = screen.rows[0].removeprefix("robot is "), screen.rows[-1]
        if activity == "blocked":
            return Observation("blocked", last_row)
        if activity in ("idle", "working"):
            box = "empty" if last_row == ">" else "filled"
            return Observation(activity, box=box, takes_prompt=activity == "idle")
        return Observation("starting" if activity == "starting" else "unknown")

    def transcript(self, process):
        session = _session(process.pid, self._processes[process.pid].argv)
        return session if self._transcripts.get(session) else None

    def read(self, transcript, since):
        entries = self._transcripts.get(transcript, [])
        return [*entries[int(since or 0) :], Mark(str(len(entries)))]

    def conversation_id(self, transcript):
        return transcript

    def grant(self, permissions, conversation):
        return Grant([f"--may={permissions.level}"])

    def start(self, conversation, prompt):
        mode = [] if conversation.interactive else ["--once"]
        return [
            "robot",
            *conversation.args,
            *mode,
            f"--session={conversation.id}",
            *([prompt] if prompt else []),
        ]

    def resume(self, conversation, prompt):
        return self.start(conversation._replace(id=conversation.transcript), prompt)

    def find_transcript(self, conversation, prompt, since):
        return conversation.id if self._transcripts.get(conversation.id) else None
