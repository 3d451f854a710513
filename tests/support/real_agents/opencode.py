"""OpenCode. It asks no question about trust."""

import json
import os
import subprocess

from support.real_agents import Dialog, with_options

from muxcore.testing import require
from muxcore.testing.mock_model import Ask, Call, Delegate, Run, Write, chat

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
AFTER_CHECK_BOXES = "Next"
FEATURES = {"subagents", "compaction", "reset time", "read", "edit", "allow"}
# `opencode run` prints nothing while it waits, and its log and database lack the time of the reset.
RESET_ON_SCREEN_ONLY = True

_MODEL, CONTEXT = "gpt-4.1", 200_000
_databases = {}  # the files of a new one, by the command that makes it


def configure(sandbox, model, trusted=True):
    require("opencode")
    chat.CLIENT = chat.Client(_call, _is_compaction, CONTEXT, _is_prompt)
    write_settings(sandbox, model)
    make_database(sandbox, "db", "SELECT 1")


def write_settings(sandbox, model):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "made-up"},
        "models": {_MODEL: {"limit": {"context": CONTEXT, "output": 32_000}}},
    }
    settings = {
        "autoupdate": False,
        "enabled_providers": ["local"],
        "model": f"local/{_MODEL}",
        "permission": {"bash": "ask"},
        "provider": {"local": provider},
    }
    sandbox.write(".config/opencode/opencode.json", json.dumps(settings))
    os.environ["OPENCODE_DISABLE_MODELS_FETCH"] = "1"


def after_delegating(answer):
    return [answer]


def make_database(sandbox, *command):
    """As on a machine where it has run before. Two that make the database at once can both fail."""
    folder = sandbox.home / ".local/share/opencode"
    if (folder / "opencode.db").exists():
        return
    if command not in _databases:
        line = ["env", f"PWD={sandbox.home}", "opencode", *command]
        subprocess.run(line, cwd=sandbox.home, check=True, capture_output=True)
        _databases[command] = {path.name: path.read_bytes() for path in folder.glob("opencode.db*")}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in _databases[command].items():
        (folder / name).write_bytes(content)


def _is_prompt(text):
    return not text.startswith(("What did we do so far?", "Continue if you have next", "<task "))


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


def ask_several(*questions):
    asked = [q | {"multiple": bool(n)} for n, q in enumerate(with_options(questions))]
    return Call("question", {"questions": asked})
