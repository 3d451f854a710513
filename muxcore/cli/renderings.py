"""How each verb is shown, by a function that has its name, in the order of `--help`.

That of `launch` is in `foreground.py`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import queue
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from muxcore import verbs
from muxcore.cli import hosts, output, pages, tables
from muxcore.cli.invocation import JSON, Invocation, Once, argument, flag, rendering
from muxcore.errors import BadInput, MuxcoreError, TimedOut
from muxcore.hints import hint
from muxcore.model import wire
from muxcore.model.advice import for_dialog
from muxcore.model.documents import Answer, Changed, Index, RunStatus
from muxcore.model.events import Event
from muxcore.model.records import LARGEST_MESSAGE
from muxcore.system.commands import run_hook
from muxcore.threads import in_thread

if TYPE_CHECKING:
    from muxcore.doctor import Diagnosis

_EMPTY = "a new, empty conversation, as it was left in one."


@rendering(JSON)
def abort(cli: Invocation, request: verbs.abort.Abort) -> int:
    reports = cli.call(request)
    cli.show(tables.index_of(reports), tables.reports(reports))
    return 0


@rendering(JSON)
def close(cli: Invocation, request: verbs.close.Close) -> int:
    cli.show(tables.index_of(cli.call(request)), None)
    return 0


@rendering(JSON)
def restore(cli: Invocation, request: verbs.restore.Restore) -> int:
    with output.Progress("restoring"):
        result = cli.call(request)
    exit_status = _show_changed(cli, result, "no agent is lost, so there is nothing to restore.")
    for each in result.launches:
        known = f"conversation {each.conversation}: {each.task}"
        if each.activity != "blocked":  # or it is yet to show where it is
            output.note(f"{each.name or each.id} is in {known if each.task else _EMPTY}")
    if request.refs is None and not cli.args.json:  # after a reboot, plans have stopped too
        with contextlib.suppress(MuxcoreError):
            for line in tables.resumptions(cli.call(verbs.status.List())):
                output.note(line)
    return exit_status


@rendering(JSON)
def sleep(cli: Invocation, request: verbs.sleep.Sleep) -> int:
    exit_status = _show_changed(cli, result := cli.call(request), "no agent is running.")
    for each in result.launches:
        if not each.conversation:
            output.note(f"{each.name or each.id} will wake in {_EMPTY}")
    return exit_status


def _show_changed(cli: Invocation, result: Changed, if_none: str) -> int:
    with output.status_stands():
        cli.show(result, "\n".join(map(tables.launch_line, result.launches)) or None)
    for left in result.left:
        output.note(f"muxcore: {left.reason}")
    if not (result.launches or result.left):
        output.note(if_none)
    return result.exit_status


@rendering(JSON)
def prune(cli: Invocation, request: verbs.prune.Prune) -> int:
    result = cli.call(request)
    example = {kept.reason: kept.ref for kept in result.kept}
    lines = [f"forgot {len(result.pruned)} record(s)"]
    for reason, count in Counter(kept.reason for kept in result.kept).items():
        lines.append(f"kept {count} {_why_kept(reason, example[reason], request)}")
    cli.show(result, "\n".join(lines))
    return 0


def _why_kept(reason: str, ref: str, request: verbs.prune.Prune) -> str:
    age = ["--older-than", str(request.older_than)] if request.older_than else []
    return {
        "pane_open": f"with open panes. To close those too: {hint('prune', '--close', *age)}",
        "pane_in_use": f"whose panes now run something else, such as {ref}. "
        f"To prune that one and leave its pane: {hint('prune', ref)}",
        "backend_failed": f"whose multiplexer does not answer, such as {ref}. "
        f"To prune that one all the same: {hint('prune', ref)}",
        "asleep": f"that sleep, such as {ref}. "
        f"To give that one up: {hint('abort', ref, then=['prune', ref])}",
        "awaited": f"that another command is still reading, such as {ref}. Prune again later.",
        "unfinished": f"with work left, such as {ref}. "
        f"To give that one up: {hint('abort', ref, then=['prune', ref])}",
    }[reason]


@rendering(JSON)
def send(cli: Invocation, request: verbs.send.Send) -> int:
    to = request.ref = cli.call(verbs.refs.Find(request.ref, "job")).ref
    request.text = _text(request.text)
    with output.Progress("sending"):
        message = cli.call(request)
    with output.status_stands():
        cli.show(message, f"{message.id} {output.paint(message.state, message.state)}")
    run = message.deferred and cli.call(verbs.status.Status(to)).status
    if isinstance(run, RunStatus) and run.state == "interrupted":
        output.note(f"the run has no driver. To deliver it: {hint('resume', run.id)}")
    if message.state == "delivered" or message.deferred:
        return 0
    fate = "is still queued" if message.state == "queued" else "will not be sent again"
    output.note(
        f"muxcore: the program was not seen to take the message as text, and it {fate}. "
        f"Look at {hint('capture', to)}. `answer` or `keys` answers a dialog, and "
        "`send --force` types regardless."
    )
    return 1


@rendering(JSON)
def ask(cli: Invocation, request: verbs.ask.Ask) -> int:
    request.text = _text(request.text)
    with output.Progress("waiting for the answer"):
        answer = cli.call(request)
    with output.status_stands():
        if cli.args.json:
            output.print_json(answer)
        elif text := answer.answer:
            if sys.stdout.isatty():  # a model's text must not steer the terminal
                text = "\t".join(map(output.safe, text.split("\t")))
            print(text, end="" if text.endswith("\n") else "\n")
    if answer.turn == "done":
        return 0
    is_blocked = answer.activity == "blocked" and answer.turn in (None, "working")
    output.note(f"muxcore: {(_at_dialog if is_blocked else _no_answer)(answer, request.ref)}")
    return output.BLOCKED if is_blocked else 1


@rendering(JSON)
def answer(cli: Invocation, request: verbs.answer.AnswerDialog) -> int:
    given = cli.call(request)
    with output.status_stands():
        cli.show(given, output.safe(given.label))
        if given.next_dialog and not cli.args.json:
            advice = for_dialog(request.ref, given.next_dialog_id, given.next_options)
            output.note(f"The agent now asks:\n\n{given.next_dialog}\n\n{advice}.")
    return 0


@rendering(JSON)
def keys(cli: Invocation, request: verbs.keys.Keys) -> int:
    cli.call(request)
    with output.status_stands():
        cli.show({"pressed": len(request.keys)}, None)
    return 0


@rendering(JSON, flag("--next", "go to whatever has needed you longest"))
def attach(cli: Invocation, request: verbs.attach.Attach) -> int:
    if cli.args.next == ("ref" in cli.args):
        raise BadInput("attach needs either a REF or --next. Give one of them.")
    if cli.args.next:
        request.ref = cli.call(verbs.attach.FindNext()).id
    cli.call(request)
    if cli.args.json:
        output.print_json(cli.call(verbs.status.Status(request.ref)).status)
    return 0


def _at_dialog(answer: Answer, name: str) -> str:
    fate = {
        "delivered": "took the prompt, and is",
        "unknown": "was not seen to take the prompt, which will not be sent again. It is",
    }.get(answer.state, "was sent nothing, as it is")
    advice = for_dialog(name, answer.dialog_id, answer.options)
    return f"the agent {fate} at a dialog:\n\n{answer.dialog}\n\n{advice}."


def _no_answer(answer: Answer, name: str) -> str:
    if answer.state != "delivered":
        cause = "the agent was not seen to take the prompt, which will not be sent again"
    elif answer.activity == "limited":
        cause = f"the agent has met a usage limit or an outage: {answer.error}"
    elif answer.turn == "failed":
        cause = f"the turn failed: {answer.error}"
    else:
        cause = answer.error or "the turn was interrupted"
    return f"{cause.rstrip('. ')}. Look at {hint('capture', name)}."


def _text(given: str) -> str:
    """For "-", a file as editors save it: with any line ends, and perhaps a byte-order mark."""
    if given != "-":
        return given
    # So far past the limit that endless input is refused, and never cut.
    data = sys.stdin.buffer.read(3 * LARGEST_MESSAGE)
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").removesuffix("\n")


@rendering(
    JSON,
    argument("ref", "REF", "show this alone: an id, a name, a plan or RUN:JOB", nargs="?"),
    flag("--line", "print one short line, for a status bar or a prompt"),
)
def status(cli: Invocation, request: verbs.status.List) -> int:
    ref = cli.args.ref
    if cli.args.line:
        if ref is not None or request.all or len(cli.transports) > 1 or cli.args.fleet:
            raise BadInput(
                "--line counts all that is live on one machine. Leave out REF, --all and "
                "--temporal, and give one --host at most."
            )
        counts = cli.call(verbs.status.ReadLine())
        cli.show(counts, counts.line or None, line=counts.line)
        return 0
    if ref is None and len(cli.transports) > 1:
        return hosts.status(cli, request)
    if ref is None:
        index = cli.call(request)
        cli.show(index, tables.index(index, request.all))
        return 0
    if request.all:
        raise BadInput("--all lists everything, and a REF shows one thing. Leave one out.")
    if len(cli.transports) > 1:
        raise BadInput("a REF is on one host. Name that one alone, or leave the REF out.")
    report = cli.call(verbs.status.Status(ref))
    cli.show(report.status, tables.detail(report))
    return 0


@rendering(JSON)
def wait(cli: Invocation, request: verbs.wait.Wait) -> int:
    if "until" in cli.args and not request.until:
        raise BadInput("--until needs an activity, as in --until idle,blocked.")
    may_go_on = any(name in cli.args for name in ("idle", "until", "output"))
    given = request.refs
    # A name may pass to another launch meanwhile.
    request.refs = [
        cli.call(verbs.refs.Find(ref, "job" if may_go_on else None)).ref for ref in given
    ]
    try:
        with output.Progress(f"waiting for {', '.join(given)}"):
            reports = cli.call(request)
        failure = verbs.wait.no_match_in(reports)
        code = next(filter(None, (output.status_of_report(each, may_go_on) for each in reports)), 0)
    except TimedOut as error:
        failure, code = str(error), error.exit_status
        reports = tuple(cli.call(verbs.status.Status(ref)) for ref in request.refs)
    if failure:
        output.note(f"muxcore: {failure}")
    cli.show(
        tables.index_of(reports) | ({"error": failure} if failure else {}), tables.reports(reports)
    )
    return code


@rendering(JSON)
def logs(cli: Invocation, request: verbs.logs.ReadLog) -> int:
    pages.print_pages(verbs.logs.pages(cli, request), {} if cli.args.json else None, request.raw)
    return 0


@rendering(flag("--json", "print each entry as one line of JSON"))
def transcript(cli: Invocation, request: verbs.transcript.ReadTranscript) -> int:
    for entry in verbs.transcript.entries_of(cli, request):
        cli.show(entry, tables.transcript_entry(entry))
        sys.stdout.flush()
    return 0


@rendering(JSON)
def diff(cli: Invocation, request: verbs.diff.Diff) -> int:
    from muxcore.cli import pager  # which is slow to import

    request.to_terminal = output.has_colours() and not cli.args.json
    request.limit = verbs.diff.LARGEST_PAGE
    found = verbs.diff.diff_pages(cli, request)
    first = next(found)  # so that no pager opens for an error
    texts = itertools.chain([first.text], (page.text for page in found))
    if cli.args.json:
        facts = {"branch": first.branch, "worktree": first.worktree, "changes": first.changes}
        output.print_json(facts, diff="".join(texts))
    elif first.text:
        pager.show(texts)
    return 0


@rendering()
def capture(cli: Invocation, request: verbs.capture.Capture) -> int:
    print(cli.call(request).rstrip())
    return 0


@rendering(
    flag("--follow", "go on, and print each new one as it happens"),
    argument(
        "--exec",
        "COMMAND",
        "run this in sh for each, with its JSON on standard input; with --follow, not for the past",
        action=Once,
    ),
    flag("--json", "print each as one line of JSON"),
)
def events(cli: Invocation, request: verbs.events.ReadEvents) -> int:
    hook = cli.args.exec
    if hook is not None and not hook.strip():
        raise BadInput("--exec needs a command, as in --exec ./tell-me.")
    found = _events_asked_for(cli, request)
    if cli.args.json and not (hook or cli.args.follow):
        output.print_events(found)
        return 0
    for event in _read_ahead(found) if hook and cli.args.follow else found:
        cli.show(event, None if hook else tables.event_line(event))
        sys.stdout.flush()
        if hook and (fault := run_hook(["sh", "-c", hook], wire.to_plain(event))):
            output.note(f"muxcore: the --exec command {fault}, for event {event.seq}")
    return 0


def _events_asked_for(cli: Invocation, request: verbs.events.ReadEvents) -> Iterable[Event]:
    def warn(text: str) -> None:
        output.note(f"muxcore: {text}")

    subject = None if request.ref is None else cli.call(verbs.refs.Find(request.ref)).ref
    now = cli.call(dataclasses.replace(request, ref=None, after="now"))
    after, standing = now.last if request.after == "now" else request.after, []
    if "after" not in cli.args and cli.args.follow and cli.args.exec:
        after, standing = (
            now.last,
            verbs.events.standing_events(cli, subject, request.only, now.last),
        )
    if not after and now.pruned_through:
        warn(f"some events up to number {now.pruned_through} have been pruned")
    request = dataclasses.replace(request, ref=subject, after=after)
    return itertools.chain(
        standing, verbs.events.read_events(cli, request, cli.args.follow, None, warn)
    )


def _read_ahead(found: Iterable[Event]) -> Iterator[Event]:
    """A follower is also the observer, so it must go on looking while a hook runs."""
    waiting = queue.SimpleQueue[Event | None]()

    def read() -> None:
        for event in found:
            waiting.put(event)

    reader = in_thread(read)
    reader.add_done_callback(lambda _: waiting.put(None))
    yield from iter(waiting.get, None)
    reader.result()


@rendering(JSON, flag("--wait", "wait for the job, and exit as `wait` does"))
def add(cli: Invocation, request: verbs.add.Add) -> int:
    run = cli.call(request)
    if not cli.args.wait:
        return _name_job(cli, run)
    with output.Progress(f"waiting for {request.name}"):
        [report] = cli.call(verbs.wait.Wait([f"{run.id}:{request.name}"]))
    with output.status_stands():
        cli.show(report.status, tables.reports([report]))
    return output.status_of_report(report, may_go_on=False)


@rendering(JSON)
def up(cli: Invocation, request: verbs.up.Up) -> int:
    run = cli.call(request)
    is_stuck = run.state in ("parked", "aborted")
    with output.status_stands():
        cli.show(run, tables.run_summary(run) if is_stuck else tables.run_line(run))
    if run.state == "aborted" and run.plan.startswith("/"):
        anew = hint("run", "--fresh", "--detach", run.plan)
        output.note(f"run {run.id} was aborted, so nothing was started. To start anew: {anew}")
    return 0


@rendering(JSON)
def report(cli: Invocation, request: verbs.report.MakeReport) -> int:
    from muxcore.cli import reports  # its tables of characters' widths are slow to import

    found = cli.call(request)
    is_of_job = request.run and cli.call(verbs.refs.Find(str(request.run))).kind == "job"
    cli.show(found.as_json(), reports.in_full(*found.jobs) if is_of_job else reports.report(found))
    return 0


@rendering(JSON)
def retry(cli: Invocation, request: verbs.retry.Retry) -> int:
    found = cli.call(request)
    with output.status_stands():
        names = "\n".join(f"{run.id}:{job.name}" for run in found for job in run.jobs)
        cli.show(found[0] if len(found) == 1 else Index((), found), names)
    return 0


@rendering(JSON)
def merge(cli: Invocation, request: verbs.merge.Merge) -> int:
    with output.Progress("merging; Ctrl-C leaves that running"):
        reports = cli.call(request)
    with output.status_stands():
        cli.show(tables.index_of(reports), tables.merges(reports))
    return max((output.status_of_report(each, may_go_on=False) for each in reports), default=0)


@rendering(JSON)
def run(cli: Invocation, request: verbs.run.RunPlan) -> int:
    began, request.dedicated = time.time(), True
    ctrl_c = "leaves it running" if cli.args.fleet else "drains"
    with output.Progress(f"driving {request.plan}; Ctrl-C {ctrl_c}", keep_lines=True) as progress:
        status = cli.call(request, progress=progress)
    if (status.ended_at or began) < began:
        output.note(f"run {status.id} had already ended. To run the plan anew, add --fresh.")
    return _conclude(cli, status, [status], request.detach)


@rendering(JSON)
def resume(cli: Invocation, request: verbs.resume.Resume) -> int:
    request.dedicated = True
    with output.Progress(
        f"driving {request.ref or 'all'}; Ctrl-C drains", keep_lines=True
    ) as lines:
        runs, error, error_status = cli.call(request, progress=lines)
    if not runs:
        output.note("no run is interrupted, so there is nothing to resume.")
    index = {"launches": [], "runs": runs, **({"error": error} if error else {})}
    code = _conclude(cli, index if request.ref is None else runs[0], runs, request.detach)
    return error_status or code


@rendering(JSON)
def drain(cli: Invocation, request: verbs.drain.Drain) -> int:
    asked = cli.call(request)
    run_id = cli.call(verbs.refs.Find(request.ref)).ref.partition(":")[0]
    if asked:
        output.note(f"run {run_id} is draining. {hint('wait', run_id)} returns when it has.")
    else:
        output.note(f"run {run_id} has no driver, so there is nothing to drain.")
    if cli.args.json:
        output.print_json(cli.call(verbs.status.Status(run_id)).status)
    return 0


@rendering(JSON)
def clean(cli: Invocation, request: verbs.clean.Clean) -> int:
    with output.Progress("cleaning", keep_lines=True) as progress:
        result = cli.call(request, progress=progress)
    lines = [f"removed {each.branch}" for each in result.removed]
    lines += [f"kept {each.branch}: {each.detail}" for each in result.kept]
    with output.status_stands():
        cli.show(result, output.safe("\n".join(lines)) or "there is no worktree to clean")
    return 0


@rendering()
def schema(cli: Invocation, request: verbs.schema.PlanSchema) -> int:
    print(cli.call(request))
    return 0


def _name_job(cli: Invocation, run: RunStatus) -> int:
    with output.status_stands():
        cli.show(run, f"{run.id}:{run.jobs[0].name}")
    return 0


def _conclude(cli: Invocation, document: object, runs: Sequence[RunStatus], detached: bool) -> int:
    lines = [tables.run_line(each) if each.owner else tables.run_summary(each) for each in runs]
    with output.status_stands():
        cli.show(document, "\n".join(lines) or None)
    return max((output.status_of_run(each.state, may_go_on=detached) for each in runs), default=0)


_PAINTED_AS = {"ok": "done", "warning": "pending", "problem": "failed"}


@rendering(JSON)
def doctor(cli: Invocation, request: verbs.doctor.Diagnose) -> int:
    with output.Progress("checking"):
        diagnosis = cli.call(request)
    cli.show(diagnosis, "\n".join(_lines(diagnosis)))
    return 0 if diagnosis.ok else 1


@rendering(JSON)
def backends(cli: Invocation, request: verbs.backends.ListBackends) -> int:
    reports = cli.call(request)
    cli.show({"backends": reports}, tables.backends(reports))
    return 0


@rendering(JSON, argument("--explain", "REF", "show its screen, and what gave its activity"))
def agents(cli: Invocation, request: verbs.agents.ListAgents) -> int:
    if cli.args.explain is not None:
        found = cli.call(verbs.agents.Explain(cli.args.explain))
        cli.show(found, tables.explanation(found))
        return 0
    reports = cli.call(request)
    cli.show({"agents": reports}, tables.agents(reports))
    return 0


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        status = output.paint(f"{check.status:7}", _PAINTED_AS.get(check.status, ""))
        yield f"{status}  " + output.safe(f"{check.name:{width}}  {check.detail}")
        if check.remedy:
            yield " " * (width + 11) + output.safe(check.remedy)
    if diagnosis.launches:
        yield "\nThe launch directories show these, oldest first:"
    for trace in diagnosis.launches:
        step = trace.run and f"{trace.run}:{trace.job}:{trace.step}"
        facts = (trace.id, step or trace.name, trace.program, trace.outcome)
        yield output.safe("  " + "  ".join(filter(None, facts)))
    yield "\nA launch should work." if diagnosis.ok else "\nA launch would fail."
