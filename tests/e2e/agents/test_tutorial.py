"""The manifest and the plugin in the tutorial work, as they are printed there."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.harness import cli, cli_json

import muxcore
from muxcore import agent_toolkit
from muxcore.testing import require

GUIDE = (Path(__file__).parents[3] / "docs/writing-an-agent-plugin.md").read_text()


@pytest.fixture
def files(sandbox):
    for name, body in re.findall(r"```\w+ file=(\S+)\n(.*?)```", GUIDE, re.S):
        sandbox.write(f"bin/{name}", body).chmod(0o755)
    return sandbox.home / "bin"


@pytest.fixture
def project(sandbox, files):
    """The tutorial's files, with what `pip install -e .` would add."""
    tests = files / "test_parrot.py"
    tests.write_text(tests.read_text().replace('manifest = "parrot.toml"', ""))
    groups = tomllib.loads(sandbox.read("bin/pyproject.toml"))["project"]["entry-points"]
    [(group, entries)] = groups.items()
    [(name, module)] = entries.items()
    sandbox.write("bin/parrot-0.dist-info/METADATA", "Name: muxcore-parrot\nVersion: 0\n")
    sandbox.write("bin/parrot-0.dist-info/entry_points.txt", f"[{group}]\n{name} = {module}\n")
    os.environ["PYTHONPATH"] = str(sandbox.home / "bin")
    return files


@pytest.mark.parametrize("form", ["files", "project"], ids=["manifest", "plugin"])
def test_it_passes_the_suite(request, form):
    project = request.getfixturevalue(form)
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_the_suite_catches_a_plugin_that_types_at_a_dialog(project):
    plugin = project / "muxcore_parrot.py"
    careless = 'Observation("idle", box="empty", takes_prompt=True)'
    plugin.write_text(plugin.read_text().replace("toolkit.dialog([row])", careless))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=project, capture_output=True)
    assert b"it misses the dialog" in done.stdout


def test_its_commands_print_the_answer(files):
    require("tmux")
    commands = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.S))
    printed = subprocess.check_output(["sh", "-ec", commands], cwd=files, text=True, timeout=120)
    assert printed.endswith("\nHello\n")
    with pytest.raises(muxcore.Refused, match="nothing was sent"):  # "y" would answer its question
        muxcore.get("polly").send("Who is a pretty bird, then?\ny")


def test_ask_shows_its_question_and_under_a_key_gets_the_answer_later(project):
    require("tmux")
    cli("launch", "--name", "polly", "--", "parrot", cwd=project)
    asking = ("ask", "polly", "Who is a pretty bird, then?", "--key", "k")
    status, blocked = cli_json(*asking)
    assert (status, blocked["state"], blocked["answer"]) == (5, "delivered", None)
    assert "Repeat all that?" in blocked["dialog"]
    cli("keys", "polly", "n", "Enter")
    cli("wait", "polly", "--until", "idle")
    status, done = cli_json(*asking)
    assert (status, done["id"], done["answer"]) == (0, blocked["id"], "No")


def test_a_dialog_is_shown_even_if_the_prompt_is_not_confirmed(project, harness):
    plugin = project / "muxcore_parrot.py"
    plugin.write_text(plugin.read_text().replace("took_prompt", "unused"))
    cli("launch", "--name", "polly", "--", "parrot", cwd=project)
    cli("wait", "polly", "--until", "idle")
    impatient = "from muxcore.messages import to_agent; to_agent._PATIENCE = 5"
    done = harness.cli("ask", "polly", "Who is a pretty bird, then?", preamble=impatient)
    assert done.returncode == 5
    assert "not seen to take" in done.stderr and "Repeat all that?" in done.stderr


def test_an_asker_that_dies_after_its_enter_gets_its_answer_under_its_key(project, harness):
    cli("launch", "--name", "polly", "--", "parrot", cwd=project)
    dying = "import os, muxcore.messages.delivery as d; d.finish = lambda *_: os._exit(9)"
    assert harness.cli("ask", "polly", "Hello", "--key", "k", preamble=dying).returncode == 9
    assert cli("ask", "polly", "Hello", "--key", "k").stdout == "Hello\n"
    [transcript] = project.glob("parrot-*.jsonl")
    assert len(transcript.read_text().splitlines()) == 1

    # One that died before its first key must not be given that earlier answer.
    dying = "import os, muxcore.messages.input as i; i.Input.send = lambda *_, **__: os._exit(9)"
    assert harness.cli("ask", "polly", "Hello", "--key", "l", preamble=dying).returncode == 9
    status, again = cli_json("ask", "polly", "Hello", "--key", "l")
    assert (status, again["state"], again["answer"]) == (1, "unknown", None)


def test_it_names_all_of_the_toolkit():
    assert [name for name in agent_toolkit.__all__ if f"`{name}`" not in GUIDE] == []
