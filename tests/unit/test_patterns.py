"""A user's pattern means what it means to Python's `re`, and no text can hold up the search."""

import re
import warnings

import pytest

from muxcore.launches.search import Matcher, compiled

TEXTS = ["café 12\n", "GET /u/{id}\n", "GET /u/x\n", "a]\n", "one\ntwo two\n", "aaa{\n"]


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"^\w+ \d+$", r"\bcafé\b", r"(?<=/u/)x", r"caf(?!e)", r"(\w+) \1", r"one\ntwo"),
        *(r"/u/{id}", r"/u/{i}x", r"/u/x{e<=1}", r"^[[:alpha:]]", r"a{3}{", r"^a{,2}\{"),
        *(r"(?ix) get \s /U", r"\N{DIGIT ONE}2", r"[{:]id", r"[(]{0}a\){0}"),
    ],
)
def test_a_pattern_means_what_it_does_in_python(pattern):
    with warnings.catch_warnings(action="ignore"):
        expected = [bool(re.search(pattern, text, re.MULTILINE)) for text in TEXTS]
    assert [bool(compiled(pattern).search(text)) for text in TEXTS] == expected


@pytest.mark.parametrize("pattern", ["(", "a{999999999}", "((a{999}){999}){999}", "(" * 5000])
def test_a_pattern_that_is_wrong_or_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(ValueError):
        compiled(pattern)


@pytest.mark.parametrize(("last", "found"), [("aa passed\n", True), ("nothing\n", False)])
def test_a_line_that_takes_too_long_hides_no_other_and_is_counted(last, found):
    matcher = Matcher(compiled(r"^(a|aa)+ passed$"))
    matcher.add(f"{'a' * 80}! passed\n{last}")
    while matcher.has_work and not matcher.found:
        matcher.work()
    assert (matcher.found, matcher.gave_up) == (found, not found)
