"""What a person has typed in a project. A process files it all under its first session's id."""

import contextlib
import json
from pathlib import Path

from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import letters, time_of
from muxcore_gemini.transcript import session_id

_CLEARS = ("/clear", "/new")
_RESUMES = ("/resume", "/chat")


def began_anew(process: AgentProcess) -> bool:
    """Has no prompt and no `/resume` followed its last `/clear`?"""
    chat, prompt = process.transcript or "", letters(process.turn.prompt if process.turn else "")
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        typed = [
            (each["sessionId"], each["message"])
            for each in json.loads((Path(chat).parents[1] / "logs.json").read_bytes())
            if (time_of(each["timestamp"]) or 0) >= process.started_at
        ]
        senders = {name for name, text in typed if prompt and letters(text) == prompt}
        own = senders.pop() if len(senders) == 1 else session_id(chat)
        for command in reversed([text.split()[0] for name, text in typed if name == own]):
            if command in (*_CLEARS, *_RESUMES) or not command.startswith("/"):
                return command in _CLEARS
    return False
