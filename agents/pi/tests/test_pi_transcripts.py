"""What a transcript says should become of a lost step."""

import pytest
from muxcore_pi import transcript
from support.pi_sessions import (
    CALL,
    ERROR,
    OTHER,
    RESULT,
    STOP,
    SYSTEM,
    USER,
    chain,
    message,
    session,
)

TABLE = {
    "empty file": ("", "restart"),
    "no message": (session(OTHER), "restart"),
    "user": (session(USER), "continue"),
    "tool result": (session(USER, CALL, RESULT), "continue"),
    "error": (session(USER, ERROR), "continue"),
    "stop": (session(USER, STOP), "finished"),
    "tool call": (session(USER, CALL), "park"),
    "tool call with stop": (
        session(message("assistant", content=CALL["message"]["content"], stopReason="stop")),
        "park",
    ),
    "aborted": (session(USER, message("assistant", stopReason="aborted")), "park"),
    "length": (session(USER, message("assistant", stopReason="length")), "park"),
    "other role": (session(USER, message("bashExecution")), "park"),
    "message that is not one": (session({"type": "message", "message": 7}), "park"),
    "cut off": (session(USER, STOP)[:-9], "park"),
    "zeros after a power cut": (session(USER, STOP) + "\0" * 99, "park"),
    "no last newline": (session(USER, STOP).rstrip(), "finished"),
    "stop, then other entries": (session(USER, STOP, OTHER, {"type": "label"}), "finished"),
    "call, then other entries": (session(USER, CALL, OTHER), "park"),
    "abandoned branch": (
        session({**USER, "id": "u"}, STOP, {**OTHER, "parentId": "u"}),
        "continue",
    ),
    "circle": (session({**OTHER, "id": "a", "parentId": "b"}, {**OTHER, "id": "b"}), "restart"),
    "stop, then a system message": (session(SYSTEM, USER, STOP, SYSTEM), "finished"),
    "call, then a system message": (session(USER, CALL, SYSTEM), "park"),
    "only a system message": (session(SYSTEM), "restart"),
    "damage before the end": (session(USER, STOP)[:-9] + "\n" + chain(OTHER, parent="x"), "park"),
    "a very long line": (session(message("user", content="x" * 10**6), OTHER), "continue"),
    "line separator in text": (session(message("user", content="é\u2028\x85")), "continue"),
    "CRLF and a mark": ("\ufeff" + session(USER, STOP).replace("\n", "\r\n") + "\r\n", "finished"),
}


@pytest.mark.parametrize(("text", "verdict"), TABLE.values(), ids=TABLE)
def test_the_last_message_decides(tmp_path, text, verdict):
    path = tmp_path / "s.jsonl"
    path.write_bytes(text.encode())
    assert transcript.judge(str(path), None).verdict == verdict


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        ("", "restart"),
        (chain(OTHER, parent="end"), "restart"),
        (chain(OTHER, parent="start"), "restart"),
        (chain(USER, parent="end"), "continue"),
        (chain(USER, CALL, OTHER, parent="start"), "park"),
    ],
    ids=["nothing", "no message", "no message, on a branch", "a message", "messages on a branch"],
)
def test_only_what_was_added_since_the_mark_counts(tmp_path, added, verdict):
    path = tmp_path / "s.jsonl"
    earlier = session({**USER, "id": "start"}, {**STOP, "id": "end"})
    path.write_text(earlier)
    mark = transcript.mark(str(path))
    path.write_text(earlier + added)
    assert transcript.judge(str(path), mark).verdict == verdict


def test_a_transcript_that_cannot_be_read_parks(tmp_path):
    assert transcript.mark(str(tmp_path)) is None
    assert transcript.judge(str(tmp_path), None) == (
        "park",
        "its transcript cannot be read (Is a directory)",
    )


def test_a_mark_has_the_form_that_journals_hold(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text(session({**USER, "id": "a1é"}) + '{"cut')
    assert transcript.mark(str(path)) == "'a1\\xe9'"


def test_a_prompt_that_steers_a_turn_shares_its_end(tmp_path):
    first, second = message("user", content="first"), message("user", content="second")
    answer = message("assistant", stopReason="stop", content="both")
    path = tmp_path / "s.jsonl"
    path.write_text(session(first, CALL, RESULT, second, answer, USER, CALL))
    assert [turn[:3] for turn in transcript.turns(str(path), None)] == [
        ("first", "done", "both"),
        ("second", "done", "both"),
        ("", "working", None),
    ]


def test_an_answer_after_a_damaged_line_is_not_taken_for_an_earlier_prompts(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text(session(USER) + "damage\n" + chain(STOP))
    assert [turn.state for turn in transcript.turns(str(path), None)] == ["working"]
