"""The manual's reference says what the code has: all of it, and no more."""

import dataclasses
import re
import typing
from pathlib import Path

import pytest

import muxcore
from muxcore import aio
from muxcore.cli.parser import VERBS, arguments_of, load
from muxcore.model import documents
from muxcore.model.events import event_types


def rows(page, heading):
    """The cells of the table under a heading."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    section = text.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")][2:]


def quoted(*cells):
    return [word for cell in cells for word in re.findall(r"`([^`]+)`", cell)]


def fields(document):
    return [field.name for field in dataclasses.fields(document)]


def test_verbs():
    assert sorted(quoted(*(row[0] for row in rows("cli.md", "Verbs")))) == sorted(VERBS)


def test_the_flags_of_launch():
    listed = {flag.split()[0] for flag in quoted(*(row[0] for row in rows("cli.md", "Launching")))}
    assert listed == {name for name, _ in arguments_of(load("launch"))} - {"--json", "argv"}


@pytest.mark.parametrize("name", ["launch", "run", "job", "attempt", "message"])
def test_documents(name):
    [listed] = [row[1] for row in rows("cli.md", "JSON") if row[0].strip().startswith(name)]
    assert quoted(listed)[0].split() == fields(getattr(documents, f"{name.title()}Status"))


def test_events():
    table = rows("events.md", "Types")
    listed = [f"{quoted(noun)[0]}.{state}" for noun, states in table for state in quoted(states)]
    assert sorted(listed) == event_types(["launch", "agent", "dialog", "message", "job", "run"])
    assert sorted(quoted(*(row[0] for row in rows("events.md", "Fields")))) == sorted(
        fields(muxcore.Event)
    )


def test_functions():
    listed = {
        call.partition("(")[0] for call in quoted(*(r[0] for r in rows("python.md", "Functions")))
    }
    assert listed == {name for name in muxcore.__all__ if name.islower()} - {"hookimpl"}


@pytest.mark.parametrize("module", [muxcore, aio])
def test_the_types_of_functions_can_be_read_at_run_time(module):
    """As by the libraries that make an agent's tool out of a function."""
    for name in set(filter(str.islower, module.__all__)) - {"hookimpl"}:
        assert "return" in typing.get_type_hints(getattr(module, name)), name
