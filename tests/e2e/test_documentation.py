"""The examples in the manual run, and print what the manual shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.examples import run_examples

from muxcore.testing import require

ROOT = Path(__file__).parents[2]
FOLDERS = ("", "docs/", "agents/*/", "backends/*/")
PAGES = sorted(page for where in FOLDERS for page in ROOT.glob(f"{where}*.md"))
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_demo_ends_in_a_report_of_merged_work_and_leaves_nothing(sandbox):
    require("git")
    before = set(sandbox.home.rglob("*"))
    done = subprocess.run([sys.executable, ROOT / "docs/demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    night, morning, last = done.stdout.split("$ muxcore report\n")
    assert "is a stand-in" in night
    assert morning.startswith("plan.toml: 3 merged, 1 parked")
    assert last.startswith("plan.toml: 4 merged")
    assert (set(sandbox.home.rglob("*")), sandbox.processes()) == (before, [])
