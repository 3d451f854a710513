"""A person looks after a real agent from a phone, and merges its work."""

import shlex
import subprocess

import pytest
from playwright.sync_api import expect
from support import real_agents
from support.installs import outside
from support.web import PHONE, Server, chromium

from muxcore.testing import require
from muxcore.testing.mock_model import Run, Say


@pytest.fixture(scope="session")
def web_extra(installed):
    """Installed by the command that `muxcore web` gives without it."""
    harmless = [installed / "muxcore", "web", "--new-token", "--url", "no address"]
    asked = subprocess.run(harmless, capture_output=True)
    outside("sh", "-c", asked.stderr.decode().split("Install it with: ")[1])


def test_a_dialog_is_allowed_a_message_answered_and_the_diff_merged(web_extra, model, user):
    require("git")
    user.set_up_agent("claude", model)
    user.run(
        "git init -qb main; git config user.name Ann; git config user.email ann@example.invalid\n"
        "git commit -qm Start --allow-empty"
    )
    model.script(Run("echo 'x = 42' > made.py"), Say("I made the file."), Say("It is forty-two."))
    with Server() as server, chromium() as browser, browser.new_page(viewport=PHONE) as page:
        faults = []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(server.address)
        assert page.url.startswith(server.origin) and "token" not in page.url
        expect(page.get_by_text("Nothing is running yet")).to_be_visible()

        agent = shlex.join(real_agents.load("claude").COMMAND)
        user.run(f"muxcore launch --name fix --worktree fix -- {agent} 'Make a file'")
        expect(page.get_by_role("article")).to_contain_text("made.py")
        page.get_by_role("button", name="Yes", exact=True).click()
        expect(page.get_by_role("status")).to_contain_text("Answered fix: Yes")

        page.get_by_role("link", name="fix").click()
        expect(page.get_by_text("I made the file.")).to_be_visible()
        page.get_by_label("Message").fill("What is x?")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("status")).to_contain_text("Message delivered")
        expect(page.get_by_text("It is forty-two.")).to_be_in_viewport()
        expect(page.get_by_role("heading")).to_contain_text("idle")

        page.get_by_role("link", name="Changes").click()
        expect(page.locator(".add")).to_contain_text("x = 42")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        page.get_by_role("link", name="Merge").click()
        page.get_by_role("button", name="Merge").click()
        expect(page.get_by_role("status")).to_contain_text("Merged: fix as")
    assert user.run("git show main:made.py") == "x = 42\n"
    assert (model.heard, faults) == (["Make a file", "What is x?"], [])
