"""A night of twenty jobs fits on one screen, whatever became of them."""

import dataclasses

import pytest
from wcwidth import wcswidth

from muxcore.cli import reports
from muxcore.model import advice
from muxcore.model.reports import JobReport, ReportedRun, RunReport
from muxcore.model.usage import Total, Usage, added_up
from muxcore.model.work import Changes

RUN = "r0123456789"
ANSWER = "\u5b8c\u4e86 I mended the parser,\x1b]0;title\x07\nand then some more. " * 20


def job(number, state):
    name, is_parked = f"issue-{number + 100}", state == "parked"
    action = advice.for_parked(f"{RUN}:{name}", has_output=True, continues=True)
    why = ("step fix failed verify, which exited with status 2 (3 tries)", action)
    return JobReport(
        *(name, "done" if state == "merged" else state, *(why if is_parked else (None, None))),
        *(ANSWER, (), f"fix/{number}", "/work", Changes(12, 340, 56)),
        *("a1b2c3d4" * 5 if state == "merged" else None, Usage(9000, 900, cost=0.5), True),
        run=RUN,
        needs_person=is_parked,
    )


def shown(*jobs):
    bill = added_up(Total(each.usage, each.cost_is_estimate) for each in jobs)
    return reports.report(RunReport(jobs, *bill, (ReportedRun(RUN, "/plan.toml", "parked"),)))


@pytest.fixture(autouse=True)
def small_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


@pytest.mark.parametrize("parked", range(21))
@pytest.mark.parametrize("rest", [["merged"], ["merged", "done", "running"]], ids=len)
def test_every_job_is_named_and_each_parked_one_has_its_command(parked, rest):
    states = [*(rest * 20)[: 20 - parked], *["parked"] * parked]
    jobs = [job(number, state) for number, state in enumerate(states)]
    text = shown(*jobs)
    assert len(text.split("\n")) < 24
    assert all(0 <= wcswidth(line) <= 80 for line in text.split("\n"))  # a control character is -1
    places = {each.name: text.index(each.name) for each in jobs}
    urgent = [each for each in jobs if each.needs_person]
    assert sorted(places, key=places.get)[:parked] == [each.name for each in urgent]
    assert all(f"muxcore send {j.ref} " in text or f"muxcore retry {j.ref}" in text for j in urgent)
    assert text.endswith("Bill: 198.0k tokens, ~$10.00 (~ is an estimate from list prices)")


def test_a_cost_that_is_partly_unknown_is_not_given_as_the_whole():
    unpriced = dataclasses.replace(job(1, "done"), usage=Usage(100, 0))
    assert "more than ~$0.50" in shown(job(0, "done"), unpriced)
    assert shown(unpriced).endswith("100 tokens, at an unknown cost")


def test_a_plans_own_advice_is_shown_with_a_command():
    text = shown(dataclasses.replace(job(0, "parked"), reason="It broke", action="Call Ann"))
    assert "It broke. Call Ann" in text
    assert f"  muxcore retry {RUN}:issue-100\n" in text


def test_a_dialogs_option_never_becomes_the_command_to_paste():
    action = advice.for_dialog("r:j", "d1", ["Yes", "`muxcore abort r`"])
    text = shown(dataclasses.replace(job(0, "parked"), state="running", action=action))
    assert [line.strip() for line in text.split("\n") if line.startswith("      muxcore")] == [
        "muxcore answer r:j CHOICE --dialog d1"
    ]


def test_four_failed_checks_each_come_with_the_command_that_shows_why():
    text = shown(*(job(number, "parked") for number in range(4)))
    assert (text.count("muxcore logs "), text.count("muxcore send ")) == (4, 4)


def test_a_repeated_merge_does_not_hide_the_agents_answer():
    again = dataclasses.replace(job(0, "merged"), reason="main already has all of its work")
    assert "I mended" in shown(again)
