"""Codex."""

import os
import subprocess

from support.real_agents import Dialog, with_options, workdir

from muxcore.testing.mock_model import Call, Say

ARGS = []
COMMAND = ["codex", "--no-daemon"]
DIALOGS = {
    "trust": Dialog("Trust this folder?", dismiss=("Escape",)),
    "permission": Dialog("Would you like to run", dismiss=("Escape",)),
    "question": Dialog("Blue", dismiss=("Escape",)),
    "menu": Dialog("Select Model", dismiss=("Escape",), command="/model"),
}
INTERRUPT = ("Escape",)
CLEAR = ("C-u",)
QUIT = "/quit"
FEATURES = {"subagents", "background", "compaction", "reset time", "read", "edit"}

_CONFIG = """\
model = "gpt-6.2-sol"
model_provider = "mock"
approval_policy = "on-request"
sandbox_mode = "read-only"
check_for_update_on_startup = false

[features]
default_mode_request_user_input = true

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
"""


def configure(sandbox, model, trusted=True):
    os.environ["MOCK_KEY"] = "made-up-key"
    if not trusted:  # it asks only about a project
        subprocess.run(["git", "init", "-q", workdir(sandbox)], check=True)
    trust = f'[projects."{workdir(sandbox)}"]\ntrust_level = "trusted"\n'
    sandbox.write(".codex/config.toml", _CONFIG.format(url=model.url) + (trust if trusted else ""))


def after_delegating(answer):
    """A subagent's result does not wake Codex, so its model waits for it."""
    return [Call("collaboration.wait_agent", {}), answer]


def ask_several(*questions):
    asked = [q | {"id": f"q{n}"} for n, q in enumerate(with_options(questions))]
    return Call("request_user_input", {"questions": asked})


def propose_plan(stage, plan):
    return lambda: Say(f"<proposed_plan>\n{plan}</proposed_plan>")
