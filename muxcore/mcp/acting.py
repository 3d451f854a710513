"""The tools that change something. Their docstrings are what a model reads."""

import contextlib

from muxcore.client.acting import Abort
from muxcore.client.launching import StartLaunch
from muxcore.client.queueing import Add, Retry, Up
from muxcore.client.talking import AgentWarning, Ask, Keys, Send
from muxcore.errors import MuxcoreError, TimedOut
from muxcore.mcp import pages
from muxcore.mcp.calls import Call, Document
from muxcore.mcp.schemas import OFFSET, ONE_OR_MORE
from muxcore.mcp.tool import tool
from muxcore.model.documents import Answer

_KEY = "Give a unique one: a repeat with it does nothing twice"
_TEXT = "Required, unless `key` is an earlier call's"
_COMMAND = 'Its argv. For a shell command: ["sh", "-c", "..."]'
_AGENT = "A coding agent's program, in place of `command`"


@tool(
    StartLaunch,
    command=_COMMAND,
    agent=_AGENT,
    prompt="The agent's first prompt",
    name="A name to use as `ref`; refused while it is in use",
    key=_KEY,
    cwd="",
    env="",
    backend="Best left out",
    place="",
    session="",
    close="Close the pane if the command succeeds",
    timeout="Give up if it has not started by then (60s)",
)
def launch(call: Call, request: StartLaunch) -> Document:
    """Start a command or a coding agent in a new terminal pane, as the user, exactly once.
    Returns when it has started, and it outlives this server. Follow with `wait`, `logs` or `ask`.
    """
    status = call.perform(request)
    document: Document = pages.plain(status)
    with contextlib.suppress(MuxcoreError):  # it has started, whatever goes wrong now
        if status.agent and (warning := call.perform(AgentWarning(status.id))):
            document["warning"] = f"{warning}."
    return document


@tool(
    Ask,
    required=["ref"],
    ref="",
    text=_TEXT,
    key=_KEY,
    timeout="How long to wait for the answer in all (no limit)",
    offset=OFFSET,
)
def ask(call: Call, request: Ask) -> Document:
    """Send a launched agent a prompt, once it can take one, and return its `answer`. If the agent
    stops at a dialog, the result has `dialog` instead.
    """
    try:
        answer = call.perform(request)
    except TimedOut as error:
        note = f"{error} Make the `next` call to go on: the text never arrives twice."
        return {"timed_out": True, **call.again(note), "key": request.key}
    document: Document = pages.plain(answer) | {"key": request.key}
    if answer.turn != "done":
        return document | _no_answer(call, answer)
    text, start = answer.answer or "", call.arguments.get("offset", 0)
    document["answer"] = text[start : (end := start + pages.PAGE)]
    if end < len(text):
        note = f"{len(text) - end} more characters of the answer are left out."
        return call.again(note, offset=end) | document
    return document


def _no_answer(call: Call, answer: Answer) -> Document:
    is_open = answer.state != "unknown" and answer.turn in (None, "working")
    if is_open and answer.activity == "blocked":
        fate = "took the prompt" if answer.state == "delivered" else "has been sent nothing"
        return call.again(
            f"The agent {fate}, and is at a dialog. Once that is answered, by the user or with "
            "`keys`, make the `next` call."
        )
    if answer.state != "delivered":
        cause = "the agent was not seen to take the prompt, which will not be sent again"
    else:
        cause = pages.shortened(answer.error or f"the turn ended as {answer.turn}")
    advice = "It is at a `dialog`" if answer.activity == "blocked" else "Look at `capture`"
    return {"error": f"{cause.rstrip('. ')}. {advice}.", "exit_status": 1}


@tool(
    Send,
    required=["ref"],
    ref="",
    text=_TEXT,
    key=_KEY,
    literal="A leading / or ! is not to act as a command",
    when_ready="Also wait while it reads plain lines, until it takes the terminal",
    follow_up="For a job: hold it until its step's command has succeeded",
    timeout="Withdraw it if it cannot be typed by then (30s)",
)
def send(call: Call, request: Send) -> Document:
    """Type a message and Enter at a running command or job, without waiting for an answer. It waits
    for a place for text, and never answers a dialog.
    """
    message = call.perform(request)
    document: Document = pages.plain(message) | {"key": request.key}
    if message.state == "delivered" or message.deferred:
        return document
    fate = "is still queued" if message.state == "queued" else "will not be sent again"
    cause = f"the program was not seen to read the message, which {fate}. Look at `capture`."
    return document | {"error": cause, "exit_status": 1}


@tool(
    Keys,
    required=["ref", "keys", "expect"],
    ref="",
    keys="Each is a character, or Enter, Escape, Tab, Up, Down, C-c and the like",
    expect="Text that an agent's open dialog, or another program's screen, must show",
    key=_KEY,
)
def keys(call: Call, request: Keys) -> Document:
    """Press keys in a running command. This is the one way to answer a dialog, and it acts with
    the user's authority: read the dialog, and approve only what the user has allowed.
    """
    call.perform(request)
    return {"pressed": len(request.keys)}


@tool(
    Add,
    run="A plan's path, or a queue's name; a new name makes a queue",
    name="",
    command=_COMMAND,
    agent=_AGENT,
    prompt="",
    needs="Jobs that must come first",
    verify="A shell command that must pass too",
    retries="",
    worktree="Run in a git worktree on this branch",
    parallel="From now on, run this many jobs at once",
    key=_KEY,
    cwd="",
    env="",
    backend="",
)
def add(call: Call, request: Add) -> Document:
    """Add a job to a queue or to a plan's run, and return at once. Its ref is RUN:NAME."""
    return pages.of_run(call.perform(request))


@tool(Up, plan="The path of a plan's TOML file", backend="")
def up(call: Call, request: Up) -> Document:
    """Start a plan's run, resume it, or apply edits to it, and return at once. Safe to repeat."""
    return pages.of_run(call.perform(request))


@tool(Retry, ref="RUN:JOB", from_step="The step to start from", key=_KEY)
def retry(call: Call, request: Retry) -> Document:
    """Run a parked, aborted or done job again, and return at once."""
    return pages.of_run(call.perform(request))


@tool(
    Abort,
    required=["ref"],
    ref=ONE_OR_MORE,
    tree="Also abort the launches that were made from inside it",
    close="Close the panes too",
)
def abort(call: Call, request: Abort) -> Document:
    """Stop launches, jobs or runs, with every process that they started."""
    return pages.of_things([report.status for report in call.perform(request)])


TOOLS = (launch, ask, send, keys, add, up, retry, abort)
