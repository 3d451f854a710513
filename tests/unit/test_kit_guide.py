"""The backend author's guide must stay true to the code."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

from muxcore import protocol, testing, toolkit

DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "writing-a-backend.md").read_text(encoding="utf-8")
TUTORIAL = GUIDE.partition("## Tutorial")[2]


def lines_of_code(texts):
    return [line for text in texts for line in text.splitlines() if line]


@pytest.mark.parametrize(
    ("language", "files"),
    [("toml", ["pyproject.toml"]), ("python", ["muxcore_screen.py", "test_screen.py"])],
)
def test_the_tutorials_code_adds_up_to_the_plugin(language, files):
    shown = re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE)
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


@pytest.mark.parametrize("name", [name for name in toolkit.__all__ if name.islower()])
def test_the_toolkits_table_gives_each_functions_parameters_with_types(name):
    [shown] = re.findall(rf"^\| `{name}\((.*)\) -> .*` \|", GUIDE, re.MULTILINE)
    assert re.findall(r"(\w+): ", shown) == list(
        inspect.signature(getattr(toolkit, name)).parameters
    )


def test_every_check_names_a_section_of_the_guide():
    checks = [check for name, check in inspect.getmembers(testing.BackendSuite) if "test_" in name]
    assert {check.rule for check in checks} <= set(re.findall(r"^### (.*)", GUIDE, re.MULTILINE))
