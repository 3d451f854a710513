"""An agent that fails as it starts, in a way that its plugin knows to be harmless."""

import pytest
from support.plans import job
from support.simulation.agent import RobotPlugin, robot

BUILT = {"agent": "robot", "prompt": "Do the task"}


@pytest.mark.parametrize(
    ("keys", "said", "failures", "starts", "state"),
    [
        (BUILT, "busy", 3, 4, "done"),
        (BUILT, "busy", 9, 4, "parked"),
        (BUILT, "broken", 1, 1, "parked"),
        (BUILT | {"interactive": True}, "busy", 1, 2, "done"),
        ({"command": ["robot", "--once", "Go"]}, "busy", 1, 2, "done"),
        ({"command": ["sh", "-c", "true; robot --once Go"]}, "busy", 1, 1, "parked"),
    ],
)
def test_a_false_start_spends_no_retry_and_repeats_no_script(
    world, monkeypatch, keys, said, failures, starts, state
):
    def contended(world, process, *words):
        world.log.append("start")
        if len(world.log) > failures:
            return robot(world, process, *words)
        process.terminal.print(f"{said}\n")
        return 1

    world.programs["robot"] = contended
    is_busy = staticmethod(lambda output: "busy" in output)
    monkeypatch.setattr(RobotPlugin, "is_false_start", is_busy, raising=False)
    [ended] = world.client.run(world.plan(job("j", {"name": "s", **keys}))).status().jobs
    assert (ended.state, len(world.log), len(world.heard)) == (state, starts, state == "done")
