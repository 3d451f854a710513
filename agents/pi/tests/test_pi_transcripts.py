"""What the core makes of pi's session files."""

import pytest
from muxcore_pi.agent import Pi
from support import records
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

from muxcore.model.usage import Usage

pi = Pi()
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
    "the same call id again": (session(USER, CALL, RESULT, CALL), "park"),
    "a prompt after a lost call": (session(USER, CALL, USER), "continue"),
    "back to a call": (
        session(USER, {**CALL, "id": "c"}, RESULT, {**OTHER, "parentId": "c"}),
        "park",
    ),
    "back to an answer": (
        session(USER, {**STOP, "id": "s"}, USER, CALL, {**OTHER, "parentId": "s"}),
        "finished",
    ),
    "back to the start": (session(*[USER, STOP] * 3, {**OTHER, "parentId": None}), "restart"),
    "not a session": ('{"role": "user"}\n', "park"),
    "aborted": (session(USER, message("assistant", stopReason="aborted")), "park"),
    "length": (session(USER, message("assistant", stopReason="length")), "continue"),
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
    assert records.verdict(pi, path) == verdict


@pytest.mark.parametrize(
    ("added", "verdict"),
    [
        ("", "restart"),
        (chain(OTHER, parent="endé"), "restart"),
        (chain(OTHER, parent="start"), "restart"),
        (chain(USER, parent="endé"), "continue"),
        (chain(USER, CALL, OTHER, parent="start"), "park"),
    ],
    ids=["nothing", "no message", "no message, on a branch", "a message", "messages on a branch"],
)
@pytest.mark.parametrize("old_mark", [None, "'end\\xe9'"], ids=["new", "of version 0.1"])
def test_only_what_was_added_since_the_mark_counts(tmp_path, added, verdict, old_mark):
    path = tmp_path / "s.jsonl"
    earlier = session({**USER, "id": "start"}, {**STOP, "id": "endé"})
    path.write_text(earlier)
    mark = old_mark or records.track(pi, path).mark
    path.write_text(earlier + added)
    assert records.verdict(pi, path, mark) == verdict


def test_a_transcript_that_cannot_be_read_parks(tmp_path):
    assert records.verdict(pi, tmp_path) == records.verdict(pi, tmp_path, "'a'") == "park"


def test_a_prompt_that_steers_a_turn_shares_its_end(tmp_path):
    first, second = message("user", content="first"), message("user", content="second")
    answer = message("assistant", stopReason="stop", content="both")
    path = tmp_path / "s.jsonl"
    path.write_text(session(first, CALL, RESULT, second, answer, USER, CALL))
    assert records.turns(pi, path) == [
        ("first", "done", "both"),
        ("second", "done", "both"),
        ("", "working", None),
    ]


def test_an_answer_after_a_damaged_line_is_not_taken_for_an_earlier_prompts(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text(session(USER) + "damage\n" + chain(STOP))
    assert records.turns(pi, path)[0] == ("", "working", None)


def fold_of(tmp_path, *entries):
    (path := tmp_path / "s.jsonl").write_text(session(*entries))
    return records.track(pi, path).fold


def test_the_last_answer_counts_when_an_extension_makes_it_go_on(tmp_path):
    first, last = (message("assistant", stopReason="stop", content=text) for text in "AB")
    assert fold_of(tmp_path, USER, first, {"type": "custom_message"}, last).last.answer == "B"
    assert fold_of(tmp_path, USER, first, {"type": "custom_message"}, ERROR).last.state == "failed"


@pytest.mark.parametrize(
    ("error", "meaning"),
    [
        ('429: {"message":"Slow down","code":"rate_limit_exceeded"}', None),
        ('529 {"type":"error","error":{"type":"overloaded_error"}}', None),
        ("Connection error.", None),
        ("You have hit your ChatGPT usage limit (plus plan). Try again in ~90 min.", 5400),
        ("429 Rate limit reached for gpt-5. Please try again in 6m0.5s. Visit us", 360.5),
        ('{"message":"You exceeded your current quota","status":"RESOURCE_EXHAUSTED"}', None),
        ("429 You exceeded your current quota, please check your plan", "locked out"),
        ('429: {"code":"insufficient_quota"}', "locked out"),
        ("400 Your credit balance is too low to access the Anthropic API.", "locked out"),
        ("401 Your key is not accepted", "locked out"),
        ("400 prompt is too long: 429 tokens more than the rate limit", "failed"),
        ("Provider finish_reason: content_filter", "failed"),
    ],
)
def test_an_error_is_a_limit_with_its_reset_or_a_lock_out_or_neither(tmp_path, error, meaning):
    failed = message("assistant", stopReason="error", errorMessage=error)
    fold = fold_of(tmp_path, USER, failed | {"timestamp": "1970-01-01T00:00:01Z"})
    otherwise = "locked out" if fold.is_locked_out else "failed"
    assert (fold.limit.until and fold.limit.until - 1 if fold.limit else otherwise) == meaning
    assert fold.last.answer == error


@pytest.mark.parametrize(
    ("text", "is_timed", "fields", "is_denied"),
    [
        ("Tool write not found", False, {}, True),
        ("Tool wrote not found", True, {}, False),
        ("Not in this house", True, {}, True),
        ("Not in this house", True, {"durationMs": 1}, False),
        ("Not in this house", False, {}, False),
        ('Validation failed for tool "bash"', True, {}, False),
    ],
)
def test_a_call_that_was_not_let_run_is_a_denial(tmp_path, text, is_timed, fields, is_denied):
    call = message(**CALL["message"], **({"durationMs": 1} if is_timed else {}))
    result = message("toolResult", content=text, isError=True, **fields)
    assert bool(fold_of(tmp_path, USER, call, result).denials) == is_denied


def test_with_no_log_in_its_output_says_so():
    [end] = pi.last_words("No API key found for openai.\n\nUse /login", 1, 0)
    assert end[:2] == ("locked_out", "No API key found for openai.")
    assert not list(pi.last_words("No API key found, says the answer", 0, 0))


@pytest.mark.parametrize(("each", "cost"), [(0.25, 1.0), (0, None)])
def test_usage_has_summaries_tools_and_cache_warming(tmp_path, each, cost):
    usage = {"input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4, "cost": {"total": each}}
    said = [message(role, usage=usage, stopReason="stop") for role in ("assistant", "toolResult")]
    others = [{"type": kind, "usage": usage} for kind in ("compaction", "usage")]
    (path := tmp_path / "s.jsonl").write_text(session(USER, *said, *others))
    assert records.usage(pi, path) == Usage(4, 8, 12, 16, cost)
