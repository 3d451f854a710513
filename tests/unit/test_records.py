"""Reading a record a little at a time, whatever has been done to it."""

import json
import random
from types import SimpleNamespace

import pytest

from muxcore import entries
from muxcore.agent_toolkit import read_lines, without_options
from muxcore.agents.prices import Prices
from muxcore.agents.records import Reading, Track
from muxcore.entries import Bill, End, Prompt, Spent, Text, ToolCall, Unqueued, WorkBegan, WorkEnded
from muxcore.launches.folder import LaunchFolder
from muxcore.model.conversations import Fold
from muxcore.model.usage import Meter, Total, Usage, added_up

DONE = End("done")


class Verbatim:
    """A stand-in for a plugin, whose record holds the entries themselves."""

    def __init__(self):
        self.lines_read = 0

    def transcript(self, process):
        return None

    def read(self, transcript, since):
        return read_lines(transcript, since, self._translate)

    def _translate(self, line, memory):
        self.lines_read += 1
        return [getattr(entries, line["kind"])(*line["fields"])]


def lines(*found):
    return "".join(
        json.dumps({"kind": type(e).__name__, "fields": e}) + "\n" for e in found
    ).encode()


def turn(number):
    time = 100.0 + number
    return [
        Prompt(f"Q{number}", time),
        Spent(10, 1, cost=0.5, id=str(number)),
        Text(f"A{number}"),
        DONE,
    ]


def folded(*found):
    fold = Fold(keep=100)
    for entry in found:
        fold.add(entry)
        fold = Fold.from_plain(json.loads(json.dumps(fold.to_plain())))
    return fold


@pytest.fixture
def look(tmp_path):
    """Another process looks at the record, which now holds these bytes."""
    folder, path, agent = LaunchFolder(tmp_path, "a"), tmp_path / "record", Verbatim()
    folder.path.mkdir(parents=True)

    def look(content):
        path.write_bytes(content) if content is not None else path.unlink()
        reading = Reading(folder, 0)
        reading.tie(str(path))
        reading.catch_up(agent)
        reading.save()
        verdict = reading.track.verdict(agent).verdict
        return SimpleNamespace(
            last=reading.fold.last, usage=reading.meter.total.usage, verdict=verdict
        )

    look.agent = agent
    return look


@pytest.mark.parametrize(
    ("found", "turns", "verdict"),
    [
        ([], [], "restart"),
        ([Prompt("a"), Text("x"), ToolCall("t")], [("working", None)], "park"),
        ([Prompt("a"), Text("x"), DONE, Text("y"), DONE], [("done", "xy")], "finished"),
        ([Prompt("a"), Text("x"), End("done", sure=False)], [("done", "x")], "continue"),
        ([Prompt("a"), Text("x", id="1"), Text("xy", id="1"), DONE], [("done", "xy")], "finished"),
        ([Prompt("a"), Prompt("b"), DONE], [("interrupted", None), ("done", "")], "finished"),
        ([Prompt("a"), Prompt("b", how="joins"), Text("x"), DONE], [("done", "x")] * 2, "finished"),
        ([Prompt("a"), Prompt("b", how="queued"), Unqueued("b"), DONE], [("done", "")], "finished"),
        (
            [Prompt("a"), DONE, Prompt("b", how="queued")],
            [("done", ""), ("working", None)],
            "continue",
        ),
        ([Prompt("a"), End("failed", "no"), Text("x"), DONE], [("done", "x")], "finished"),
        ([Prompt("a"), DONE, End("interrupted")], [("done", "")], "finished"),
        ([Prompt("a"), End("interrupted")], [("interrupted", None)], "park"),
        ([Prompt("a"), WorkBegan("1", "subagent"), DONE], [("working", None)], "continue"),
        (
            [Prompt("a"), entries.Damage(), Text("x"), DONE],
            [("working", None), ("done", "x")],
            "finished",
        ),
        ([entries.Unknown()], [], "park"),
        ([Prompt("a"), DONE, *[entries.Unknown()] * 9], [("done", "")], "finished"),
    ],
)
def test_entries_fold_into_turns_and_a_verdict(found, turns, verdict):
    fold = folded(*found)
    assert [(each.state, each.answer) for each in fold.turns] == turns
    assert fold.verdict(resumes_in_call=False).verdict == verdict


def test_news_of_an_earlier_turns_work_is_no_answer_to_a_later_prompt():
    first = [Prompt("a"), WorkBegan("1", "command"), Text("Started"), DONE]
    second = [Prompt("b"), Text("B"), DONE, WorkEnded("1", wakes=True), Text("Built"), DONE]
    assert [each.answer for each in folded(*first, *second).turns] == ["Built", "B"]
    assert [each.answer for each in folded(*second).turns] == ["B", "Built"]


def test_a_record_that_grows_by_any_pieces_is_read_once_and_reads_the_same(look):
    whole = lines(*(entry for number in range(40) for entry in turn(number)))
    for length in sorted(random.Random(0).sample(range(len(whole)), 150)):
        seen = look(whole[:length])
        assert seen.verdict != "finished" or seen.last.answer == f"A{seen.last.prompt[1:]}"
    assert look(whole).usage == Usage(400, 40, None, None, 20.0)
    assert look.agent.lines_read == 160


def test_a_rewritten_record_counts_nothing_twice_and_a_deleted_one_keeps_its_total(look):
    look(lines(*turn(1), *turn(2)))
    seen = look(b"\xef\xbb\xbf" + lines(*turn(2), *turn(3), *turn(4)).replace(b"\n", b"\r\n"))
    assert (seen.last.answer, seen.usage.input) == ("A4", 40)
    seen = look(None)
    assert (seen.verdict, seen.usage.input) == ("park", 40)


@pytest.mark.parametrize("junk", [b"\xff\0\n", b"[" * 99999 + b"\n", b'{"kind": 5}\n', b'{"ki'])
def test_junk_at_the_end_is_never_taken_for_a_finished_turn(look, junk):
    assert look(lines(*turn(1)) + junk).verdict == "park"


def test_a_mark_of_version_0_1_is_an_offset(tmp_path):
    (path := tmp_path / "record").write_bytes(lines(*turn(1), *turn(2)))
    track = Track(str(path), str(len(lines(*turn(1))))).catch_up(Verbatim())
    assert [each.prompt for each in track.fold.turns] == ["Q2"]
    assert Track(str(path), "7").catch_up(agent := Verbatim()).verdict(agent).verdict == "park"


def test_each_response_counts_once_and_what_is_unknown_stays_so():
    meter = Meter()
    assert meter.total == Total()
    odd = [Spent("5", -1), Spent(True, float("nan")), Spent(0, 0)]
    for entry in (Spent(5, 1, id="a"), Spent(5, 9, id="a"), Spent(1, 1, 2, id="b"), *odd):
        meter.add(entry, lambda spent: spent.output / 10)
    assert meter.total == Total(Usage(6, 10, 2, None, 1.0), is_estimate=True)
    meter.add(Bill(5, 9, 0, 0, 2.0), None)  # it lacks a response
    assert meter.total.is_estimate
    meter.add(Bill(1, 1, 2, 0, 1.0), None)
    assert meter.total == Total(Usage(6, 10, 2, 0, 3.0))
    assert added_up([meter.total, Total(), Total(Usage(1, 1))]) == Total(Usage(7, 11, 2, 0))


def test_a_launch_is_not_billed_for_what_came_before_it(tmp_path):
    times = [(None, 5), (1, 12), (None, 12), (11, 12)]
    bills = [Bill(1, 1, 1, 1, 1.0, began, time) for began, time in times]
    (path := tmp_path / "record").write_bytes(lines(*bills))
    counted = []
    Track(str(path), since=10).catch_up(Verbatim(), count=counted.append)
    assert counted == bills[2:]


def test_prices_are_the_librarys_and_are_looked_up_once(tmp_path, monkeypatch):
    import genai_prices

    for model, size in (("claude-sonnet-4-5", 1000), ("gemini-2.5-pro", 900_000)):
        usage = genai_prices.Usage(input_tokens=size + 500, cache_read_tokens=500, output_tokens=70)
        expected = float(genai_prices.calc_price(usage, model).total_price)
        spent = Spent(size, 70, 500, model=model)
        assert Prices(tmp_path).estimate(spent) == pytest.approx(expected)
    assert Prices(tmp_path).estimate(Spent(1, 1, model="no-such-model")) is None
    monkeypatch.setattr("subprocess.check_output", None)
    assert Prices(tmp_path).estimate(spent) == pytest.approx(expected)


def test_options_go_with_their_values():
    args = ["--id", "x", "-v", "--id=y", "word", "--id", "-q", "--", "--id"]
    assert without_options(args, "--id") == ["-v", "word", "-q", "--", "--id"]
