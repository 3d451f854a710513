"""The examples in the manual run, and print what the manual shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.examples import run_examples

from muxcore.testing import require

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The code in the author's guide is a plugin, and is tested with that plugin.
# The README's examples are journeys.
RUNNABLE = [
    page
    for page in PAGES
    if re.search("```(console|python)", page.read_text())
    and page.stem not in ("README", "writing-a-backend")
]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples(sandbox, page):
    require("tmux")
    run_examples(sandbox, page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_demo_shows_a_launch_a_held_message_and_a_run_that_survives():
    done = subprocess.run([sys.executable, ROOT / "docs/demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("project is ready", "status 5", "status 124", "Hello", "built\nshipped"):
        assert f"\n{shown}\n" in done.stdout
