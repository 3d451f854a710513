"""The web page follows an agent that comes back in a new launch."""

import psutil
import pytest
from support.web import Server

from muxcore.testing import wait_until


@pytest.mark.sample("pi")
def test_a_page_wakes_an_agent_and_restores_it_under_its_first_address(stage):
    launch = stage.start()
    launch.ask("One")
    assert stage.cli("sleep").returncode == 0
    with Server() as server:

        def shown(text):
            return wait_until(
                lambda: text in (p := server.get("/view", ref=launch.id)).text and p, text
            )

        server.enter().post(shown("asleep").buttons["Send"] | {"text": "Two"})
        assert "Echo: One" in shown("Echo: Two").text
        assert server.get().html.count("<li ") == 1

        agent = psutil.Process(launch.status().pid)
        for process in (agent.parent(), agent):  # its runner first, so that no ending is noted
            process.kill()
        assert launch.wait(20).state == "lost"
        form = shown("Restore").buttons["Restore"]
        for _ in range(2):
            wait_until(lambda: server.post(form).outcome == "done", "the agent to be restored")
        assert "Echo: Two" in shown("idle").text
        assert server.get().html.count("<li ") == 1
