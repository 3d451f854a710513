"""Requests and their results survive JSON, and every form of the API has the same signature."""

import inspect
import json
from typing import get_args, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import muxcore
from muxcore import aio
from muxcore.client import Request
from muxcore.model import wire

SCALARS = {str: st.text(st.characters(), max_size=3), float: st.floats(allow_nan=False)}


def values(kind):
    origin, parts = getattr(kind, "__origin__", None), get_args(kind)
    if kind in SCALARS:
        return SCALARS[kind]
    if origin is tuple:
        return st.lists(values(parts[0]), max_size=2).map(tuple)
    if len(parts) == 2 and hasattr(origin, "items"):
        return st.dictionaries(*map(values, parts), max_size=2)
    if parts and all(isinstance(part, str) for part in parts):
        return st.sampled_from(parts)
    if parts:
        return st.one_of(*map(values, parts))
    if hasattr(kind, "__match_args__"):
        hints = get_type_hints(kind)
        return st.builds(kind, **{name: values(hints[name]) for name in kind.__match_args__})
    return st.from_type(kind)


def through_json(document):
    return json.loads(json.dumps(document))


@pytest.mark.parametrize("kind", Request.kinds().values(), ids=Request.kinds())
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_a_request_and_its_result_survive_json(kind, data):
    request = data.draw(values(kind))
    assert Request.from_json(through_json(request.to_json())) == request
    result = data.draw(values(get_type_hints(kind.perform)["return"]))
    assert request.result_from_json(through_json(wire.to_plain(result))) == result


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"request": "Dance", "fields": {}}, "unknown request"),
        ({"request": "Send", "fields": {"ref": "a"}}, "text"),
        ({"request": "Send", "fields": {"ref": 1, "text": "a"}}, "ref must be str"),
        ({"request": "Send", "fields": {"ref": "a", "text": "a", "loud": 1}}, "loud"),
        ({"request": "StartLaunch", "fields": {"command": "ls -l"}}, "command must be"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(document, cause):
    with pytest.raises(muxcore.BadInput, match=cause):
        Request.from_json(document)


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
