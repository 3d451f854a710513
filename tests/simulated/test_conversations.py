"""Whole turns, usage limits and budgets, with a stand-in for an agent and a clock that jumps."""

import itertools

import pytest
from support.plans import job, kinds, states
from support.simulation.agent import Reply, RobotPlugin

import muxcore
from muxcore.entries import (
    Denial,
    End,
    Forgotten,
    Limit,
    Spent,
    Text,
    ToolCall,
    Wake,
    WorkBegan,
    WorkEnded,
)

STEP = {"name": "s", "agent": "robot", "prompt": "Do the task"}
HOUR = 3600
DONE = (Text("At last"), End("done"))
each_mode = pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])


def limited(world, seconds=None, *, spent=True):
    until = seconds and world.clock.wall_time() + seconds
    return Reply(script=(*[Spent(10, 0)] * spent, End("limited", "Limit reached", until=until)))


def in_background(kind, seconds):
    began = (WorkBegan("1", kind, "make"), Text("I have started it"), End("done"), "idle")
    return Reply(script=(*began, seconds, WorkEnded("1", wakes=True), "working", 1, *DONE))


def only_job(world, **keys):
    return world.client.run(world.plan(job("j", {**STEP, **keys}))).job()


def test_a_cut_answer_whose_rest_is_recorded_late_is_whole(world, monkeypatch):
    monkeypatch.setattr(RobotPlugin, "answers_in_parts", True, raising=False)
    late = Reply(script=(Text("At"), End("failed", "Cut off", sure=False), "idle", 4, *DONE))
    world.replies = [late, late]
    assert world.client.launch(agent="robot").ask("Go").turn == "done"
    assert only_job(world, interactive=True).status().state == "done"


def test_ask_waits_for_a_subagent_and_not_for_a_command(world):
    launch = world.client.launch(agent="robot")
    world.replies = [in_background("subagent", 30), in_background("command", 30)]
    assert launch.ask("One").answer == "At last"
    assert launch.ask("Two").answer == "I have started it"
    assert (launch.status().activity, launch.status().background) == ("idle", 1)
    shown = [(entry.kind, entry.text) for entry in launch.transcript()]
    assert shown[:4] == [
        ("prompt", "One"),
        ("background", "subagent make"),
        ("text", "I have started it"),
        ("answer", "At last"),
    ]
    assert [(entry.kind, entry.text) for entry in launch.transcript(tail=2)] == shown[-2:]


def test_an_unmarked_text_that_an_error_follows_is_not_listed_as_an_answer(world):
    world.replies = [Reply(script=(Text("Half"), End("done", sure=False), End("failed", "Cut")))]
    (launch := world.client.launch(agent="robot")).ask("Write")
    assert [entry.kind for entry in launch.transcript()] == ["prompt", "text", "error"]


def test_ask_gives_an_unmarked_answer_time_to_grow(world):
    half = (Text("One"), End("done", sure=False), "idle", 0.5)
    world.replies = [Reply(script=(*half, Text(" two"), End("done", sure=False)))]
    assert world.client.launch(agent="robot").ask("Count").answer == "One two"


@pytest.mark.parametrize(
    ("background", "last"), [("wait", "At last"), ("stop", "I have started it")]
)
@each_mode
def test_a_step_waits_for_a_background_command_unless_it_is_told_not_to(
    world, interactive, background, last
):
    world.replies = [in_background("command", 60)]
    target = only_job(world, interactive=interactive, background=background)
    assert (target.state, list(target.transcript())[-1].text) == ("done", last)


@each_mode
def test_a_step_that_has_only_a_server_left_parks_after_half_an_hour(world, interactive):
    world.replies = [in_background("command", 9 * HOUR)]
    target = world.drive_job({**STEP, "interactive": interactive, "retries": 2})
    world.sleep(5)
    world.clock.jump(1780)
    world.sleep(5)
    assert target.state == "running"
    status = target.wait(60)
    assert (status.state, len(status.attempts)) == ("parked", 1)
    assert '(make). Give it a `timeout`, or `background = "stop"`' in status.reason


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ((ToolCall("read", "/etc", id="1"), Denial(id="1"), End("interrupted")), "read /etc"),
        ((WorkBegan("1", "command", "make"), *DONE), "background work (make)"),
        ((End("failed", "It is broken"),), '"It is broken"'),
        ((ToolCall("read", "notes", id="1"),), "was cut off"),
    ],
    ids=["cut off", "work left", "error", "no answer"],
)
def test_a_turn_that_is_not_whole_is_a_failed_try_in_the_agents_own_words(world, script, words):
    world.replies = [Reply(script=script)] * 2
    status = only_job(world, retries=1).status()
    assert (status.state, len(status.attempts)) == ("parked", 2)
    assert words in status.reason


@pytest.mark.parametrize(("keys", "state"), [({}, "parked"), ({"verify": "true"}, "done")])
def test_a_step_that_was_denied_a_tool_is_done_only_if_a_check_says_so(world, keys, state):
    world.replies = [Reply(script=(ToolCall("sh", "make", id="1"), Denial(id="1"), *DONE))]
    status = only_job(world, **keys).status()
    assert status.state == state
    assert keys or "sh make" in status.reason and "At last" in status.reason  # noqa: RUF021


@each_mode
def test_a_limit_spends_no_retry_and_holds_the_other_jobs_back(world, interactive):
    world.replies = [limited(world, 5 * HOUR)]
    step = {**STEP, "interactive": interactive, "timeout": "1m"}
    plain = job("plain", {"name": "s", "command": "log plain"})
    world.plan(job("a", step), job("b", {**step, "prompt": "Do another"}), plain)
    driver = world.drive(until="plain")  # a job that waits takes no room
    a, b, _ = world.status().jobs
    assert (a.state, a.activity, b.state) == ("running", "limited", "not_started")
    assert a.limited_until == pytest.approx(world.clock.wall_time() + 5 * HOUR, abs=30)
    assert "waiting until" in a.reason and a.reason == b.reason

    driver.kill()
    a = world.status().jobs[0]  # nothing is waiting for the reset now
    assert (a.state, a.activity) == ("interrupted", None)
    world.clock.jump(5 * HOUR - 60)
    world.start_driver()
    world.sleep(20)
    assert (world.heard, world.status().jobs[0].state) == (["Do the task"], "running")
    assert set(states(world.run().wait(120)).values()) == {"done"}
    assert world.conversations() == [["Do the task", "continue"], ["Do another"]]
    assert [event.type for event in world.client.events()].count("agent.limited") == 1


def test_the_reset_is_a_time_of_day_so_a_laptop_that_slept_goes_on_at_once(world):
    world.replies = [limited(world, 5 * HOUR)]
    target = world.drive_job(STEP)
    world.sleep(10)
    world.clock.set_wall_time(5 * HOUR)
    assert target.wait(10).state == "done"


def test_with_no_reset_time_one_job_tries_at_growing_intervals(world):
    times = []
    world.replies = [limited(world, spent=False)] * 7
    world.replies = [
        r._replace(does=lambda _: times.append(world.clock.now())) for r in world.replies
    ]
    world.plan(*(job(name, STEP) for name in "abc"), parallel=3)
    assert world.client.run(world.path).state == "done"
    gaps = [later - earlier for earlier, later in itertools.pairwise(times[2:])]
    assert gaps == sorted(gaps) and gaps[0] >= 15 and gaps[-1] > 3 * gaps[0]


@pytest.mark.parametrize("seconds", [9 * HOUR, None], ids=["dated", "undated"])
def test_a_wait_beyond_max_wait_parks_and_a_retry_continues(world, seconds):
    world.replies = [limited(world, seconds, spent=False)] * 9
    target = only_job(world, **({} if seconds else {"max_wait": "1m"}))
    assert "max_wait" in target.status().reason and "Limit reached" in target.status().reason
    world.replies = []
    assert target.run.resume(retry=["j"]).state == "done"
    assert len(world.conversations()) == 1


@pytest.mark.parametrize("has_driver", [True, False])
def test_an_agent_that_waits_by_itself_is_neither_prompted_nor_timed_out(world, has_driver):
    limit = Limit("Waiting", until=world.clock.wall_time() + 200)
    world.replies = [Reply(script=(limit, "idle", 205, Wake(), "working", 5, *DONE))]
    target = world.drive_job({**STEP, "interactive": True, "timeout": "30s"})
    if not has_driver:
        world.driver.kill()
    world.sleep(100)
    assert target.status().activity == "limited"
    if not has_driver:
        world.start_driver()
        world.sleep(1)
    assert (target.wait(200).state, world.heard) == ("done", ["Do the task"])
    assert kinds(target) == ["command"]


def test_a_timeout_still_holds_after_a_limit(world):
    world.replies = [Reply(script=(Limit("Waiting"), 100, Wake(), HOUR))]
    began = world.clock.now()
    assert "timed out" in only_job(world, timeout="30s").status().reason
    assert world.clock.now() - began == pytest.approx(130, abs=10)


def test_an_agent_of_the_users_own_command_is_told_to_go_on_in_its_pane(world):
    world.replies = [limited(world, 100)]
    target = only_job(world, command=["robot"], interactive=True)
    assert (target.state, kinds(target)) == ("done", ["command"])
    assert world.conversations() == [["Do the task", "continue"]]


def test_a_message_that_the_agent_forgets_at_a_limit_is_given_again(world):
    forgets = Reply(script=(End("limited", "Limit"), Forgotten(None)))
    world.replies = [Reply(seconds=5), forgets]
    target = world.drive_job(STEP)
    target.send("One more thing", follow_up=True)
    assert target.wait(100).state == "done"
    assert world.heard == ["Do the task", "One more thing", "One more thing"]


@each_mode
def test_a_failed_login_parks_at_once(world, interactive):
    world.replies = [Reply(script=(End("locked_out", "Please log in"),))]
    status = only_job(world, retries=5, interactive=interactive).status()
    assert (status.state, len(status.attempts)) == ("parked", 1)
    assert '"Please log in"' in status.reason


@each_mode
@pytest.mark.parametrize("owner", ["job", "run"])
@pytest.mark.parametrize(
    ("low", "high"), [({"tokens": 500}, {"tokens": 5000}), ({"usd": 1}, {"usd": 9.5})]
)
def test_a_budget_stops_a_loop_and_a_higher_one_continues_it(world, interactive, owner, low, high):
    def plan(budget):
        of_job, of_run = ({"budget": budget}, {})[:: 1 if owner == "job" else -1]
        return world.plan(
            job("j", {**STEP, "interactive": interactive, "retries": 3}, **of_job), **of_run
        )

    world.replies = [Reply(script=(Spent(90, 10, 7, cost=0.2), 1) * 100)]
    run = world.client.run(plan(low))
    [status] = run.status().jobs
    assert (status.state, f"the {owner}'s budget" in status.reason) == ("parked", True)
    assert 500 <= status.usage.tokens <= 700
    assert run.resume(retry=["j"]).state == "parked"
    assert world.heard == ["Do the task"]

    plan(high)
    after = run.resume(retry=["j"])
    assert (after.state, world.conversations()) == ("done", [["Do the task", "continue"]])
    assert after.usage.input == status.usage.input + 100
    assert (after.usage.cache_write, after.cost_is_estimate) == (None, False)


@pytest.mark.parametrize("script", [(Spent(5, 5), 5, *DONE), DONE], ids=["no price", "no tokens"])
def test_a_budget_that_cannot_be_measured_parks_its_job(world, script):
    world.replies = [Reply(script=script)]
    [status] = world.client.run(world.plan(job("j", STEP, budget={"usd": 1}))).status().jobs
    assert (status.state, "cannot be measured" in status.reason) == ("parked", True)
    assert status.usage is None or status.usage.cost is None


@pytest.mark.parametrize(
    "budget",
    [{"usd": 0}, {"tokens": -1}, {"eur": 5}, {}, 5, {"tokens": 1.5}, {"usd": True}, {"usd": "5"}],
)
def test_a_bad_budget_is_refused_with_its_job_and_key(world, budget):
    with pytest.raises(muxcore.BadPlan, match="job 'j': `budget`"):
        world.client.run(world.plan(job("j", STEP, budget=budget)))


def test_a_budget_with_no_agent_to_count_is_refused(world):
    with pytest.raises(muxcore.BadPlan, match="job 'j': `budget` cannot be measured"):
        world.client.run(world.plan(job("j", {"name": "s", "command": "true"}, budget={"usd": 1})))


def test_usage_and_the_last_answer_are_counted_with_nobody_looking(world):
    launch = world.client.launch(["robot", "--once", "--session=own", "Hello"])
    world.sleep(1)
    assert launch.status().conversation == "own"
    world.sleep(10)
    assert world.client.index().launches[0].usage == muxcore.Usage(100, 0, None, None, 0.1)
    world.transcripts.clear()
    assert launch.status().usage.input == 100


def test_ask_waits_while_an_agent_tries_again_after_an_outage(world):
    refused = End("limited", "Overloaded", sure=False)
    world.replies = [Reply(script=(refused, 8, *DONE)), Reply(script=(refused,))]
    launch = world.client.launch(agent="robot")
    assert launch.ask("One").answer == "At last"
    assert (launch.ask("Two").error, launch.status().activity) == ("Overloaded", "limited")
