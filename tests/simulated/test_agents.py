"""Messages to an agent, and steps that name one. The agent is the scripted `robot`."""

import itertools

import pytest
from support.plans import job, kinds
from support.simulation.agent import Reply, RobotPlugin

import muxcore

STEP = {"name": "s", "agent": "robot", "prompt": "Do the task"}
each_mode = pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])


@pytest.fixture
def robot(world):
    launch = world.client.launch(["robot"])
    launch.wait(until="idle")
    return launch


def test_the_activity_follows_the_agent(world):
    world.replies = [Reply(dialog="Run it?")]
    launch = world.client.launch(["robot"])
    launch.send("Go")
    assert launch.wait(until="blocked").dialog == "Run it?"
    launch.keys("y", expect="Run it")
    launch.wait(until="idle")
    seen = [event.type.removeprefix("agent.") for event in world.client.events(only=["agent"])]
    assert seen == ["starting", "idle", "working", "blocked", "idle"]


@pytest.mark.parametrize(
    ("reply", "draft", "cause"),
    [
        (Reply(dialog="Run it?"), "", "at a dialog"),
        (Reply(seconds=60), "", "it is working"),
        (Reply(), "half", "holds a draft"),
    ],
)
def test_a_message_goes_only_into_an_empty_box(world, robot, reply, draft, cause):
    world.replies = [reply]
    robot.send("First")
    world.sleep(2)
    if draft:
        robot.keys(*draft)
    with pytest.raises(muxcore.TimedOut, match=cause):
        robot.send("No!", timeout=5)
    assert ("No!" in world.terminals()[0].typed, world.approvals) == (False, [])


def test_ask_keeps_its_time_limit_if_the_prompt_is_never_recorded(world, robot, monkeypatch):
    monkeypatch.setattr(RobotPlugin, "read", lambda *_: [])
    began = world.clock.now()
    assert robot.ask("Go", timeout=10).state == "unknown"
    assert world.clock.now() - began < 12


def test_each_asker_gets_its_own_answer(world, robot):
    world.replies = [Reply(f"Answer {number}") for number in range(3)]
    askers = {
        text: world.start(lambda client, text=text: client.get(robot.id).ask(text).answer)
        for text in ("Ant", "Bee", "Cat")
    }
    answers = {text: asker.wait() for text, asker in askers.items()}
    assert [answers[text] for text in world.heard] == ["Answer 0", "Answer 1", "Answer 2"]


def test_a_sender_killed_at_each_effect_blocks_nothing_and_is_heard_at_most_once(world, robot):
    for number in itertools.count():
        world.heard.clear()
        text = f"dead {number}."
        sender = world.start(lambda client, text=text: client.get(robot.id).send(text))
        sender.effects_left = number
        sender.wait()
        assert robot.ask("next").answer == "Done"
        assert world.heard in (["next"], [text, "next"]), number
        if sender.status == 0:
            break
    assert number > 5, "the stand-in has stopped finding the sender's effects"


@each_mode
def test_a_step_that_is_lost_in_mid_turn_continues_its_conversation(world, interactive):
    world.replies = [Reply(seconds=60)]
    target = world.drive_job({**STEP, "interactive": interactive})
    world.sleep(5)
    world.machine.reboot()
    assert target.run.resume().state == "done"
    assert world.conversations() == [["Do the task", "continue"]]


@each_mode
def test_a_failed_verify_is_told_to_the_same_conversation(world, interactive):
    keys = {"verify": "fail-once check", "retries": 1, "on_fail": "continue"}
    run = world.client.run(world.plan(job("j", {**STEP, **keys, "interactive": interactive})))
    assert (run.state, kinds(run.job())) == ("done", ["command", "verify", "continue", "verify"])
    [[_, told]] = world.conversations()
    assert "exited with status 3" in told and "output of check" in told


def test_a_turn_that_ends_in_an_error_parks_and_a_message_continues_it(world):
    world.replies = [Reply(fails=True)]
    target = world.client.run(world.plan(job("j", {**STEP, "interactive": True}))).job()
    assert "turn ended in an error" in target.status().reason
    target.send("Try again")
    assert (target.run.resume().state, world.heard) == ("done", ["Do the task", "Try again"])
