"""A `Value` behaves as the frozen dataclass that it stands for."""

import copy
import dataclasses
import pickle

import pytest

from muxcore import Pane, Screen, Usage


def test_the_functions_of_dataclasses_work():
    pane = Pane("%1", server="7")
    assert dataclasses.asdict(pane) == {"id": "%1", "server": "7", "details": {}}
    assert dataclasses.replace(pane, id="%2") == Pane("%2", "7", {})
    assert pickle.loads(pickle.dumps(pane)) == copy.deepcopy(pane) == pane
    assert repr(pane) == "Pane(id='%1', server='7', details={})"
    assert pane.details is not Pane("%1", "7").details
    match pane:
        case Pane(first, second):
            assert (first, second) == ("%1", "7")
        case _:
            pytest.fail("its fields did not match by position")


def test_only_fields_are_compared():
    read, unread = Screen("a", (0, 0)), Screen("a", (0, 0))
    assert read.rows and read == unread and hash(read) == hash(unread)
    assert Usage(1) != Usage(2) and Usage(1) != (1, None, None, None, None)
    assert len({Pane("%1", "7", {"a": "b"}), Pane("%1", "7", {"a": "c"})}) == 2


@pytest.mark.parametrize(
    ("ordered", "named"),
    [(["a"], {}), (["a", "b", {}, 4], {}), (["a", "b"], {"id": "c"}), (["a", "b"], {"name": "c"})],
)
def test_wrong_arguments_are_refused(ordered, named):
    with pytest.raises(TypeError, match="Pane"):
        Pane(*ordered, **named)


def test_it_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Usage().input = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        del Usage().input
