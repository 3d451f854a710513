"""A finished turn stays marked until someone has looked. The agent is the scripted `robot`."""

import pytest
from support.plans import job
from support.simulation.agent import Reply

import muxcore
from muxcore.verbs.transcript import ReadTranscript


def finished(world, prompt="Go", **options):
    """Nobody sees it working."""
    launch = world.client.launch(["robot"], **options)
    assert not launch.wait(until="idle").unseen
    launch.keys(*prompt, "Enter")
    world.sleep(30)
    return launch


@pytest.mark.parametrize(
    "look",
    [lambda it: it.capture(), lambda it: list(it.transcript()), lambda it: it.ask("More")],
    ids=["capture", "transcript", "ask"],
)
def test_a_look_clears_the_mark_and_the_next_turn_sets_it_again(world, look):
    launch = finished(world)
    world.client.call(ReadTranscript(launch.id, is_glance=True))
    assert launch.status().unseen
    look(launch)
    world.sleep(30)
    assert not launch.status().unseen
    launch.send("Again")
    world.sleep(30)
    assert (launch.status().unseen, launch.status().task) == (True, "Go")


def test_a_dialog_comes_before_a_finished_turn_and_the_older_of_two_first(world):
    first, second = finished(world), finished(world)
    assert world.client.next_waiting().id == first.id
    world.replies = [Reply(dialog="Run it?")]
    asking = finished(world)
    assert world.client.next_waiting().id == asking.id
    asking.abort()
    first.capture()
    assert world.client.next_waiting().id == second.id
    second.capture()
    with pytest.raises(muxcore.Refused, match="nothing needs you"):
        world.client.next_waiting()


def test_a_task_is_the_start_of_the_prompt_and_goes_with_a_prune(world):
    prompt = "Mend\nthe parser. " + "secret " * 100
    world.plan(
        job(
            "j",
            {"name": "a", "command": ["true"]},
            {"name": "b", "agent": "robot", "prompt": prompt},
        )
    )
    run = world.client.run(world.path)
    task = run.job("j").status().task
    assert task.startswith("Mend the parser. secret") and len(task) == 80
    assert world.client.launch(agent="robot", prompt=prompt).status().task == task
    world.client.prune(close=True)
    assert run.job("j").status().task is None
