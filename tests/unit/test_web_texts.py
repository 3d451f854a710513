"""How the web page reads a diff, and how much of a dialog it shows above its buttons."""

import pytest
from markupsafe import Markup, escape

from muxcore.web import diffs
from muxcore.web.items import Item

DIFF = """\
diff --git a/a b.py b/a b.py
index 1..2 100644
--- a/a b.py
+++ b/a b.py
@@ -7,3 +7,3 @@ def f():
 same = "<b>"
--- a comment
+++ counter\r
\\ No newline at end of file
diff --git "a/caf\\303\\251" "b/caf\\303\\251"
old mode 100644
diff --git old name new
rename from old name
rename to new
"""


def listed(files):
    return [
        (file.name, line.kind, line.number, Markup(escape(line.text)).striptags())
        for file in files
        for line in file.lines
    ]


def test_a_diff_becomes_files_of_numbered_lines():
    files, _ = diffs.parse(DIFF, diffs.Place())
    assert listed(files)[1:] == [
        ("a b.py", "same", 7, 'same = "<b>"'),
        ("a b.py", "del", None, "-- a comment"),
        ("a b.py", "add", 8, "++ counter"),
        ("a b.py", "note", None, "No newline at end of file"),
        ("café", "note", None, "old mode 100644"),
        ("new", "note", None, "rename from old name"),
    ]
    assert "<i class=s>&#34;&lt;b&gt;&#34;</i>" in files[0].lines[1].text


@pytest.mark.parametrize("count", range(1, 11))
def test_a_page_may_end_after_any_line(count):
    lines = DIFF.splitlines(keepends=True)
    first, place = diffs.parse("".join(lines[:count]), diffs.Place())
    second, _ = diffs.parse("".join(lines[count:]), place)
    assert listed(first + second) == listed(diffs.parse(DIFF, diffs.Place())[0])


def test_the_rest_of_a_line_that_is_longer_than_a_page_keeps_its_kind():
    _, place = diffs.parse("+long", diffs.Place("f", 3))
    assert listed(diffs.parse("-er\n", place)[0]) == [("f", "add", 3, "-er")]


@pytest.mark.parametrize(
    ("dialog", "is_shortened"),
    [
        ("Run it?\n> 1. Yes\n  2. No\n\nesc to cancel", True),
        ("Run it?\n\n  Yes\n\u25cf No", True),
        ("Run it?\n> 1. Yes\n     and delete it all\n  2. No", False),
        ("Run it?\n  1. Yes\n  2. No\nrm -rf work\n> Yes   No", False),
    ],
)
def test_only_what_the_buttons_repeat_is_left_out_of_a_dialog(dialog, is_shortened):
    item = Item(*[None] * 11, dialog=dialog, options=("Yes", "No"))
    assert item.question == ("Run it?" if is_shortened else dialog)
