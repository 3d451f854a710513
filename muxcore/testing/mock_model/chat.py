"""OpenAI's Chat Completions, which several agents speak.

What differs between them is in `CLIENT`, which a test sets for its agent.
"""

import dataclasses
import json
import math
import re
import secrets
import time
from collections.abc import Callable, Iterator

from muxcore.testing.mock_model.replies import (
    Call,
    Fail,
    Json,
    LockOut,
    Refuse,
    Reply,
    Request,
    Say,
    Tokens,
    event,
)


@dataclasses.dataclass(frozen=True)
class Client:
    call: Callable[[Reply], tuple[str, Json]]  # the tool and arguments for a `Run` or the like
    is_compaction: Callable[[Json], bool]  # of a request's body that offers no tools
    context: int  # how many tokens make it compact
    is_prompt: Callable[[str], bool] = lambda text: True  # false of those that the agent adds
    reports_cache_writes: bool = False
    keeps_last_prompt: bool = True  # if it does not after a compaction, the summary must have it
    # Gives each prompt a message of its own, and takes the tools out of a side request.
    tidy: Callable[[Json], Json] = lambda body: body


def _no_tool(reply: Reply) -> tuple[str, Json]:
    raise ValueError(f"set `chat.CLIENT` to say which tool {reply} is, or reply with a `Call`")


CLIENT = Client(_no_tool, is_compaction=lambda body: False, context=128_000)

_SUMMARY = "A summary of the work on: "
_QUOTED_PROMPT = re.compile(r"\[User\]: (.*?)\n+\[[A-Z]", re.DOTALL)


def handles(path: str) -> bool:
    return path.endswith("/chat/completions")


def read(path: str, body: Json) -> Request:
    body = CLIENT.tidy(body)
    said = (text_of(message) for message in body["messages"] if message["role"] == "user")
    texts = [text_of(message) for message in body["messages"]]
    summed_up = [text.removeprefix(_SUMMARY) for text in texts if text.startswith(_SUMMARY)]
    prompts = list(filter(CLIENT.is_prompt, said)) or summed_up  # a compaction may leave none
    request = Request(prompts, body["messages"][-1]["role"] == "tool", body)
    if not body.get("tools"):
        request.is_compaction = CLIENT.is_compaction(body)
        summary = _SUMMARY + "".join(_QUOTED_PROMPT.findall(texts[-1])[-1:])
        summary += "" if CLIENT.keeps_last_prompt else "".join(prompts[-2:-1])
        request.side_reply = summary if request.is_compaction else "A title"
    return request


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else str(content[0].get("text", ""))


def write(request: Request, reply: Reply) -> Iterator[str | Json]:
    if reply.thought:
        yield _chunk({"role": "assistant", "reasoning_content": reply.thought})
    if isinstance(reply, Say):
        for piece in reply.pieces():
            yield _chunk({"role": "assistant", "content": piece})
        yield _chunk({}, "length" if reply.is_cut else "stop")
    else:
        if preface := getattr(reply, "preface", ""):
            yield _chunk({"role": "assistant", "content": preface})
        name, arguments = (
            (reply.name, reply.arguments) if isinstance(reply, Call) else CLIENT.call(reply)
        )
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": secrets.token_hex(8), "type": "function", "function": function}
        yield _chunk({"role": "assistant", "tool_calls": [call]})
        yield _chunk({}, "tool_calls")
    time.sleep(reply.late)
    yield event({"id": "1", "choices": [], "usage": _usage(reply.tokens or Tokens())})
    yield "data: [DONE]\n\n"


def reportable(request: Request, reply: Reply, tokens: Tokens) -> Tokens:
    if not CLIENT.reports_cache_writes:
        tokens = tokens._replace(cache_write=0)
    limit = request.body.get("max_tokens") or request.body.get("max_completion_tokens")
    if limit and getattr(reply, "is_cut", False):
        tokens = tokens._replace(output=limit)
    return tokens._replace(input=CLIENT.context) if reply.fills_context else tokens


def error(reply: Fail) -> tuple[int, Json, Json]:
    status, headers, kind, code = reply.status, {}, "invalid_request_error", None
    if isinstance(reply, LockOut):
        code = "invalid_api_key"
        if reply.balance:
            status, kind, code = 429, "insufficient_quota", "insufficient_quota"
            reply = LockOut(f"{reply.message}: please check your plan and billing details")
    elif status >= 500:
        kind = "server_error"
    elif isinstance(reply, Refuse):
        kind, code = "tokens", "rate_limit_exceeded"
        if reply.until:
            seconds = max(math.ceil(reply.until - time.time()), 1)
            headers = {"retry-after": seconds, "x-ratelimit-reset-tokens": f"{seconds}s"}
    return status, headers, {"error": {"message": reply.message, "type": kind, "code": code}}


def _usage(tokens: Tokens) -> Json:
    prompt = tokens.input + tokens.cache_read + tokens.cache_write
    cache = {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write}
    return {
        "prompt_tokens": prompt,
        "completion_tokens": tokens.output,
        "total_tokens": prompt + tokens.output,
        "prompt_tokens_details": cache,
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }


def _chunk(delta: Json, finish: str | None = None) -> str:
    return event({"id": "1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
