"""Claude Code."""

import json
import os

from support.mock_model import Say
from support.real_agents import Dialog, workdir

ARGS = ["--permission-mode", "default"]
COMMAND = ["claude", *ARGS]
DIALOGS = {
    "trust": Dialog("trust this folder", dismiss=("Escape",), approve=("Down", "Enter")),
    "permission": Dialog("Do you want to proceed?", dismiss=("Escape",)),
    "question": Dialog("Blue", dismiss=("Escape",)),
    "menu": Dialog("Select model", dismiss=("Escape",), command="/model"),
}
INTERRUPT = ("Escape",)
CLEAR = ("C-u",)
QUIT = "/exit"
FEATURES = {"subagents", "background", "compaction", "reset time", "read", "edit", "allow"}
_KEY = "made-up-key"


def after_delegating(answer):
    return [Say("A subagent is looking into it."), answer]


def configure(sandbox, model, trusted=True):
    os.environ["ANTHROPIC_BASE_URL"] = model.url
    os.environ["ANTHROPIC_API_KEY"] = _KEY
    os.environ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    os.environ["IS_SANDBOX"] = "1"  # or it will not do without permissions when root runs the tests
    state = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,  # or it offers auto mode to whoever has set another
        "customApiKeyResponses": {"approved": [_KEY], "rejected": []},
        "projects": {str(workdir(sandbox)): {"hasTrustDialogAccepted": trusted}},
    }
    sandbox.write(".claude.json", json.dumps(state))
