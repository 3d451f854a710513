"""Events that are printed a page at a time."""

from muxcore.cli import output
from muxcore.model.events import Event


def test_a_page_is_printed_as_its_events_would_be_one_by_one(capsys):
    texts = ('}, {"seq": 1', "}, {", "seq", "\n\\", "\udcff é")
    events = [
        Event(number, number / 7, "agent.blocked", "a", dialog=texts[number % 5], options=texts)
        for number in range(2001)
    ]
    for event in events:
        output.print_json(event)
    singly = capsys.readouterr().out
    output.print_events(events)
    assert capsys.readouterr().out == singly
