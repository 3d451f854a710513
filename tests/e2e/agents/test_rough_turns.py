"""Whole turns and true usage, on a model that is as rough as a real one."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.agent_stage import counts
from support.harness import FULL, Harness, cli, files_under
from support.plans import job, kinds

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.mock_model import Background, Delegate, Run, Say

SLOW = 240
TABLE = "Do not merge.\n\n| file | why |\n| --- | --- |\n| a.py | " + "it breaks the build " * 9
QUOTES = "It showed `⠋ Working... (esc to cancel, 3s)` and (esc to interrupt)\n\n⠙ Working..."
KINDS = ["subagents", "compaction", "tool", "quotes", "table", "same", "late"]


def script_turn(stage, marker, kind):
    """The replies to the prompt that holds `marker`. Returns the final answer."""
    answer = {"same": "LGTM", "table": f"{TABLE}| {marker}", "quotes": f"{marker} {QUOTES}"}
    answer = answer.get(kind, f"The answer to {marker}")
    final = Say(answer, late=1.2 if kind == "late" else 0.15)
    if kind == "subagents" and kind in stage.program.FEATURES:
        task = marker.replace("turn", "task")
        stage.model.route(task, Say(f"Findings of {task}", seconds=1.5))
        stage.model.route(marker, Delegate(f"Look into {task}"))
        stage.model.route(marker, *stage.program.after_delegating(final))
    elif kind in ("tool", "compaction"):
        fills = kind == "compaction" and kind in stage.program.FEATURES
        stage.model.route(marker, Run("true", preface="First a check.", fills_context=fills), final)
    else:
        stage.model.route(marker, final)
    return answer


def test_two_agents_in_one_folder_each_give_their_own_final_answer(stage):
    stage.configure()
    pair = []
    for _ in range(2):  # in turn, as two that set up their files at once can both fail
        stage.launch = muxcore.launch(agent=stage.name, permissions="all", cwd=stage.work)
        stage.reach("idle")
        pair.append(stage.launch)
    order = random.Random(1)
    plan = order.choices(KINDS, k=92 if FULL else 0) + order.sample(KINDS, len(KINDS))

    def converse(side):
        first = pair[side].ask("Who are you?", timeout=SLOW).answer
        for number, kind in list(enumerate(["same", *plan]))[side::2]:
            answer = script_turn(stage, marker := f"turn-{number}-", kind)
            got = pair[side].ask(f"Do {marker}", timeout=SLOW)
            assert (got.answer or "").strip() == answer, (kind, got, pair[side].capture())
        return first

    stage.model.route("Who are you?", Say("I am one"), Say("I am the other"))
    with ThreadPoolExecutor() as pool:
        names = list(pool.map(converse, (0, 1)))
    assert sorted(names) == ["I am one", "I am the other"]
    for launch, name in zip(pair, names, strict=True):
        assert name in [entry.text for entry in launch.transcript() if entry.kind == "answer"]

    for launch in pair if getattr(stage.program, "COUNTS_AT_EXIT", False) else ():
        assert launch.status().usage.cost > 0
        launch.send(stage.program.QUIT)
        launch.wait(SLOW)

    def usages():
        return counts(*(launch.status().usage for launch in pair))

    wait_until(lambda: usages() == stage.reported(), f"{stage.reported()}, not {usages()}", 20)
    statuses = [launch.status() for launch in pair]
    assert all(status.usage.cost > 0 for status in statuses)
    assert None is not statuses[0].conversation != statuses[1].conversation
    pair[0].abort(close=True)
    assert names[0] in cli("transcript", pair[0].id).stdout


@pytest.mark.sample("claude", "pi")
def test_the_same_first_prompt_at_once_is_answered_from_each_agents_own_record(stage):
    pair = [stage.start(), stage.start()]
    stage.model.script(Say("Left is right"), Say("Up is down"))
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda each: each.ask("Review", timeout=SLOW).answer, pair))
    assert sorted(answers) == ["Left is right", "Up is down"]
    for launch, answer in zip(pair, answers, strict=True):
        wait_until(lambda: answer in launch.capture(), "its screen to agree")  # noqa: B023


@pytest.mark.sample("claude")
def test_a_step_waits_for_the_build_that_its_agent_put_in_the_background(stage):
    stage.need("background")
    harness = Harness(stage.sandbox)
    stage.configure()
    build = "while [ ! -e go ]; do sleep 0.1; done; touch built"
    interim = Say("I will go on once it has built.")
    stage.model.script(Background(build), interim)
    plan = harness.plan(job("j", stage.step(interactive=True), cwd=str(stage.work)), backend="tmux")
    target = muxcore.up(plan).job()
    wait_until(interim.reached.is_set, "the interim answer", SLOW)
    status = target.launch().wait(SLOW, idle="3s")
    assert (status.state, status.activity, status.background) == ("running", "idle", 1)
    (stage.work / "go").touch()
    assert (target.wait(SLOW).state, stage.made("built")) == ("done", True)


@pytest.mark.sample("claude", "codex")
def test_an_answer_that_is_cut_off_is_whole_or_has_failed(stage):
    stage.start()
    stage.model.script(Say("The first half", is_cut=True))
    stage.model.default = lambda request: Say(" and the rest")
    got = stage.launch.ask("Write a lot", timeout=SLOW)
    assert got.turn == "failed" or (got.answer or "").endswith("the rest"), got


@pytest.mark.sample("claude", "codex", "opencode")
def test_a_jobs_usage_has_every_try_and_outlives_the_agents_files(stage):
    harness = Harness(stage.sandbox)
    stage.configure()
    script_turn(stage, "turn-1-", "subagents")
    script_turn(stage, "check failed", "compaction")
    check = "test -e checked || { touch checked; echo 'The check' 'failed'; false; }"
    step = stage.step("Do turn-1-", verify=check, retries=1, on_fail="continue")
    run = muxcore.up(harness.plan(job("j", step, cwd=str(stage.work)), backend="tmux"))
    [done] = run.wait(SLOW).jobs
    assert (done.state, kinds(run.job())) == ("done", ["command", "verify", "continue", "verify"])
    assert counts(done.usage) == stage.reported()
    for path in files_under(stage.sandbox.home):
        if path.suffix in (".jsonl", ".db") and not path.name.startswith("journal"):
            path.unlink()
    assert run.status().usage == run.job().status().usage == done.usage
