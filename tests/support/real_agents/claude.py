"""Claude Code."""

import json
import os
import re

from support.real_agents import Dialog, with_options, workdir

from muxcore.testing.mock_model import Call, Say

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
AFTER_CHECK_BOXES = "Next"
FEATURES = {"subagents", "background", "compaction", "reset time", "read", "edit", "allow"}
LIMIT_PRECISION = 65  # seconds. With an API key, only its screen has the reset, to the minute
COUNTS_AT_EXIT = True  # until then, it lacks compactions, and the output of streams that end late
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


def subscribe():
    """After `configure`: use a made-up subscription in place of the key."""
    del os.environ["ANTHROPIC_API_KEY"]
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-token"


def ask_several(*questions):
    asked = [q | {"multiSelect": bool(n)} for n, q in enumerate(with_options(questions))]
    return Call("AskUserQuestion", {"questions": asked})


def propose_plan(stage, plan):
    """It names the plan's file only in an error."""
    stage.model.script(Call("ExitPlanMode", {"plan": plan}))
    stage.launch.ask("Make a plan")
    told = " ".join(entry.text for entry in stage.launch.transcript())
    stage.sandbox.write(re.search(r"\.claude/plans/\S+\.md", told)[0], plan)
    return lambda: Call("ExitPlanMode", {})
