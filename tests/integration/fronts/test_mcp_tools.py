"""Each tool of `muxcore mcp`. `ask` needs an agent, so its good calls are in tests/e2e/agents."""

import json

import jsonschema
import pytest
from support.harness import cli, cli_json, stored
from support.mcp_client import connect, document
from support.plans import job, step
from support.project import Project
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.mcp.pages import PAGE
from muxcore.testing import wait_until

READERS = {"diff", "report", "status", "wait", "logs", "capture", "events", "transcript"}
WRITERS = {
    "merge",
    "clean",
    "launch",
    "ask",
    "send",
    "answer",
    "keys",
    "add",
    "up",
    "retry",
    "abort",
    "restore",
    "sleep",
}
BAD_CALLS = [
    ("transcript", {"ref": "nobody"}, "nobody"),
    ("merge", {"ref": "editor"}, "has no worktree"),
    ("launch", {"command": "echo hi"}, "`command`"),
    ("launch", {"command": ["a" * 100_000, 3]}, "not of type 'string'"),
    ("launch", {}, "command"),
    ("launch", {"command": ["no-such-program"]}, "no-such-program"),
    ("launch", {"command": ["true"], "backend": "none"}, "none"),
    ("launch", {"command": ["true"], "host": "elsewhere"}, "'host' was unexpected"),
    ("status", {"ref": "nobody"}, "nobody"),
    ("status", {"offset": -1}, "`offset`"),
    ("wait", {"ref": []}, "`ref`"),
    ("wait", {"ref": "editor", "timeout": "soon"}, "bad timeout"),
    ("wait", {"ref": "editor", "idle": "1h"}, "shorter"),
    ("wait", {"ref": "editor", "output": "("}, "bad pattern"),
    ("ask", {"ref": "editor"}, "`text` is missing"),
    ("ask", {"ref": "nobody", "text": "hi"}, "nobody"),
    ("send", {"ref": "editor", "text": "hi", "force": True}, "'force' was unexpected"),
    ("send", {"ref": "editor", "key": "unheard-of"}, "`text` is missing"),
    ("answer", {"ref": "editor", "choice": "yes"}, "'dialog' is a required"),
    ("answer", {"ref": "editor", "choice": "yes", "dialog": ""}, "empty"),
    ("answer", {"ref": "editor", "choice": "yes", "dialog": "d1"}, "nothing was pressed"),
    ("keys", {"ref": "editor", "keys": ["y"]}, "'expect' is a required"),
    ("keys", {"ref": "editor", "keys": ["y"], "expect": None}, "'expect' is a required"),
    ("keys", {"ref": "editor", "keys": ["y"], "expect": " "}, "empty"),
    ("keys", {"ref": "editor", "keys": ["y"], "expect": "Proceed?"}, "nothing was pressed"),
    ("logs", {"ref": "editor", "tail": -1}, "`tail`"),
    ("report", {"run": "editor"}, "not a run"),
    ("capture", {}, "'ref' is a required"),
    ("events", {"only": ["nonsense"]}, "nonsense"),
    ("events", {"after": 10**30}, "no event"),
    ("add", {"run": "queue", "command": ["true"]}, "'name' is a required"),
    ("up", {"plan": "missing.toml"}, "missing.toml"),
    ("retry", {"ref": "editor"}, "RUN:JOB"),
    ("abort", {"ref": "nobody"}, "nobody"),
    ("restore", {"ref": "nobody"}, "nobody"),
    ("sleep", {"ref": "nobody"}, "nobody"),
    ("diff", {"ref": "editor"}, "has no worktree"),
    ("clean", {"ref": "nobody"}, "nobody"),
    ("prune", {}, "no tool"),
]


@pytest.fixture
def server(harness):
    with connect(harness.sandbox, copy_to="protocol") as connection:
        yield connection
    lines = harness.sandbox.read("protocol").split("\n")
    assert len(lines) > 2 and lines.pop() == ""
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in lines)


def test_the_tool_list_is_small_and_says_which_tools_only_read(server):
    tools = server.tools()
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        name: name in READERS for name in READERS | WRITERS
    }
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    size = len(json.dumps([tool.model_dump(by_alias=True) for tool in tools]))
    assert size < 1_075 * len(tools)


def test_read_only_neither_offers_nor_performs_the_other_tools(harness):
    with connect(harness.sandbox, "--read-only") as server:
        assert {tool.name for tool in server.tools()} == READERS
        assert "no tool" in server.error("launch", command=["true"])
        assert server.call("status") == {"launches": [], "runs": [], "action": None}


@pytest.mark.smoke
def test_a_launch_from_its_start_to_its_history(server):
    arguments = {"command": ["sh", "-c", 'echo "$WORD"; exit 3'], "env": {"WORD": "héllo"}}
    launch = server.call("launch", **arguments, name="one", key="k", cwd=None)
    assert server.call("launch", **arguments, name="one", key="k")["id"] == launch["id"]
    assert "another command" in server.error("launch", command=["true"], key="k")
    assert server.call("wait", ref="one") == cli_json("wait", "one")[1]
    assert server.call("status", ref="one") == cli_json("status", "one")[1]
    assert server.call("status", all=True) == cli_json("status")[1]
    [short] = server.call("status")["launches"]
    assert set(short) == {"id", "name", "state", "command", "exit_code"}
    assert server.call("logs", ref="one").items() >= {"output": "héllo\n", "complete": True}.items()
    assert "héllo" in server.call("capture", ref="one", offset=0.0)["output"]
    assert server.call("logs", ref="one", tail=1.0)["output"] == "héllo\n"
    history = server.call("events", ref="one")
    assert [event["exit_code"] for event in history["events"]] == [None, None, 3]
    assert server.call("events", after=history["last"], wait=0.1)["events"] == []


def test_send_keys_and_abort(harness, server):
    editor = harness.editor()
    for _ in range(2):
        assert server.call("send", ref=editor.id, text="once", key="k")["state"] == "delivered"
    server.call("keys", ref=editor.id, keys=["y", "Enter"], expect="editor is up")
    assert harness.await_log(2) == ["once", "<key y>"]
    assert server.call("abort", ref=editor.id)["launches"][0]["state"] == "aborted"


def test_add_up_and_retry(harness, server):
    plan = harness.plan(job("first", step("try", "test -e ~/mended")))
    run = server.call("up", plan=plan)["id"]
    assert server.call("wait", ref=run)["runs"][0]["state"] == "parked"
    harness.allow("mended")
    server.call("retry", ref=f"{run}:first")
    server.call("add", run=plan, name="second", command=["log", "second"], needs=["first"])
    [ended] = server.call("wait", ref=run)["runs"]
    assert [each["state"] for each in ended["jobs"]] == ["done", "done"]
    assert server.call("logs", ref=f"{run}:second")["output"] == "output of second\n"


def test_retry_and_merge_take_several_jobs(harness, server):
    project = Project(harness)
    project.run(*(project.job(n, f"[ -e ~/mended ] && touch {n}", merge=None) for n in "ab"))
    harness.allow("mended")
    refs = [project.ref(name) for name in "ab"]
    assert [each["name"] for each in server.call("retry", ref=refs)["jobs"]] == ["a", "b"]
    server.call("wait", ref=refs)
    [run] = server.call("merge", ref=refs)["runs"]
    assert [each["merged"] for each in run["jobs"]] == project.git(
        "rev-parse", "main~", "main"
    ).split()


def test_bad_arguments_are_short_tool_errors_that_do_nothing(harness, server):
    editor = harness.launch("editor", "log", name="editor")
    for tool, arguments, cause in BAD_CALLS:
        error = server.error(tool, **arguments)
        assert cause in error and len(error) < 4000, (tool, arguments)
    assert {tool for tool, _, _ in BAD_CALLS} >= READERS | WRITERS
    assert (stored(editor), harness.sandbox.read("log.raw")) == ([], "")


def test_a_failed_launch_gives_its_status(server):
    failure = document(server.begin("launch", command=["no-such-program"]), is_error=True)
    assert (failure["state"], failure["exit_status"]) == ("failed", 1)


def test_bytes_that_are_not_utf_8_do_not_break_the_protocol(harness, server):
    harness.launch("echo", "caf\udce9").wait()
    assert "caf" in server.call("status")["launches"][0]["command"]


def test_long_output_comes_whole_in_bounded_pages(harness, server):
    launch = harness.launch("sh", "-c", "seq -f '%040g' 3000")
    launch.wait()
    lines = [f"{number:040}\n" for number in range(1, 3001)]
    for options, wanted in [({}, lines), ({"tail": 900}, lines[-900:])]:
        found = list(server.follow("logs", ref=launch.id, **options))
        assert "".join(page["output"] for page in found) == "".join(wanted)
        assert all(len(page["output"]) <= PAGE for page in found) and "left out" in found[0]["note"]
    harness.await_prompt(launch)
    found = list(server.follow("capture", ref=launch.id))
    assert lines[-1] in found[0]["output"] and "left out" in found[0]["note"]
    assert "".join(lines[-1000:]) in "".join(page["output"] for page in reversed(found))


def test_many_jobs_and_events_come_in_bounded_pages(harness, server):
    names = [f"job-{number}" for number in range(300)]
    harness.plan(job("gate", step("fail", "false")), *(job(n, needs=["gate"]) for n in names))
    run = muxcore.run(harness.path)
    found = list(server.follow("status", ref=run.id))
    assert [each["name"] for page in found for each in page["jobs"]] == ["gate", *names]
    history = list(server.follow("events"))
    numbers = [event["seq"] for page in history for event in page["events"]]
    assert numbers == [event.seq for event in muxcore.Client().events()]
    assert all(len(json.dumps(page)) < 1.1 * PAGE for page in found + history)
    assert "left out" in server.call("wait", ref=run.id)["note"]


def test_only_the_hosts_that_the_server_was_given_can_be_named(harness):
    use_stand_in_ssh(harness.sandbox)
    with connect(harness.sandbox, "--host", "one", "--host", "two") as server:
        assert server.call("launch", command=["true"], host="two")["host"] == "two"
        assert server.call("status")["launches"] == []
        assert "'three' is not one of" in server.error("status", host="three")
    assert harness.sandbox.read("connections-three") == ""


def test_what_it_launches_has_its_caller_as_parent(harness):
    """The SDK's client passes on only a few variables, and MUXCORE_LAUNCH is not among them."""
    caller = """
import asyncio, mcp, os
async def main():
    env = {k: v for k, v in os.environ.items() if k != "MUXCORE_LAUNCH"}
    async with mcp.Client(mcp.StdioServerParameters(command="muxcore", args=["mcp"], env=env)) as c:
        await c.call_tool("launch", {"command": ["sleep", "600"], "name": "child"})
asyncio.run(main())
"""
    parent = harness.launch("python", "-c", caller)
    wait_until(lambda: parent.status().exit_code == 0, "the caller to end")
    child = muxcore.get("child").status()
    assert (child.parent, child.state) == (parent.id, "running")


def test_without_the_extra_it_says_how_to_install_it(harness):
    done = harness.cli("mcp", preamble="import sys; sys.modules['mcp'] = None")
    assert (done.returncode, done.stdout) == (2, "")
    assert "mcp" in done.stderr.partition("Install it with: ")[2]
    assert cli("skill").stdout.startswith("---\nname: muxcore\n")
