"""OpenCode. It asks no question about trust."""

import json
import os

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
