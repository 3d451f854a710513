"""Qwen Code."""

import itertools
import json
import os

from support.real_agents import Dialog

from muxcore.testing import require
from muxcore.testing.mock_model import Ask, Background, Call, Delegate, Say, Write, chat

ARGS = []
COMMAND = ["qwen", *ARGS]
DIALOGS = {
    "trust": Dialog("Do you trust this folder", dismiss=("3",)),
    "permission": Dialog("Allow execution of", dismiss=("Escape",)),
    "question": Dialog("Type something", dismiss=("Escape",)),
    "menu": Dialog("Select Model", dismiss=("Escape",), command="/model"),
}
INTERRUPT = ("Escape", "C-u")  # the prompt returns to the box
CLEAR = ("C-c",)
QUIT = "/quit"
FEATURES = {"subagents", "background", "compaction", "read", "edit", "allow"}

SLEEPS_UNTIL_RESET = True
SHORTEST_LIMIT = 70  # it records nothing of a wait of up to a minute
AFTER_CHECK_BOXES = "Done"

_CONTEXT = 200_000
_ATTACHED = "--- Content from referenced files ---"
_SIDE_REQUESTS = ("[SUGGESTION MODE", "You are the component that sum")
_CALLS = itertools.count()
_ITS_OWN = ("<system-reminder>", "<task-notification>", "Output token limit hit", "A summary of")


def after_delegating(answer):
    return [Say("I will wait for its findings."), answer]


def ask_several(*questions):
    asked = [
        _question(text, labels, is_later > 0) for is_later, (text, *labels) in enumerate(questions)
    ]
    return Call("ask_user_question", {"questions": asked})


def propose_plan(stage, plan):
    return lambda: Call("exit_plan_mode", {"plan": plan})


def configure(sandbox, model, trusted=True):
    require("qwen")
    settings = {
        "general": {"enableAutoUpdate": False},
        "memory": {"enableManagedAutoMemory": False},  # or a subagent would follow each turn
        "model": {"generationConfig": {"contextWindowSize": _CONTEXT}},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "openai"}, "folderTrust": {"enabled": not trusted}},
        "tools": {"approvalMode": "default"},
    }
    sandbox.write(".qwen/settings.json", json.dumps(settings))
    os.environ.update(
        OPENAI_API_KEY="made-up", OPENAI_BASE_URL=f"{model.url}/v1", OPENAI_MODEL="gpt-5"
    )
    for name in ("CI", "CONTINUOUS_INTEGRATION", "GITHUB_ACTIONS"):  # or it would draw no screen
        os.environ.pop(name, None)
    chat.CLIENT = chat.Client(
        _call,
        is_compaction=lambda body: "state_snapshot" in json.dumps(body),
        context=_CONTEXT - 30_000,
        keeps_last_prompt=False,
        tidy=_tidy,
    )


def _tidy(body):
    messages = []
    for message in body["messages"]:
        if message["role"] != "user" or isinstance(message["content"], str):
            messages.append(message)
            continue
        texts = [part.get("text", "") for part in message["content"]]
        texts = list(itertools.takewhile(lambda text: _ATTACHED not in text, texts))
        messages += [
            {"role": "system" if text.lstrip().startswith(_ITS_OWN) else "user", "content": text}
            for text in texts
        ]
    is_side = chat.text_of(messages[-1]).startswith(_SIDE_REQUESTS)
    return body | {"messages": messages, "tools": None if is_side else body.get("tools")}


def _question(text, labels, has_check_boxes=False):
    options = [{"label": label, "description": "A choice"} for label in labels]
    return {
        "question": text,
        "header": text[-6:],
        "options": options,
        "multiSelect": has_check_boxes,
    }


def _call(reply):
    match reply:
        case Write():
            return "write_file", {"file_path": reply.path, "content": reply.content}
        case Delegate():
            task = {"description": "A task", "prompt": reply.prompt}
            return "agent", task | {"subagent_type": "general-purpose"}
        case Ask():
            return "ask_user_question", {"questions": [_question(reply.question, reply.options)]}
    is_background = isinstance(reply, Background)
    arguments = {"command": reply.command, "is_background": is_background}
    # It takes five equal calls in a row for a loop.
    return "run_shell_command", arguments | {"timeout": 600_000 - next(_CALLS) // 4}
