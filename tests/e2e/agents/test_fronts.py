"""The MCP server, the skill and the dashboard, with real agents."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from support.agent_stage import Stage
from support.dashboard import watch
from support.examples import run_examples
from support.harness import PATIENCE, cli, stored
from support.mcp_client import connect

import muxcore
from muxcore.mcp.pages import PAGE
from muxcore.testing import require, wait_until
from muxcore.testing.mock_model import Call, Fail, Run, Say

PAGE_OF_DOCS = (Path(__file__).parents[3] / "docs/mcp.md").read_text()


@pytest.fixture
def agent(sandbox, model):
    return Stage(sandbox, model, "claude")


def add_server(stage):
    """With the very line that the manual gives."""
    stage.configure()
    line = re.search(rf"`({stage.name} mcp add [^`]*)`", PAGE_OF_DOCS)[1]
    subprocess.run(line, shell=True, cwd=stage.work, check=True, timeout=2 * PATIENCE)


@pytest.mark.sample("claude", "codex")
@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_the_manuals_line_adds_the_server(sandbox, model, name):
    add_server(stage := Stage(sandbox, model, name))
    if name == "gemini":  # its listing allows a server 5 s to start, which a busy machine exceeds
        settings = json.loads(sandbox.read(".gemini/settings.json"))
        settings["mcpServers"]["muxcore"]["timeout"] = PATIENCE * 1000
        sandbox.write(".gemini/settings.json", json.dumps(settings))
    listing = subprocess.run([name, "mcp", "list"], cwd=stage.work, capture_output=True, text=True)
    # Codex only lists its settings. The next test sees it connect.
    assert re.search(r"(?i)muxcore.*(?<!dis)(connected|enabled)", listing.stdout + listing.stderr)


def test_a_long_ask_goes_on_in_pages_and_across_a_restart(agent, model):
    ref = agent.start().id
    answer = "\n".join(f"Line {number} of the answer" for number in range(2000))
    reply = model.script(Say(answer, hold=True))
    with connect(agent.sandbox, "--call-limit", "0.5") as server:
        results = server.follow("ask", ref=ref, text="Go", key="k")
        wait_until(lambda: next(results)["waiting"] and reply.reached.is_set(), "the prompt")
        server.server.kill()
    with connect(agent.sandbox, "--call-limit", "0.5") as server:
        assert "Give the text" in server.error("ask", ref=ref, key="k")
        results = server.follow("ask", ref=ref, text="Go", key="k")
        assert next(results)["waiting"]
        reply.release()
        pages = [result["answer"] for result in results if "answer" in result]
    assert "".join(pages) == answer and max(map(len, pages)) == PAGE
    assert model.requests[-1].prompts == ["Go"]


def test_ask_reports_a_dialog_and_then_the_answer_or_the_failure(agent, model):
    ref = agent.start().id
    model.script(Run("touch approved"), Say("Made it"), Fail("Out of order"))
    with connect(agent.sandbox) as server:
        blocked = server.call("ask", ref=ref, text="Make it")
        assert (blocked["activity"], blocked["answer"]) == ("blocked", None)
        assert "dialog" in server.error("send", ref=ref, text="No!", timeout=1)
        assert not agent.made("approved")
        server.call("keys", ref=ref, keys=["Enter"], expect=blocked["dialog"])
        wait_until(lambda: agent.made("approved"), "the approval")
        assert server.call("ask", **blocked["next"]["arguments"])["answer"] == "Made it"
        assert "Out of order" in server.error("ask", ref=ref, text="Again")


def test_a_cancelled_ask_never_arrives(agent, model):
    launch = agent.start()
    reply = agent.begin_turn("First")
    with connect(agent.sandbox) as server:
        call = server.begin("ask", ref=launch.id, text="Never")
        wait_until(lambda: stored(launch) == ["delivered", "queued"], "the prompt to be queued")
        call.cancel()
        wait_until(lambda: stored(launch) == ["delivered"], "its withdrawal")
        reply.release()
        assert server.call("ask", ref=launch.id, text="Later")["answer"] == "Echo: Later"
    assert agent.heard == ["First", "Later"]


def test_launch_passes_on_a_warning(sandbox, model):
    stage = Stage(sandbox, model, "codex")
    stage.configure()
    with connect(sandbox) as server:
        assert "--no-daemon" in server.call("launch", command=["codex"])["warning"]


def test_the_skills_examples(agent):
    require("tmux")
    agent.configure()
    state = json.loads(agent.sandbox.read(".claude.json"))
    state["projects"][str(agent.sandbox.home)] = {"hasTrustDialogAccepted": True}
    agent.sandbox.write(".claude.json", json.dumps(state))
    os.environ["AGENT"] = agent.name
    run_examples(agent.sandbox, agent.sandbox.write("SKILL.md", cli("skill").stdout))
    assert agent.heard == ["Which tests fail, and why?", "Fix them"]


def test_the_dashboard_answers_only_the_dialog_that_it_showed(agent, model):
    launch = agent.start()
    muxcore.launch(["sleep", "600"])
    model.script(Run("touch first"), Run("touch second"))

    async def act(person):
        await person.until(lambda: len(person.rows) == 2)
        launch.send("Make two files")
        await person.until(lambda: person.rows[0] == (launch.id, "blocked"))
        await person.press("t")
        await person.sees("touch first")
        await person.press("d")
        agent.answer(["Enter"])  # someone else gets there first
        wait_until(lambda: "touch second" in (launch.status().dialog or ""), "the next dialog")
        await person.press("1")
        await person.sees("Failed")
        assert not agent.made("second")
        await person.until(lambda: "touch second" in (person.app.listing.selected.dialog or ""))
        await person.press("escape")
        await person.press("d", "y")
        await person.until(lambda: agent.made("second"))

    watch(act)


@pytest.mark.sample("codex-claude")
@pytest.mark.parametrize(("caller", "helper"), [("claude", "codex"), ("codex", "claude")])
def test_an_agent_starts_another_and_hears_its_answer(sandbox, model, caller, helper):
    first, second = Stage(sandbox, model, caller), Stage(sandbox, model, helper)
    second.configure()
    add_server(first)
    if caller == "codex":  # as the manual says, and with what the sandbox and the mock need
        keys = tomllib.loads(re.search("(?s)```toml(.*?)```", PAGE_OF_DOCS)[1])
        keys["env_vars"] += filter(re.compile("MUXCORE_TEST|ANTHROPIC|CLAUDE").match, os.environ)
        keys |= {"default_tools_approval_mode": "approve", "startup_timeout_sec": PATIENCE}
        settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        before, table, after = sandbox.read(".codex/config.toml").partition("servers.muxcore]\n")
        assert table
        sandbox.write(".codex/config.toml", before + table + settings + after)
    allow = ["--allowedTools", "mcp__muxcore"] if caller == "claude" else []
    launch = muxcore.launch([*first.program.COMMAND, *allow], backend="tmux", cwd=first.work)
    secret = os.urandom(8).hex()

    def tool(name, /, **arguments):
        return Call(f"mcp__muxcore__{name}", arguments)

    def reply(request):
        """The caller goes on with each call, as it is told to if the machine is slow."""
        if request.prompts == ["What is the word?"]:
            return Say(f"It is {secret}")
        if f"It is {secret}" in json.dumps(request.body):
            return Say("I have asked")
        if len(model.requests) > 10:
            return Say(f"It does not work: {json.dumps(request.body)[-3000:]}")
        if "helper" in [each.name for each in muxcore.index().launches]:
            return tool("ask", ref="helper", text="What is the word?", key="ask")
        command, cwd = second.program.COMMAND, str(second.work)
        return tool("launch", command=command, name="helper", cwd=cwd, key="start")

    model.default = reply
    assert launch.ask("Ask a helper", timeout=3 * PATIENCE).answer == "I have asked"
    assert model.heard == ["Ask a helper", "What is the word?"]
    found = muxcore.get("helper").status()
    assert (found.agent, found.parent) == (helper, launch.id)
