import pytest

from muxcore.model.addressing import with_flags


@pytest.mark.parametrize("before", ["Run `", "To go on: ", "`true && "])
def test_a_suggested_command_gets_the_flags_quoted(before):
    advice = with_flags(f"{before}muxcore status", ["--state-dir", "my state"])
    assert advice == f"{before}muxcore --state-dir 'my state' status"


@pytest.mark.parametrize(
    "advice", ["then muxcore stops", "`muxcore status --temporal=here`", "cause: muxcore failed"]
)
def test_prose_and_a_command_for_a_fleet_are_left_alone(advice):
    assert with_flags(advice, ["--host", "far"], verbs=["status", "stops"]) == advice


def test_a_list_of_commands_from_a_pane_is_quoted_as_it_stands():
    report = "waiting on: $ cd x; muxcore status"
    assert with_flags(report, ["--host", "far"]) == report
