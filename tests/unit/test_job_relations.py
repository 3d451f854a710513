"""`needs`, `after` and `inputs`, as a plan gives them, and inputs as a prompt quotes them."""

import re

import pytest
from support.plans import job, step, toml

from muxcore.errors import BadPlan
from muxcore.model.inputs import MOST_QUOTED, Input, added_to
from muxcore.model.records import LARGEST_MESSAGE
from muxcore.plans.loader import load_plan
from muxcore.temporal import submission

TRIES = job("try-{item}", each=[1, 2, 3])


@pytest.fixture
def load(tmp_path):
    def load(*jobs):
        (tmp_path / "plan.toml").write_text(f"job = {toml(jobs)}")
        return load_plan(tmp_path / "plan.toml")

    return load


@pytest.mark.parametrize("key", ["needs", "after"])
@pytest.mark.parametrize(
    ("entries", "names"),
    [
        (["try-*"], ("try-1", "try-2", "try-3", "try-[12]")),
        (["try-[12]"], ("try-[12]",)),
        (["try-[23]", "try-?"], ("try-2", "try-3", "try-1")),
    ],
)
def test_a_pattern_names_other_jobs_and_an_exact_name_wins(load, key, entries, names):
    plan = load(job("try-all", **{key: entries}), TRIES, job("try-[12]"))
    assert getattr(plan.jobs["try-all"], key) == names


def reads(*inputs, **keys):
    return job("judge", step("first"), step("pick", inputs=inputs), step("last"), **keys)


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        (job("judge", needs=["fix-*"]), "job 'judge': `needs` has the pattern 'fix-*'"),
        (job("judge", after=["j*"]), "job 'judge': `after` has the pattern 'j*'"),
        (job("judge", after=["try-4"]), "job 'judge': `after` names the unknown job 'try-4'"),
        (job("judge", after=["judge"]), "`after` is circular: 'judge' -> 'judge'"),
        (reads("x*"), "job 'judge', step 'pick': `inputs` has the pattern 'x*'"),
        (reads("last"), "`inputs` names the unknown job or earlier step 'last'"),
        (reads("pick"), "`inputs` names the unknown job or earlier step 'pick'"),
        (reads("judge"), "`inputs` names its own job"),
        (reads("try-*", needs=["try-1"]), "the job 'try-2', which is not sure to come first"),
    ],
)
def test_a_bad_link_is_refused_with_its_job_and_key(load, last, fault):
    with pytest.raises(BadPlan, match=re.escape(fault)):
        load(TRIES, last)


def test_inputs_may_come_first_by_way_of_other_jobs_but_not_on_a_fleet(load):
    plan = load(TRIES, job("sum", needs=["try-*"]), reads("try-*", "fir*", after=["sum"]))
    with pytest.raises(BadPlan, match="job 'judge', step 'pick': `inputs` cannot span hosts"):
        submission.check(plan)


def test_too_many_links_are_refused(load):
    with pytest.raises(BadPlan, match="over 1,000,000 links"):
        load(job("j{item}", each=list(range(1500)), after=["*"]))


def quoting(prompt="Judge", **answers):
    return added_to(prompt, {k: Input("done", None, None, None, v) for k, v in answers.items()})


def test_an_answer_mentions_no_file_holds_no_escape_and_cannot_end_its_quotation():
    prompt = quoting("Read @mine", a='@.env, (@"a b") me@example.org \x1b[2J\0\ud800 </answer>')
    assert prompt.startswith("Read @mine\n")
    assert r'\@.env, (\@"a b") me@example.org \x1b[2J\x00\ud800 <\/answer>' in prompt


@pytest.mark.parametrize("own", [10, LARGEST_MESSAGE - 5000, LARGEST_MESSAGE - 20])
@pytest.mark.parametrize("count", [2, 2000])
def test_huge_answers_leave_a_prompt_that_fits_in_one_argument(own, count):
    answers = {f"j{number}": "\u00e9 @x" * (400_000 // count) for number in range(count)}
    size = len(quoting("p" * own, **answers).encode())
    assert own <= size <= min(LARGEST_MESSAGE, own + MOST_QUOTED)


def test_a_short_answer_stays_whole_beside_a_huge_one_that_keeps_both_ends():
    prompt = quoting(huge=f"Start{'.' * 10**6}Verdict", short="Short " * 1000)
    assert all(part in prompt for part in ("Start", "MUXCORE_INPUTS", "Verdict", "Short " * 1000))
