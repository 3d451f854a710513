"""C1: a restored or woken agent continues its own conversation, and never beside itself."""

import contextlib
import itertools
import os
import random

import pytest
from support.harness import FULL
from support.simulation.agent import Reply, RobotPlugin, robot

import muxcore
from muxcore.agents.activity import Look
from muxcore.entries import End, Limit, Prompt, Text, WorkBegan
from muxcore.testing import wait_until


@pytest.fixture(autouse=True)
def no_shared_lock(monkeypatch):
    """Python 3.11 has one lock for a cached property, which a killed stand-in would keep."""
    monkeypatch.setattr(vars(Look)["transcript"], "lock", contextlib.nullcontext(), raising=False)


def talked_to(world, name="it", argv=("robot",), **options):
    launch = world.client.launch(argv, name=name, **options)
    launch.ask(f"hello {name}")
    return launch


def robots(world):
    return [process for process in world.machine.living() if process.argv[0] == "robot"]


def forbid_twins(world):
    """Returns the conversations in which a robot started while another was in it."""
    sessions, twins = {}, []

    def watched(world, process, *words):
        session = next((word for word in words if word.startswith("--session=")), None)
        session = session or f"--session=process-{process.pid}"
        if session in sessions and sessions[session].is_alive:
            twins.append(session)
        sessions[session] = process
        return robot(world, process, *words)

    world.programs["robot"] = watched
    return twins


# Restoring


def test_a_lost_agent_comes_back_with_its_flags_and_usage_and_without_its_prompt(world):
    launch = world.client.launch(["robot", "--quiet", "first task"], name="it")
    lost = launch.wait(until=["idle"])
    world.machine.reboot()
    assert f"muxcore restore {lost.id}" in launch.status().action
    [back] = world.client.restore()
    assert robots(world)[0].argv == ["robot", f"--session={lost.conversation}", "--quiet"]
    assert (world.heard, launch.status().id, world.client.get("it").id) == (
        ["first task"], back.id, back.id
    )  # fmt: skip
    launch.ask("second")
    assert world.conversations() == [["first task", "second"]]
    assert [(each.id, each.usage.input) for each in world.client.index().launches] == [
        (back.id, 200)
    ]
    old, _ = world.client.index(all=True).launches
    assert (old.state, old.restored_as, old.usage, old.action) == ("lost", back.id, None, None)
    assert world.client.restore() == []


def test_five_restores_at_once_start_one_process(world):
    talked_to(world)
    world.machine.reboot()
    callers = [world.start(lambda client: client.restore("it")[0].id) for _ in range(5)]
    assert len({caller.wait() for caller in callers}) == len(robots(world)) == 1


def test_many_come_back_a_few_at_a_time_and_a_failure_stops_no_other(world):
    launches = [talked_to(world, f"a{number}") for number in range(8)]
    del world.transcripts[launches[0].status().conversation]
    world.machine.reboot()
    restorer, most = world.start(lambda client: client.restore()), 0
    while restorer.is_alive:
        most = max(most, sum("starting" in each.terminal.text for each in robots(world)))
        world.sleep(0.1)
    with pytest.raises(muxcore.Refused, match=r"a0.*is gone"):
        restorer.wait()
    assert (len(robots(world)), most) == (7, 3)


def test_a_built_command_keeps_its_permissions_and_takes_its_variables_from_the_caller(world):
    talked_to(world, argv=(), agent="robot", permissions="read", env={"TOKEN": "hunter2"})
    world.machine.reboot()
    with pytest.raises(muxcore.Refused, match=r"Set TOKEN.* restore \w+ --env TOKEN`"):
        world.client.restore("it")
    files = (path for path in world.state_dir.glob("launches/*/*") if path.is_file())
    assert not any(b"hunter2" in path.read_bytes() for path in files)
    world.client.restore("it", env={"TOKEN": "new"})
    [process] = robots(world)
    assert ("--may=read" in process.argv, process.env["TOKEN"]) == (True, "new")


def lose_record(world, status):
    del world.transcripts[status.conversation]


def lose_directory(_world, status):
    os.rmdir(status.cwd)


def open_by_hand(world, status):
    world.machine.spawn(["robot", f"--session={status.conversation}"], lambda _: world.sleep(99))


def open_in_a_launch(world, status):
    world.client.launch(["robot", f"--session={status.conversation}"], cwd=status.cwd)


@pytest.mark.parametrize("is_asleep", [False, True])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lose_record, "record.*is gone"),
        (lose_directory, "directory.*is gone"),
        (open_by_hand, "process .* has its conversation open"),
        (open_in_a_launch, "launch .* has its conversation open"),
    ],
)
def test_what_cannot_go_on_is_refused_and_nothing_starts(world, harm, cause, is_asleep):
    (world.home / "work").mkdir()
    launch = talked_to(world, cwd="work")
    before = launch.sleep() if is_asleep else launch.abort()
    harm(world, before)
    terminals = len(world.machine.terminals)
    with pytest.raises(muxcore.Refused, match=cause):
        launch.send("more") if is_asleep else launch.restore()
    assert (len(world.machine.terminals), launch.state) == (terminals, before.state)


def test_a_jobs_launch_and_a_launch_with_no_stored_command_are_refused(world):
    launch = talked_to(world)
    (world.state_dir / "launches" / launch.id / "recipe").unlink()
    world.replies = [Reply(seconds=99)]
    step = world.drive_job({"agent": "robot", "prompt": "work", "interactive": True}).launch()
    world.machine.reboot()
    with pytest.raises(muxcore.Refused, match="belongs to job"):
        step.restore()
    with pytest.raises(muxcore.Refused, match=r"^[^\n]*version 0\.1[^\n]*$"):
        world.client.restore()
    assert robots(world) == []


def goes_blank(world, process, *_):
    del process.argv[1:]
    return robot(world, process)


def goes_to_work(world, process, *words):
    world.replies = [Reply(seconds=99)]
    return robot(world, process, *words, "an old goal")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(goes_blank, "did not go on"), (goes_to_work, "no prompt"), (lambda *_: 7, "status 7")],
)
def test_an_agent_that_does_not_arrive_is_ended_and_can_be_woken_later(world, fault, cause):
    launch = talked_to(world)
    launch.sleep()
    world.programs["robot"] = fault
    with pytest.raises(muxcore.MuxcoreError, match=cause):
        launch.ask("lost words")
    assert (robots(world), world.terminals(), world.client.get("it").state) == ([], [], "asleep")
    world.programs["robot"] = robot
    assert launch.ask("again").answer == "Done"
    assert "lost words" not in world.heard


def test_a_blank_agent_gets_no_message_although_its_waker_was_killed(world):
    launch = talked_to(world)
    launch.sleep()
    world.programs["robot"] = goes_blank
    waker = world.start(lambda client: client.restore("it"))
    world.find("robot")
    waker.kill()
    with pytest.raises(muxcore.MuxcoreError):
        launch.send("lost words")
    assert (world.heard, robots(world), launch.state) == (["hello it"], [], "asleep")


@pytest.mark.parametrize("verb", ["sleep", "restore"])
def test_a_caller_killed_at_each_effect_leaves_one_agent_that_answers(world, verb):
    twins, launch = forbid_twins(world), talked_to(world)
    for effects in itertools.count(0, 1 if FULL else 5):
        if verb == "restore":
            launch.sleep()
        caller = world.start(lambda client: getattr(client, verb)("it"))
        caller.effects_left = effects
        caller.wait()
        assert launch.ask(f"after {effects}").answer == "Done"
        assert (len(robots(world)), len(world.conversations()), twins) == (1, 1, [])
        if caller.status == 0:
            break
    assert effects > 3


# Sleeping


def test_ten_sleeping_agents_hold_no_process_and_no_pane_and_outlast_prune_and_a_reboot(world):
    launches = [talked_to(world, f"a{number}") for number in range(10)]
    assert world.client.sleep(idle="1h") == []
    world.clock.jump(3600)
    assert len(world.client.sleep(idle="1h")) == 10
    assert (world.machine.living(), world.terminals()) == ([world.machine.test], [])
    assert world.client.prune(close=True) == []
    with pytest.raises(muxcore.Refused, match="asleep"):
        world.client.prune(refs=["a0"])
    with pytest.raises(muxcore.Refused, match="asleep"):
        world.client.launch(["true"], name="a0")
    world.machine.reboot()
    assert (world.client.restore(), launches[0].wait(until=["idle"]).state) == ([], "asleep")
    assert launches[0].ask("more").answer == "Done"


def test_keys_events_and_prune_follow_an_agent_that_was_woken(world):
    launch = world.client.launch(["robot"], name="it")
    world.replies = [Reply("The first")]
    launch.ask("one", key="k")
    launch.sleep()
    launch.send("one", key="s")
    launch.wait(until=["idle"])
    launch.sleep()
    assert (launch.send("one", key="s").state, launch.state) == ("delivered", "asleep")
    assert (launch.ask("one", key="k").answer, world.heard) == ("The first", ["one", "one"])
    assert len(list(world.client.events(launch.id, only=["launch.woken"]))) == 2
    assert world.client.prune(close=True) == []
    launch.abort()
    assert len(world.client.prune(close=True)) == 3
    assert list(world.state_dir.glob("launches/*")) == []


def after(*entries):
    return Reply(script=(*entries, Text("Done"), End("done")))


@pytest.mark.parametrize(
    ("reply", "keys", "cause"),
    [
        (Reply(), "x", "draft"),
        (Reply(dialog="May I?"), "", "dialog"),
        (Reply(seconds=99), "", "working"),
        (after(WorkBegan("1", "command")), "", "background"),
        (after(WorkBegan("1", "subagent")), "", "working"),
        (after(Prompt("next", how="queued")), "", "queue"),
        (Reply(script=(Limit("Wait"),)), "", "limit"),
    ],
)
def test_an_agent_with_something_to_lose_is_not_put_to_sleep(world, reply, keys, cause):
    launch = talked_to(world)
    world.replies = [reply]
    launch.send("go")
    world.sleep(5)
    world.terminals()[0].type(keys)
    world.sleep(0.1)
    assert world.client.sleep() == []
    with pytest.raises(muxcore.Refused, match=cause):
        launch.sleep()
    assert len(robots(world)) == 1


def test_an_agent_that_has_left_a_server_behind_is_not_put_to_sleep(world):
    launch = talked_to(world)
    world.machine.spawn(["server"], lambda _: world.sleep(99), env=robots(world)[0].env)
    with pytest.raises(muxcore.Refused, match=r"\(server\) in the background"):
        launch.sleep()


@pytest.mark.parametrize("seed", range(40 if FULL else 4))
def test_sleep_send_ask_and_kills_race_each_other(world, seed):
    chance, twins, told = random.Random(seed), forbid_twins(world), {}
    talked_to(world)

    def call(verb, text):
        def work(client):
            with contextlib.suppress(muxcore.MuxcoreError):
                if verb in ("sleep", "restore"):
                    getattr(client, verb)("it")
                else:
                    told[text] = "cut off"
                    try:
                        told[text] = getattr(client.get("it"), verb)(text, timeout=30).state
                    except muxcore.MuxcoreError as error:
                        told[text] = "delivered" if "was delivered" in str(error) else "refused"

        return world.start(work)

    callers = []
    for number in range(30):
        verb = chance.choice(["sleep"] * 4 + ["send", "ask"] * 2 + ["restore", "kill"])
        if verb != "kill":
            callers.append(call(verb, f"message-{number}."))
            callers[-1].effects_left = chance.choice([None, None, None, chance.randrange(30)])
        elif robots(world):
            chance.choice([robots(world)[0].kill, robots(world)[0].terminal.close])()
        world.sleep(chance.choice([0, 0, 0.01, 0.03, 0.3, 3]))
    for caller in callers:
        caller.wait()
    for text, state in told.items():
        times = "".join(world.heard).count(text)
        assert times in {"delivered": [1], "refused": [0]}.get(state, [0, 1]), (text, state)
    assert (twins, len(world.conversations())) == ([], 1)


def test_a_message_that_meets_a_sleep_at_any_moment_arrives_once(world):
    launch = talked_to(world)
    for number, lead in enumerate([0, 0.005, 0.01, 0.02, 0.05] * 2):
        verbs = [lambda c: c.sleep(), lambda c, n=number: c.get("it").ask(f"{n}").answer]
        first = world.start(verbs[number // 5])
        world.sleep(lead)
        assert "Done" in (world.start(verbs[1 - number // 5]).wait(), first.wait())
        launch.restore() if launch.state == "asleep" else None
        wait_until(lambda: launch.status().activity == "idle", "the robot")
    assert world.conversations() == [["hello it", *map(str, range(10))]]


def test_an_agent_that_may_be_in_another_conversation_is_not_put_to_sleep(world, monkeypatch):
    """Only its command names its conversation, and a robot's screen never shows one."""
    named = RobotPlugin.transcript
    monkeypatch.setattr(
        RobotPlugin,
        "transcript",
        lambda self, process: named(self, process) if process.argv[1:] else None,
    )
    with pytest.raises(muxcore.Refused, match="may be in another"):
        talked_to(world, argv=("robot", "--session=one")).sleep()
    assert len(robots(world)) == 1
