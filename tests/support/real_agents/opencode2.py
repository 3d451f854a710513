"""OpenCode 2, under the name `opencode`. It takes version 1's settings."""

import os
import re
import shutil

from support.real_agents import opencode, with_options

from muxcore.testing import require
from muxcore.testing.mock_model import Ask, Background, Call, Delegate, Write, chat

AGENT = "opencode"
ARGS = ["--standalone"]
COMMAND = ["opencode", *ARGS]
DIALOGS, INTERRUPT = opencode.DIALOGS, opencode.INTERRUPT
CLEAR, QUIT = opencode.CLEAR, opencode.QUIT
FEATURES = {*opencode.FEATURES, "background"}
AFTER_CHECK_BOXES = "Next"
NEXT_OPTION = ("Right",)  # Down opens a list of terminals
# Its server is started with these, and with no agent's mark, so they pass for the user's own.
SERVER_ADDS = ("NO_PROXY", "no_proxy")

_ITS_OWN = ("<subagent ", "<shell ", "<system-", "Your last response hit", "The previous response")
_CHECKPOINT = re.compile(r"<conversation-checkpoint>.*?<summary>\n(.*?: )(.*?)\n## ", re.DOTALL)
_QUOTED = re.compile(r"^\[User\]: (.*?)\n+\[[A-Z]", re.DOTALL | re.MULTILINE)
_SUM_UP = ("You MUST summarize", "Update the existing checkpoint")


def configure(sandbox, model, trusted=True):
    require("opencode2")
    if not (link := sandbox.home / "bin/opencode").exists():
        link.symlink_to(os.path.realpath(shutil.which("opencode2")))
    opencode.write_settings(sandbox, model)
    opencode.make_database(sandbox, "session", "list", *ARGS)
    chat.CLIENT = chat.Client(_call, _is_compaction, opencode.CONTEXT, _is_prompt, tidy=_tidy)


def after_delegating(answer):
    return [answer]


def ask_several(*questions):
    asked = [each | {"multiple": at > 0} for at, each in enumerate(with_options(questions))]
    return Call("question", {"questions": asked})


def _is_prompt(text):
    return not text.startswith(_ITS_OWN)


def _is_compaction(body):
    return chat.text_of(body["messages"][-1]).startswith("[User]: ")


def _tidy(body):
    """A compaction offers tools too, quotes no prompt, and needs a heading in its summary."""
    messages = []
    for message in body["messages"]:
        if checkpoint := _CHECKPOINT.match(text := chat.text_of(message)):
            last = [checkpoint[2], *_QUOTED.findall(text)][-1]
            message = {"role": "assistant", "content": checkpoint[1] + last}
        messages.append(message)
    if not chat.text_of(messages[-1]).startswith(_SUM_UP):
        return body | {"messages": messages}
    said = [chat.text_of(message) for message in messages[:-1] if message["role"] == "user"]
    last = "".join([*filter(_is_prompt, said)][-1:])
    quote = {"role": "user", "content": f"[User]: {last}\n## Objective\n[End]"}
    return body | {"messages": [quote], "tools": None}


def _call(reply):
    match reply:
        case Write():
            return "write", {"path": reply.path, "content": reply.content}
        case Delegate():
            return "subagent", {"description": "A task", "prompt": reply.prompt, "agent": "general"}
        case Ask():
            return "question", {"questions": with_options([(reply.question, *reply.options)])}
    return "shell", {"command": reply.command, "background": isinstance(reply, Background)}
