"""pi. It has no permissions of its own, so one of its extensions asks before most commands."""

import json
import os
import shutil

from support.real_agents import Dialog, workdir

from muxcore.testing import require
from muxcore.testing.mock_model import Run, chat

PROGRAMS = {"1.10.0": "pi-1.10", "0.73.1": "pi"}  # as each is installed
ARGS = []
COMMAND = ["pi", *ARGS]
DIALOGS = {
    "trust": Dialog("Trust project folder?", dismiss=("Escape",)),
    "permission": Dialog("Run this command?", dismiss=("Escape",)),
    "menu": Dialog("Auto-compact", dismiss=("Escape",), command="/settings"),
}
INTERRUPT = ("Escape",)
CLEAR = ("C-c",)
QUIT = "/quit"
FEATURES = {"compaction", "read"}

_MODEL, _CONTEXT = "gpt-5", 128_000

_PERMISSIONS = """
export default function (pi) {
  pi.on("tool_call", async (event, context) => {
    if (/^(true|echo [0-9]+)$/.test(event.input.command)) return;
    if (context.hasUI && !(await context.ui.confirm("Run this command?", event.input.command)))
      return { block: true, reason: "Denied" };
  });
}
"""


def configure(sandbox, model, trusted=True, version="1.10.0", asks=True):
    require(PROGRAMS[version])
    (sandbox.home / "bin/pi").symlink_to(os.path.realpath(shutil.which(PROGRAMS[version])))
    provider = {
        "baseUrl": f"{model.url}/v1",
        "api": "openai-completions",
        "apiKey": "made-up",
        "models": [{"id": _MODEL, "contextWindow": _CONTEXT, "reasoning": True}],
    }
    settings = {"defaultProvider": "local", "defaultModel": _MODEL}
    # Enough to keep the prompt of a short turn, and few enough to leave something to compact.
    settings["compaction"] = {"keepRecentTokens": 40}
    sandbox.write(".pi/agent/models.json", json.dumps({"providers": {"local": provider}}))
    sandbox.write(".pi/agent/settings.json", json.dumps(settings))
    if asks:
        sandbox.write(".pi/agent/extensions/permissions.js", _PERMISSIONS)
    if not trusted:  # it asks only about a project that has settings
        sandbox.write(f"{workdir(sandbox).name}/.pi/settings.json", "{}")
    os.environ["PI_OFFLINE"] = "1"
    chat.CLIENT = chat.Client(
        _call,
        is_compaction=lambda body: True,  # it asks for nothing else by itself
        context=_CONTEXT - 10_000,
        is_prompt=lambda text: not text.startswith("The conversation history before this point"),
        reports_cache_writes=version != "0.73.1",  # which takes them off the cache reads
    )


def after_delegating(answer):
    return [answer]


def _call(reply):
    if isinstance(reply, Run):
        return "bash", {"command": reply.command}
    return "write", {"path": reply.path, "content": reply.content}
