"""What a model gets from each tool. A verb that has no function here gives its result as it is."""

import contextlib
import os
import time
from dataclasses import replace

from muxcore import verbs
from muxcore.errors import BadInput, MuxcoreError, NoMatch, TimedOut
from muxcore.mcp import pages
from muxcore.mcp.tools import OFFSET, Call, Document, of_type, rendering
from muxcore.model.documents import Answer, LaunchStatus, RunStatus
from muxcore.model.options import Duration, seconds
from muxcore.model.rows import View, arranged
from muxcore.verbs.request import Request

_MOST_ROWS = 30


@rendering()
def launch(call: Call, request: verbs.launch.StartLaunch) -> Document:
    status = call.perform(request)
    document: Document = pages.plain(status)
    with contextlib.suppress(MuxcoreError):  # it has started, whatever goes wrong now
        if status.agent and (warning := call.perform(verbs.launch.AgentWarning(status.id))):
            document["warning"] = f"{warning}."
    return document


@rendering(optional=["text"], offset=OFFSET)
def ask(call: Call, request: verbs.ask.Ask) -> Document:
    try:
        answer = call.perform(request)
    except TimedOut as error:
        note = f"{error} Make the `next` call to go on: the text never arrives twice."
        return {"timed_out": True, **call.again(note), "key": request.key}
    document: Document = pages.plain(answer) | {"key": request.key}
    if answer.turn != "done":
        return document | _no_answer(call, answer)
    text, start = answer.answer or "", call.arguments.get("offset", 0)
    document["answer"] = text[start : (end := start + pages.PAGE)]
    if end < len(text):
        note = f"{len(text) - end} more characters of the answer are left out."
        return call.again(note, offset=end) | document
    return document


def _no_answer(call: Call, answer: Answer) -> Document:
    is_open = answer.state != "unknown" and answer.turn in (None, "working")
    if is_open and answer.activity == "blocked":
        fate = "took the prompt" if answer.state == "delivered" else "has been sent nothing"
        return call.again(
            f"The agent {fate}, and is at a dialog. Once that is answered, by the user or with "
            f"`{'answer' if answer.options else 'keys'}`, make the `next` call."
        )
    if answer.state != "delivered":
        cause = "the agent was not seen to take the prompt, which will not be sent again"
    else:
        cause = pages.shortened(answer.error or f"the turn ended as {answer.turn}")
    advice = "It is at a `dialog`" if answer.activity == "blocked" else "Look at `capture`"
    return {"error": f"{cause.rstrip('. ')}. {advice}.", "exit_status": 1}


@rendering(optional=["text"])
def send(call: Call, request: verbs.send.Send) -> Document:
    message = call.perform(request)
    document: Document = pages.plain(message) | {"key": request.key}
    if message.state == "delivered" or message.deferred:
        return document
    fate = "is still queued" if message.state == "queued" else "will not be sent again"
    cause = f"the program was not seen to read the message, which {fate}. Look at `capture`."
    return document | {"error": cause, "exit_status": 1}


@rendering(required=["dialog"])
def answer(call: Call, request: verbs.answer.AnswerDialog) -> Document:
    document: Document = pages.plain(call.perform(request))
    return document


@rendering(required=["expect"])
def keys(call: Call, request: verbs.keys.Keys) -> Document:
    call.perform(request)
    return {"pressed": len(request.keys)}


@rendering()
def add(call: Call, request: Request[RunStatus]) -> Document:
    return pages.of_run(call.perform(request))


up = add


@rendering()
def retry(call: Call, request: verbs.retry.Retry) -> Document:
    found = call.perform(request)
    return pages.of_run(found[0]) if len(found) == 1 else pages.of_things(found)


@rendering(offset=OFFSET)
def report(call: Call, request: verbs.report.MakeReport) -> Document:
    found, start = call.perform(request), call.arguments.get("offset", 0)
    urgent_first = tuple(sorted(found.jobs, key=lambda job: not job.needs_person))
    document = replace(found, jobs=urgent_first[start:]).as_json()
    shown = pages.first_that_fit(document["jobs"])
    left_out = len(document["jobs"]) - len(shown)
    note = f"{left_out} more jobs are left out."
    more = call.again(note, offset=start + len(shown)) if left_out else {}
    return more | document | {"jobs": pages.plain(shown)}


@rendering()
def abort(call: Call, request: verbs.abort.Abort | verbs.merge.Merge) -> Document:
    return pages.of_things([report.status for report in call.perform(request)])


merge = abort


@rendering(ref={"type": "string"}, offset=OFFSET)
def status(call: Call, request: verbs.status.List) -> Document:
    statuses: list[LaunchStatus | RunStatus]
    if (ref := call.arguments.get("ref")) is None:
        index = call.perform(request)
        statuses = [*index.launches, *index.runs]
        if not request.all:
            return _short_status(call, statuses) | {"action": index.action}
        statuses.sort(key=lambda each: (each.ended_at is not None, -each.created_at))
    else:
        statuses = [call.perform(verbs.status.Status(ref)).status]
    page = pages.of_statuses(statuses, call.arguments.get("offset", 0))
    note = f"{page.left_out} more launches or jobs are left out."
    more = call.again(note, offset=page.end) if page.left_out else {}
    if ref is None:
        return more | pages.of_index(page.statuses) | {"action": index.action}
    if not (found := (*page.statuses.launches, *page.statuses.runs)):
        raise BadInput(f"{ref} has nothing at that offset. Leave `offset` out.")
    return more | dict(pages.plain(found[0]))


def _short_status(call: Call, statuses: list[LaunchStatus | RunStatus]) -> Document:
    """The rows that a person's `status` has, with the few fields that those show."""
    rows, hidden = arranged(statuses, time.time(), View())
    places = {row.ref: place for place, row in enumerate(rows[:_MOST_ROWS])}
    found: Document = {"launches": [], "runs": []}
    for each in sorted(statuses, key=lambda each: places.get(each.id, _MOST_ROWS)):
        if isinstance(each, RunStatus):
            jobs = [pages.in_short(job) for job in each.jobs if f"{each.id}:{job.name}" in places]
            if jobs or each.id in places:
                found["runs"].append(pages.in_short(each) | {"jobs": jobs})
        elif each.id in places:
            found["launches"].append(pages.in_short(each))
    left_out = hidden + len(rows[_MOST_ROWS:])
    note = f"{left_out} more launches or jobs are left out."
    return (call.again(note, all=True) if left_out else {}) | found


@rendering()
def wait(call: Call, request: verbs.wait.Wait) -> Document:
    if request.idle is not None and seconds(request.idle, "idle time") >= call.limit:
        raise BadInput(f"one call waits {call.limit:g}s at most. Give a shorter `idle`.")
    wanted = None if request.timeout is None else seconds(request.timeout, "timeout")
    # A name may pass to another launch between two calls.
    refs = tuple(call.perform(verbs.refs.Find(ref)).ref for ref in request.refs)
    limit = call.limit if wanted is None else min(wanted, call.limit)
    try:
        reports = call.perform(replace(request, refs=refs, timeout=limit))
        found = pages.of_things([report.status for report in reports])
        if missed := pages.shortened(verbs.wait.no_match_in(reports)):
            return {"error": missed, "exit_status": NoMatch.exit_status, **found}
        return found
    except TimedOut:
        found = pages.of_things([call.perform(verbs.status.Status(ref)).status for ref in refs])
    note = "It has not happened yet, and nothing was stopped. Make the `next` call to go on."
    timeout = wanted - limit if wanted and wanted > limit else request.timeout
    more = call.again(f"{note} {found.pop('note', '')}".strip(), ref=list(refs), timeout=timeout)
    return {"timed_out": True, **more, **found}


@rendering(cursor=OFFSET | {"description": "From an earlier result, to read what came after it"})
def logs(call: Call, request: verbs.logs.ReadLog) -> Document:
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


@rendering()
def transcript(call: Call, request: verbs.transcript.ReadTranscript) -> Document:
    tail = 20 if request.tail is None else request.tail
    entries = call.perform(replace(request, tail=tail)).entries
    newest = [replace(each, text=pages.shortened(each.text) or "") for each in reversed(entries)]
    shown = pages.first_that_fit(newest)
    note = {"note": "Earlier entries are left out."} if len(shown) < len(entries) else {}
    return note | {"entries": pages.plain(shown[::-1])}


@rendering(offset=OFFSET)
def capture(call: Call, request: verbs.capture.Capture) -> Document:
    text, offset = call.perform(request).rstrip(), call.arguments.get("offset", 0)
    end = max(0, len(text) - offset)
    start = max(0, end - pages.PAGE)
    note = f"{start} earlier characters are left out."
    more = call.again(note, offset=offset + pages.PAGE) if start else {}
    return more | {"output": text[start:end]}


@rendering(wait=of_type(Duration) | {"description": "If there is none yet, wait this long for one"})
def events(call: Call, request: verbs.events.ReadEvents) -> Document:
    page = call.perform(replace(request, wait=min(seconds(request.wait, "wait"), call.limit)))
    shown = pages.first_that_fit(page.events)
    is_cut = len(shown) < len(page.events)
    last = shown[-1].seq if is_cut else page.last
    more = call.again("Later events are left out.", after=last) if is_cut or page.more else {}
    return more | {"events": pages.plain(shown), "last": last}


@rendering(cursor={"type": "string", "description": "See `next`"})
def diff(call: Call, request: verbs.diff.Diff) -> Document:
    page = call.perform(replace(request, limit=pages.PAGE))
    more = call.again("The rest is left out.", cursor=page.cursor) if page.cursor else {}
    facts = {"branch": page.branch, "worktree": page.worktree, "changes": pages.plain(page.changes)}
    return more | facts | {"diff": os.fsencode(page.text).decode(errors="replace")}


@rendering()
def clean(call: Call, request: verbs.clean.Clean) -> Document:
    removed, kept = call.perform(request)
    shown = pages.first_that_fit(each._replace(files=()) for each in kept)  # `detail` names some
    left_out = {"kept_left_out": len(kept) - len(shown)} if len(shown) < len(kept) else {}
    return {"removed": pages.plain(removed), "kept": pages.plain(shown), **left_out}
