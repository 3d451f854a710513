"""Usage limits are waited out, and budgets are kept, with real agents."""

import time

import pytest
from support.harness import FULL, Harness
from support.plans import job, states

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import LockOut, Refuse, Run, Say, Tokens

SLOW = 300
MODES = pytest.mark.parametrize("interactive", [False, True], ids=["one-shot", "interactive"])


@pytest.mark.sample("claude-one-shot", "codex-interactive", "pi-one-shot")
@MODES
def test_a_night_goes_on_after_a_limit_although_its_driver_is_killed(stage, interactive):
    harness, model = Harness(stage.sandbox), stage.model
    stage.configure()
    names = ["a", "b", "c", "d"][: 4 if FULL else 3]
    calls = [model.route(f"task-{n}", Run("true", hold=True), Say("Done")) for n in names]
    steps = {name: stage.step(f"Do task-{name}", interactive=interactive) for name in names}
    jobs = [job(name, step, cwd=str(stage.work)) for name, step in steps.items()]
    jobs[-1]["needs"], jobs = ["gate"], [*jobs, job("gate", {"name": "s", "command": "hold go"})]
    run = muxcore.up(harness.plan(*jobs, parallel=5, backend="tmux"))
    wait_until(lambda: all(call.reached.is_set() for call in calls[:-1]), "their turns", SLOW)

    model.refusal = Refuse(until=time.time() + 3600)
    has_reset = "reset time" in stage.program.FEATURES
    if has_reset or hasattr(stage.program, "SLEEPS_UNTIL_RESET"):
        model.refusal.until = time.time() + getattr(stage.program, "SHORTEST_LIMIT", 30)
    for call in calls:
        call.release()

    def waiting():
        return all(each.activity == "limited" for each in run.status().jobs[: len(names) - 1])

    wait_until(waiting, "the jobs to be limited", SLOW)
    harness.release("go")
    wait_until(lambda: "usage limit" in (run.job(names[-1]).status().reason or ""), "it to be held")
    assert run.job("a").state == "running"
    precision = getattr(stage.program, "LIMIT_PRECISION", 5) if interactive else 5
    if has_reset and (interactive or not hasattr(stage.program, "RESET_ON_SCREEN_ONLY")):
        until = wait_until(lambda: run.job("a").status().limited_until, "the time of the reset")
        assert until == pytest.approx(model.refusal.until, abs=precision)
    harness.kill_driver(run.job("a"))
    muxcore.up(harness.path)
    if not has_reset:
        model.refusal = None

    assert set(states(run.wait(SLOW)).values()) == {"done"}, run.status()
    assert len(model.refused) <= 5 * len(names)
    assert not any(f"task-{names[-1]}" in "".join(request.prompts) for request in model.refused)
    for name in names:
        last = [each for each in model.requests if f"task-{name}" in "".join(each.prompts)][-1]
        assert "".join(last.prompts).count("task-") == 1
        assert len(last.prompts) <= 3  # an agent that goes on by itself is not prompted as well
    assert "agent.limited" in [event.type for event in muxcore.events(run.id)]


@pytest.mark.sample("claude", "gemini")
def test_a_launch_at_a_limit_says_so(stage):
    stage.start()
    stage.model.refusal = Refuse(until=time.time() + 3600)
    stage.launch.send("Do the task")
    status = stage.reach("limited")
    if "reset time" in stage.program.FEATURES:
        assert status.limited_until == pytest.approx(stage.model.refusal.until, abs=90)


@pytest.mark.sample("claude-key", "codex-balance")
@pytest.mark.parametrize("balance", [False, True], ids=["key", "balance"])
def test_a_failed_login_or_an_empty_balance_parks_at_once_in_the_agents_words(stage, balance):
    harness = Harness(stage.sandbox)
    stage.configure()
    stage.model.refusal = LockOut(balance=balance)
    plan = harness.plan(job("j", stage.step(retries=3), cwd=str(stage.work)), backend="tmux")
    [parked] = muxcore.up(plan).wait(SLOW).jobs
    assert (parked.state, len(parked.attempts)) == ("parked", 1)
    assert ': "' in parked.reason


@pytest.mark.sample("claude-one-shot", "pi-interactive")
@MODES
def test_a_looping_agent_is_stopped_at_its_budget_and_goes_on_with_a_higher_one(stage, interactive):
    harness, model = Harness(stage.sandbox), stage.model
    stage.configure()

    def plan(tokens):
        step = stage.step(interactive=interactive, retries=2)
        looping = job("j", step, cwd=str(stage.work), budget={"tokens": tokens})
        return harness.plan(looping, backend="tmux")

    tokens = Tokens(990, 10)
    model.default = lambda _: Run(f"echo {len(model.requests)}", tokens=tokens, late=0.3)
    run = muxcore.up(plan(3000))
    [parked] = run.wait(SLOW).jobs
    assert (parked.state, "budget of 3,000 tokens" in parked.reason) == ("parked", True)
    assert 3 <= len(model.requests) <= 8

    model.default = lambda _: Say("Done")
    plan(50_000)
    run.job().retry()
    assert run.job().wait(SLOW).state == "done"
    assert [prompt.strip() for prompt in stage.heard] == ["Do the task", "continue"]
