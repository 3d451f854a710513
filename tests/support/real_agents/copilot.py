"""GitHub Copilot CLI, with a model provider of the user's own."""

import json
import os
import re

from support.real_agents import Dialog, workdir

from muxcore.testing.mock_model import Ask, Background, Call, Delegate, Run, Say, chat

ARGS = []
COMMAND = ["copilot", *ARGS]
DIALOGS = {
    "trust": Dialog("Do you trust the files", dismiss=("Escape",)),
    "permission": Dialog("Do you want to run this command?", dismiss=("Escape",)),
    "question": Dialog("Blue", dismiss=("Escape",)),
    "menu": Dialog("Select Permission Mode", dismiss=("Escape",), command="/permissions"),
}
INTERRUPT = ("C-c",)
CLEAR = ("C-u",)
QUIT = "/exit"
FEATURES = {"subagents", "background", "compaction", "read", "edit", "allow"}
AFTER_CHECK_BOXES = "Submit"
HAS_NO_REVIEW = True  # of the answers, before a form is sent

_CONTEXT = 128_000
_ADDED = re.compile(r"(?s)^<current_datetime>.*?\n\n|\s*<(tagged_files|system_reminder)>.*")
_NOTES = ("<system_notification>", "Please continue from where", "Some of the conversation history")
_COMPACTION = "Please create a detailed summary of the conversation"


def configure(sandbox, model, trusted=True):
    os.environ["COPILOT_OFFLINE"] = "true"
    os.environ["COPILOT_PROVIDER_BASE_URL"] = f"{model.url}/v1"
    os.environ["COPILOT_PROVIDER_MAX_PROMPT_TOKENS"] = str(_CONTEXT)
    os.environ["COPILOT_MODEL"] = "claude-sonnet-4.6"
    config = {"trustedFolders": [str(workdir(sandbox))] if trusted else []}
    sandbox.write(".copilot/config.json", json.dumps(config))
    chat.CLIENT = chat.Client(
        _call,
        is_compaction=_is_compaction,
        context=_CONTEXT - 10_000,
        is_prompt=lambda text: bool(text) and not text.startswith(_NOTES),
        reports_cache_writes=True,
        tidy=_tidy,
    )


def after_delegating(answer):
    return [Say("A subagent is looking into it."), answer]


def ask_several(first, second):
    """Each is a question and its options. The second has check boxes."""
    one = {"type": "string", "title": first[0], "enum": first[1:]}
    many = {"type": "array", "title": second[0], "items": {"type": "string", "enum": second[1:]}}
    return _form("Tell me more", first=one, second=many)


def propose_plan(stage, plan):
    return lambda: Call("exit_plan_mode", {"summary": plan})


def _form(message, **fields):
    return Call("ask_user", {"message": message, "requestedSchema": {"properties": fields}})


def _is_compaction(body):
    return chat.text_of(body["messages"][-1]).startswith(_COMPACTION)


def _tidy(body):
    messages = []
    for message in body["messages"]:
        if message["role"] != "user":
            messages.append(message)
            continue
        text = chat.text_of(message)
        # A summary quotes the prompts that it replaces.
        quoted = re.findall(r"(?s)<user_message>\n(.*?)\n</user_message>", text)
        messages += [{"role": "user", "content": _ADDED.sub("", each)} for each in quoted or [text]]
    return {**body, "messages": messages, **({"tools": []} if _is_compaction(body) else {})}


def _call(reply):
    match reply:
        case Run():
            return "bash", {"command": reply.command, "description": "Run it"}
        case Background():
            return "bash", {"command": reply.command, "description": "Build", "mode": "async"}
        case Delegate():
            task = {"name": "aide", "description": "Look into it", "agent_type": "general-purpose"}
            return "task", {**task, "prompt": reply.prompt, "mode": "background"}
        case Ask():
            form = _form(reply.question, choice={"type": "string", "enum": reply.options})
            return form.name, form.arguments
    return "create", {"path": reply.path, "file_text": reply.content}
