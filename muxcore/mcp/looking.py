"""The tools that only read. Their docstrings are what a model reads."""

from dataclasses import replace

from muxcore.client.events import ReadEvents
from muxcore.client.logs import ReadLog
from muxcore.client.looking import Capture, Find, List, Status, Wait, no_match_in
from muxcore.errors import BadInput, NoMatch, TimedOut
from muxcore.mcp import pages
from muxcore.mcp.calls import Call, Document
from muxcore.mcp.schemas import OFFSET, ONE_OR_MORE
from muxcore.mcp.tool import tool
from muxcore.model.documents import LaunchStatus, RunStatus
from muxcore.model.durations import seconds


@tool(List, ref={"type": "string"}, all="List the older launches and runs too", offset=OFFSET)
def status(call: Call, request: List) -> Document:
    """Show one launch, run or job; or, with no `ref`, all that is live or recent. An agent's
    `activity` is starting, idle, working, blocked (see `dialog`) or unknown.
    """
    statuses: list[LaunchStatus | RunStatus]
    if (ref := call.arguments.get("ref")) is None:
        index = call.perform(request)
        statuses = [*index.launches, *index.runs]
        statuses.sort(key=lambda each: (each.ended_at is not None, -each.created_at))
    else:
        statuses = [call.perform(Status(ref)).status]
    page = pages.of_statuses(statuses, call.arguments.get("offset", 0))
    note = f"{page.left_out} more launches or jobs are left out."
    more = call.again(note, offset=page.end) if page.left_out else {}
    if ref is None:
        return more | pages.of_index(page.statuses) | {"action": index.action}
    if not (found := (*page.statuses.launches, *page.statuses.runs)):
        raise BadInput(f"{ref} has nothing at that offset. Leave `offset` out.")
    return more | dict(pages.plain(found[0]))


@tool(
    Wait,
    required=["ref"],
    ref=ONE_OR_MORE,
    any="Return when the first does, and report it alone",
    until='Also return at one of these activities of an agent, as in ["idle", "blocked"]',
    output="Return once its output matches this regex; an error if it never does",
    idle="Also return once the screen has been still this long",
    timeout="",
)
def wait(call: Call, request: Wait) -> Document:
    """Wait until launches, runs or jobs have ended, and return their statuses. A long wait returns
    early, with `timed_out` and `next`.
    """
    if request.idle is not None and seconds(request.idle, "idle time") >= call.limit:
        raise BadInput(f"one call waits {call.limit:g}s at most. Give a shorter `idle`.")
    wanted = None if request.timeout is None else seconds(request.timeout, "timeout")
    # A name may pass to another launch between two calls.
    refs = tuple(call.perform(Find(ref)).ref for ref in request.refs)
    limit = call.limit if wanted is None else min(wanted, call.limit)
    try:
        reports = call.perform(replace(request, refs=refs, timeout=limit))
        found = pages.of_things([report.status for report in reports])
        if missed := pages.shortened(no_match_in(reports)):
            return {"error": missed, "exit_status": NoMatch.exit_status, **found}
        return found
    except TimedOut:
        found = pages.of_things([call.perform(Status(ref)).status for ref in refs])
    note = "It has not happened yet, and nothing was stopped. Make the `next` call to go on."
    timeout = wanted - limit if wanted and wanted > limit else request.timeout
    more = call.again(f"{note} {found.pop('note', '')}".strip(), ref=list(refs), timeout=timeout)
    return {"timed_out": True, **more, **found}


@tool(
    ReadLog,
    ref="",
    tail="Start this many lines before the end",
    cursor=OFFSET | {"description": "From an earlier result, to read what came after it"},
)
def logs(call: Call, request: ReadLog) -> Document:
    """Read all that a command has printed, as plain text, a page at a time. `complete` is
    false if some was never recorded.
    """
    start = call.arguments.get("cursor", 0)
    page = call.perform(replace(request, cursor=start, limit=pages.PAGE))
    text, cursor, at_end, tail = page.text, page.cursor, page.at_end, None
    if page.source == "screen":  # which comes in one piece
        cursor, tail = min(start + pages.PAGE, len(text)), request.tail
        text, at_end = text[start:cursor], cursor == len(text)
    # Moving the cursor can make text longer than the bytes that drew it.
    output = pages.shortened(text, 2 * pages.PAGE)
    document = {"output": output, "complete": page.complete, "cursor": cursor}
    if at_end:
        return document
    note = "Later output is left out. To skip to the end, give `tail` and no `cursor`."
    return call.again(note, ref=page.launch, cursor=cursor, tail=tail) | document


@tool(Capture, ref="", offset=OFFSET)
def capture(call: Call, request: Capture) -> Document:
    """Read a pane's screen and scrollback as they are now. The first page is the end of them."""
    text, offset = call.perform(request).rstrip(), call.arguments.get("offset", 0)
    end = max(0, len(text) - offset)
    start = max(0, end - pages.PAGE)
    note = f"{start} earlier characters are left out."
    more = call.again(note, offset=offset + pages.PAGE) if start else {}
    return more | {"output": text[start:end]}


@tool(
    ReadEvents,
    ref="",
    after="The `last` of an earlier result",
    only='Types or their nouns, as in ["agent.blocked", "job"]',
    wait="If there is none yet, wait this long for one",
)
def events(call: Call, request: ReadEvents) -> Document:
    """Read the numbered changes of state, such as launch.exited, agent.blocked and job.parked.
    Passing each result's `last` as `after` misses none and repeats none.
    """
    page = call.perform(replace(request, wait=min(seconds(request.wait, "wait"), call.limit)))
    shown = pages.first_that_fit(page.events)
    is_cut = len(shown) < len(page.events)
    last = shown[-1].seq if is_cut else page.last
    more = call.again("Later events are left out.", after=last) if is_cut or page.more else {}
    return more | {"events": pages.plain(shown), "last": last}


TOOLS = (status, wait, logs, capture, events)
