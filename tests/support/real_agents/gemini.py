"""Gemini CLI."""

import json
import os

from support.real_agents import Dialog, with_options, workdir

from muxcore.testing import require
from muxcore.testing.mock_model import Call

ARGS = []
COMMAND = ["gemini", *ARGS]
DIALOGS = {
    "trust": Dialog("Do you trust the files", dismiss=("3",)),
    "permission": Dialog("Allow execution of", dismiss=("Escape",)),
    "question": Dialog("Answer Questions", dismiss=("Escape",)),
    "menu": Dialog("Select Model", dismiss=("Escape",), command="/model"),
}
INTERRUPT = ("Escape",)
CLEAR = ("C-c",)
QUIT = "/quit"
AFTER_CHECK_BOXES = "Done"
FEATURES = {"subagents", "background", "compaction", "reset time", "read", "edit", "allow"}
SHORTEST_LIMIT = 50  # it retries by itself if the reset is within 30 s


def UNRECORDED(request):
    return request.is_compaction


def after_delegating(answer):
    return [answer]


def configure(sandbox, model, trusted=True):
    require("gemini")
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "model": {"name": "gemini-2.5-pro"},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    sandbox.write(".gemini/settings.json", json.dumps(settings))
    if trusted:
        folders = {str(workdir(sandbox)): "TRUST_FOLDER"}
        sandbox.write(".gemini/trustedFolders.json", json.dumps(folders))
    os.environ.update(GEMINI_API_KEY="made-up", GOOGLE_GEMINI_BASE_URL=model.url)
    for name in ("CI", "CONTINUOUS_INTEGRATION", "GITHUB_ACTIONS"):  # or it would draw no screen
        os.environ.pop(name, None)


def ask_several(*questions):
    asked = enumerate(with_options(questions))
    return Call(
        "ask_user",
        {"questions": [q | {"type": "choice", "multiSelect": bool(n)} for n, q in asked]},
    )


def propose_plan(stage, plan):
    stage.model.script(Call("write_file", {"file_path": "plan.md", "content": plan}))
    stage.launch.ask("Make a plan")
    return lambda: Call("exit_plan_mode", {"plan_filename": "plan.md"})
