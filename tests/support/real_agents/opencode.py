"""OpenCode. It asks no question about trust."""

import json
import os

from support.dialects import chat
from support.mock_model import Ask, Delegate, Run, Write
from support.real_agents import Dialog

from muxcore.testing import require

ARGS = []
COMMAND = ["opencode", *ARGS]
DIALOGS = {
    "permission": Dialog("Permission required", dismiss=("Escape",)),
    "question": Dialog("Type your own answer", dismiss=("Escape",)),
    "menu": Dialog("Select model", dismiss=("Escape",), command="/models"),
}
INTERRUPT = ("Escape", "Escape")
CLEAR = ("C-c",)
QUIT = "/exit"


def configure(sandbox, model, trusted=True):
    require("opencode")
    chat.CLIENT = chat.Client(_call, _is_compaction, context=1_000_000)
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "made-up"},
        "models": {"stand-in": {}},
    }
    settings = {
        "autoupdate": False,
        "enabled_providers": ["local"],
        "model": "local/stand-in",
        "permission": {"bash": "ask"},
        "provider": {"local": provider},
    }
    sandbox.write(".config/opencode/opencode.json", json.dumps(settings))
    os.environ["OPENCODE_DISABLE_MODELS_FETCH"] = "1"


def _call(reply):
    match reply:
        case Run():
            return "bash", {"command": reply.command, "description": "A command"}
        case Write():
            return "write", {"filePath": reply.path, "content": reply.content}
        case Delegate():
            task = {"description": "A task", "prompt": reply.prompt, "subagent_type": "general"}
            return "task", task
        case Ask():
            options = [{"label": option, "description": option} for option in reply.options]
            question = {"question": reply.question, "header": "Question", "options": options}
            return "question", {"questions": [question]}


def _is_compaction(body):
    return "title generator" not in chat.text_of(body["messages"][0])
