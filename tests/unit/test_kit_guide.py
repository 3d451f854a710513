"""The backend author's guide must stay true to the code."""

import dataclasses
import re
from pathlib import Path

import pytest

from muxcore import protocol, testing, toolkit

DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "writing-a-backend.md").read_text(encoding="utf-8")


def lines_of_code(texts):
    return [line for text in texts for line in text.splitlines() if line]


@pytest.mark.parametrize(
    ("language", "files"),
    [("toml", ["pyproject.toml"]), ("python", ["muxcore_screen.py", "test_screen.py"])],
)
def test_the_tutorials_code_adds_up_to_the_plugin(language, files):
    shown = re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)
    real = [(DOCS / "muxcore-screen" / name).read_text(encoding="utf-8") for name in files]
    assert lines_of_code(shown) == lines_of_code(real)


def test_the_reference_names_all_that_an_author_can_use():
    kinds = [kind for kind in vars(protocol).values() if isinstance(kind, type)]
    own = [kind for kind in kinds if kind.__module__ == protocol.__name__]
    names = [*toolkit.__all__, *testing.__all__]
    for kind in own:
        if dataclasses.is_dataclass(kind):
            names += [field.name for field in dataclasses.fields(kind)]
        else:
            names += [name for name in vars(kind) if not name.startswith("_")]
    quoted = " ".join(re.findall(r"`([^`\n]+)`", GUIDE))
    assert [name for name in names if not re.search(rf"\b{name}\b", quoted)] == []
