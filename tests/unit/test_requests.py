"""Requests and their results survive JSON, and every front end offers the same options."""

import dataclasses
import inspect
import json
import os
from collections.abc import Sequence
from typing import get_args, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import muxcore
from muxcore import aio, verbs
from muxcore.cli import parser
from muxcore.mcp.server import offered_tools
from muxcore.model import wire
from muxcore.model.options import LaunchOptions, declared
from muxcore.plans import schema
from muxcore.transports import frames
from muxcore.verbs.request import Request

VERBS = [verbs.load(name) for name in verbs.names()]
verbs.load("fleet.job")  # its file has no verb, and so is not loaded yet
REQUESTS = {kind.verb: kind for kind in Request.__subclasses__()}
# Where Python has a verb under another name.
IN_PYTHON = {"status": "index", "agents": "list_agents"}
NOT_IN_PYTHON = ("doctor", "schema")
BLOCKING_ONLY = ("attach", "backends", "list_agents")
SCALARS = {
    str: st.text(st.characters(exclude_categories=["Cs"]), max_size=3),
    float: st.floats(allow_nan=False),
}


def values(kind):
    origin, parts = getattr(kind, "__origin__", None), get_args(kind)
    if kind in SCALARS:
        return SCALARS[kind]
    if origin is os.PathLike:
        return SCALARS[str]
    if origin in (tuple, Sequence):
        return st.lists(values(parts[0]), max_size=2).map(tuple)
    if len(parts) == 2 and hasattr(origin, "items"):
        return st.dictionaries(*map(values, parts), max_size=2)
    if parts and all(isinstance(part, str) for part in parts):
        return st.sampled_from(parts)
    if parts:
        return st.one_of(*map(values, parts))
    if hasattr(kind, "__match_args__"):
        hints = get_type_hints(kind)
        names = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind)]
        return st.builds(kind, **{name: values(hints[name]) for name in names})
    return st.from_type(kind)


def through_json(document):
    return json.loads(json.dumps(document))


@pytest.mark.parametrize("kind", REQUESTS.values(), ids=REQUESTS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_a_request_and_its_result_survive_json(kind, data):
    request = data.draw(values(kind))
    assert frames.to_request(through_json(frames.of_request(request))) == request
    result = data.draw(values(get_type_hints(kind.perform)["return"]))
    assert frames.to_result(request, through_json(wire.to_plain(result))) == result


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"request": "Dance", "fields": {}}, "unknown request"),
        ({"request": "send", "fields": {"ref": "a"}}, "text"),
        ({"request": "send", "fields": {"ref": 1, "text": "a"}}, "ref must be str"),
        ({"request": "send", "fields": {"ref": "a", "text": "a", "loud": 1}}, "loud"),
        ({"request": "launch", "fields": {"argv": "ls -l"}}, "argv must be"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(document, cause):
    with pytest.raises(muxcore.BadInput, match=cause):
        frames.to_request(document)


@pytest.mark.parametrize("name", aio.__all__)
def test_awaitable_forms_have_the_blocking_signatures(name):
    pairs = [(getattr(aio, name), getattr(muxcore, name))]
    if name.istitle():
        [(ours, theirs)] = pairs
        methods = [m for m, found in inspect.getmembers(ours, inspect.isfunction) if m[0] != "_"]
        pairs = [(getattr(ours, method), getattr(theirs, method)) for method in methods]
    for awaitable, blocking in pairs:
        expected = [each for each in inspect.signature(blocking).parameters if each != "cancel"]
        assert list(inspect.signature(awaitable).parameters) == expected


@pytest.mark.parametrize("verb", VERBS, ids=verbs.names())
def test_every_front_end_offers_each_option_of_a_verb(verb):
    options = {each.name: each.option for each in declared(verb)}
    assert set(options) <= {
        settings.get("dest", name) for name, settings in parser.arguments_of(verb)
    }

    if tool := offered_tools().get(verb.verb):
        names = {name if o.for_models is True else o.for_models for name, o in options.items()}
        assert names - {False} <= set(tool.schema["properties"])

    name = IN_PYTHON.get(verb.verb, verb.verb)
    owners = [each for each in (muxcore, muxcore.Launch, muxcore.Run) if name in dir(each)]
    assert owners or verb.verb in NOT_IN_PYTHON
    for owner in owners[:1]:
        offered = {*inspect.signature(getattr(owner, name)).parameters, "ref", "refs"}
        assert set(options) - offered <= {"follow"}  # `follow` is a method of its own
        assert hasattr(getattr(aio, owner.__name__, aio), name) or name in BLOCKING_ONLY


def test_a_plans_steps_have_each_launch_option():
    assert {each.name for each in declared(LaunchOptions)} <= set(schema.STEP)
