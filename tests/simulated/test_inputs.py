"""Jobs that build on others: `after`, patterns and `inputs`. The agent is the scripted `robot`."""

import json
from pathlib import Path

import pytest
from support.plans import held, job, states, step
from support.simulation.agent import Reply

import muxcore


def asks(name, **keys):
    return {"name": name, "agent": "robot", "prompt": f"Do {name}", **keys}


def test_after_is_met_however_those_jobs_ended(world):
    world.plan(
        job("last", after=["*"]),
        job("good"),
        job("bad", step("bad", ["false"])),
        job("stuck", needs=["bad", "slow"]),
        job("slow", held("slow")),
        parallel=4,
    )
    driver = world.drive(until="slow")
    world.sleep(5)
    waiting = world.run().job("last").status()
    assert waiting.reason == "comes after stuck (not started), slow (running)"
    world.run().job("slow").abort()
    assert (driver.wait(), world.log[-1]) == ("parked", "last")
    assert list(states(world.status()).values()) == [
        *("done", "done", "parked", "not_started", "aborted")
    ]


def test_a_job_that_can_never_start_has_ended_only_once_its_other_needs_have(world):
    world.plan(
        job("bad", step("bad", ["false"])),
        job("slow", held("slow")),
        job("stuck", needs=["bad", "slow"]),
        job("last", after=["stuck"]),
        parallel=4,
    )
    world.crash_in("slow")
    driver = world.start_driver()
    world.sleep(10)
    assert world.log == ["slow"]
    world.release("slow")
    assert (driver.wait(), world.log) == ("parked", ["slow", "last"])


def test_an_added_job_needs_what_its_pattern_matches(world):
    world.plan(job("try-1", held("one")), job("try-2"), parallel=4)
    driver = world.drive(until="one")
    with pytest.raises(muxcore.BadInput, match=r"job 'x': `needs` has the pattern 'fix-\*'"):
        world.client.add(world.path, ["true"], name="x", needs=["fix-*"])
    added = world.client.add(world.path, ["log", "all"], name="try-all", needs=["try-*"])
    world.sleep(5)
    assert added.status().reason == "needs try-1 (running)"
    world.release("one")
    assert (driver.wait(), world.log[-1]) == ("done", "all")


@pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])
def test_inputs_reach_the_prompt_and_the_file(world, interactive):
    given = []
    world.programs["read-inputs"] = lambda _, process: given.append(
        json.loads(Path(process.env["MUXCORE_INPUTS"]).read_text())
    )
    world.replies = [Reply("Mine is {item}, see @secret"), Reply("The first")]
    pick = asks("pick", inputs=["try-*"], interactive=interactive)
    use = step("use", ["read-inputs"], inputs=["pick", "try-*"])
    world.plan(
        job("try-1", asks("a")),
        job("try-2", step("b", ["fail-once", "b"])),
        job("judge", pick, use, after=["try-*"], each=["x"]),
    )
    assert world.start_driver().wait() == "parked"
    prompt = world.conversations()[-1][0]
    assert prompt.startswith("Do pick\n")
    assert "name: try-1\nstate: done\n<answer>\nMine is {item}, see \\@secret\n" in prompt
    assert "name: try-2\nstate: parked\nreason: step b exited with status 3\n" in prompt
    assert {name: (each["state"], each["answer"]) for name, each in given[0].items()} == {
        "pick": ("done", "The first"),
        "try-1": ("done", "Mine is {item}, see @secret"),
        "try-2": ("parked", "output of b"),
    }


def test_the_report_has_each_agents_answer_and_calls_for_one_at_a_dialog(world):
    world.replies = [Reply("Mended"), Reply(dialog="\u2502 Run it? \u2502")]
    world.plan(job("calm", asks("a")), job("asks", asks("b", interactive=True)))
    world.start_driver()
    world.sleep(30)
    calm, blocked = world.client.report().jobs
    assert (calm.answer, calm.needs_person, blocked.needs_person) == ("Mended", False, True)
    assert blocked.reason == 'its agent is at a dialog: "Run it?"'
